# A script: writes OUTPUT, which defines source_commit() for the tree in SOURCE. It leaves the file
# alone if the commit is the same, so that nothing is built again.

# `git archive` puts the hash here.
set(commit "$Format:%H$")
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=40 --exclude=*
    WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(commit MATCHES "^([0-9a-f]+)(-dirty)?$")
  string(SUBSTRING ${CMAKE_MATCH_1} 0 12 commit)
  string(APPEND commit "${CMAKE_MATCH_2}")
else()
  set(commit unknown)
endif()

file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
namespace nj::cli {
const char* source_commit() { return "@commit@"; }
}
]] @ONLY)
