normjit_test_program(normjit_operator_tests SOURCES *.cpp LIBRARIES normjit_test_support)

normjit_test(operators_cpu NEEDS NORMJIT_MLIR
  COMMAND normjit_operator_tests ENVIRONMENT NORMJIT_TEST_TARGET=cpu)

add_dependencies(normjit_operator_tests cuda_double)
normjit_test(operators_cuda_double COMMAND normjit_operator_tests
  ENVIRONMENT NORMJIT_TEST_TARGET=cuda LD_LIBRARY_PATH=${NORMJIT_CUDA_DOUBLE_DIR})
