# The reference, and the means to launch, check and time a kernel on any target. It uses the runtime's
# internals, and the command, the tests and the benchmarks all use it.
normjit_sources(harness_sources harness/*.cpp)
add_library(normjit_harness STATIC ${harness_sources})
target_link_libraries(normjit_harness PUBLIC normjit_runtime)

set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)
add_custom_target(normjit_commit
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source}
    -P ${PROJECT_SOURCE_DIR}/cmake/Commit.cmake
  BYPRODUCTS ${commit_source} COMMENT "Looking up the commit" VERBATIM)

normjit_sources(cli_sources cli/*.cpp)
add_executable(normjit_cli ${cli_sources} ${commit_source})
set_target_properties(normjit_cli PROPERTIES OUTPUT_NAME normjit)
target_link_libraries(normjit_cli PRIVATE normjit_harness normjit_dep_cli11)
add_dependencies(normjit_cli normjit_plugins normjit_commit)
# Optimizing the command-line library would take longer than all of its runs together.
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
foreach(folder IN ITEMS LIBDIR INCLUDEDIR DOCDIR)
  set_property(SOURCE cli/paths.cpp APPEND PROPERTY COMPILE_DEFINITIONS
    NORMJIT_${folder}_FROM_BINDIR="${NORMJIT_${folder}_FROM_BINDIR}")
endforeach()
