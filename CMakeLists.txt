cmake_minimum_required(VERSION 3.22)
project(normjit VERSION 0.1.0 LANGUAGES C CXX)

option(NORMJIT_MLIR "Build the MLIR plug-in, which the CPU target compiles with" ON)
option(NORMJIT_PYTHON "Build the Python package, which needs Python's headers" OFF)
option(NORMJIT_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(NORMJIT_WERROR "Treat warnings as errors" OFF)

include(GNUInstallDirs)
include(cmake/BuildSettings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

add_subdirectory(runtime)
add_subdirectory(compiler)
add_subdirectory(tools)
normjit_precompile_headers(normjit_core normjit_runtime_objects normjit_codegen normjit_harness)
if(NORMJIT_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/Install.cmake)

if(NORMJIT_TESTS)
  enable_testing()
  # A test and an example hand blocks to ggml.
  find_library(NORMJIT_GGML_CPU ggml-cpu HINTS $ENV{NORMJIT_GGML} ${PROJECT_BINARY_DIR}/ggml
    PATH_SUFFIXES lib)
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
endif()
