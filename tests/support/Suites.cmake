# Adding suites to ctest. One that a build cannot run is added as skipped, so that it is named.

function(normjit_skip name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "SKIPPED the whole suite - ${reason}")
  set_property(TEST ${name} PROPERTY SKIP_REGULAR_EXPRESSION SKIPPED)
endfunction()

# Adds a test that runs COMMAND with the tests' own cache and any further ENVIRONMENT. It is skipped
# unless each variable that NEEDS names is true.
function(normjit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "NEEDS;COMMAND;ENVIRONMENT")
  foreach(need IN LISTS arg_NEEDS)
    if(NOT ${need})
      normjit_skip(${name} "it needs ${need}")
      return()
    endif()
  endforeach()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  # Containers often turn off bytecode files, and each Python would then compile PyTorch anew.
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    NORMJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache
    PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/pycache ${arg_ENVIRONMENT})
endfunction()
