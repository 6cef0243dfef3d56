normjit_test_program(released_tests SOURCES *.cpp LIBRARIES normjit_test_support normjit_codegen)
target_compile_definitions(released_tests PRIVATE NORMJIT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
add_dependencies(released_tests cuda_double cann_double)

normjit_test(released_cpu COMMAND released_tests)
normjit_test(released_cuda_double COMMAND released_tests
  ENVIRONMENT NORMJIT_TEST_TARGET=cuda LD_LIBRARY_PATH=${NORMJIT_CUDA_DOUBLE_DIR}
    CUDA_DOUBLE_DEVICES=90 CUDA_DOUBLE_DRIVER=13090)
set(cann ASCEND_HOME_PATH=${NORMJIT_CANN_DOUBLE_DIR} NORMJIT_TEST_TARGET=ascend)
normjit_test(released_ascend_910b COMMAND released_tests
  ENVIRONMENT ${cann} NPU_MODEL_SOC=Ascend910B1)
normjit_test(released_ascend_310p COMMAND released_tests
  ENVIRONMENT ${cann} NPU_MODEL_SOC=Ascend310P3)
