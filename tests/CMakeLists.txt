normjit_find_headers(doctest doctest/doctest.h doctest-dev)

add_library(normjit_test_main STATIC support/main.cpp)
target_link_libraries(normjit_test_main PUBLIC normjit_dep_doctest normjit_core)
# Unoptimized tests build in a third of the time; their heavy loops are in the libraries they call.
target_compile_options(normjit_test_main INTERFACE -O0)
target_compile_definitions(normjit_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

# Runs ops on the target under test.
add_library(normjit_test_support STATIC support/random_chain.cpp support/random_op.cpp support/target.cpp)
target_link_libraries(normjit_test_support PUBLIC normjit_test_main normjit_harness)
normjit_precompile_headers(normjit_test_support)

# Builds a doctest program out of SOURCES (patterns), linked to the runtime's internals and to
# LIBRARIES.
function(normjit_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  normjit_sources(sources ${arg_SOURCES})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE normjit_test_main ${arg_LIBRARIES} normjit_runtime)
  add_dependencies(${name} normjit_plugins)
  target_compile_options(${name} PRIVATE -fPIC)
  target_precompile_headers(${name} REUSE_FROM normjit_test_support)
endfunction()

include(support/Suites.cmake)

# Each folder with a CMakeLists.txt is a suite, or a device double that suites use.
normjit_add_folders(support/*)
normjit_add_folders(*)
