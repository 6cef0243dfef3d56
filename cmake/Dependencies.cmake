# The libraries that every build needs. All are used as headers, so that nothing of theirs has to be
# installed beside normjit, and CMAKE_PREFIX_PATH can point at a plain copy of them.

find_package(Threads REQUIRED)

# Defines the target normjit_dep_<name> for a library that provides `header`.
function(normjit_find_headers name header debian_package)
  find_path(NORMJIT_${name}_INCLUDE_DIR ${header})
  if(NOT NORMJIT_${name}_INCLUDE_DIR)
    message(FATAL_ERROR "normjit needs ${name} (${header}); on Debian, install ${debian_package}")
  endif()
  # Notices.cmake reads these.
  set(NORMJIT_LINKED_HEADERS ${NORMJIT_LINKED_HEADERS} ${name} PARENT_SCOPE)
  set(NORMJIT_LINKED_PACKAGES ${NORMJIT_LINKED_PACKAGES} ${debian_package} PARENT_SCOPE)
  add_library(normjit_dep_${name} INTERFACE)
  target_include_directories(normjit_dep_${name} SYSTEM INTERFACE ${NORMJIT_${name}_INCLUDE_DIR})
endfunction()

normjit_find_headers(fmt fmt/core.h libfmt-dev)
normjit_find_headers(spdlog spdlog/logger.h libspdlog-dev)
normjit_find_headers(rapidjson rapidjson/reader.h rapidjson-dev)
normjit_find_headers(xxhash xxhash.h libxxhash-dev)
normjit_find_headers(mustache kainjow/mustache.hpp libkainjow-mustache-dev)
normjit_find_headers(cli11 CLI/CLI.hpp libcli11-dev)
target_compile_definitions(normjit_dep_spdlog INTERFACE SPDLOG_FMT_EXTERNAL=1)
