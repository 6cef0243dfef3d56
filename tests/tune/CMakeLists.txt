if(NOT NORMJIT_MLIR)
  normjit_skip(tune "it needs NORMJIT_MLIR")
  return()
endif()

normjit_test_program(tune_tests SOURCES *_test.cpp ../cache/support.cpp LIBRARIES normjit_harness)
target_compile_definitions(tune_tests PRIVATE
  NORMJIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" NORMJIT_COMMAND="$<TARGET_FILE:normjit_cli>")
add_dependencies(tune_tests normjit_cli cuda_double)
# The driver is a late one, so that it takes the PTX of any NVRTC 13.
normjit_test(tune COMMAND tune_tests
  ENVIRONMENT LD_LIBRARY_PATH=${NORMJIT_CUDA_DOUBLE_DIR} CUDA_DOUBLE_DRIVER=13090)
