# What CI can check of ./dev gpu-check without a second build.
normjit_test(gpu_check NEEDS NORMJIT_PYTHON NORMJIT_MLIR
  COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tools:${NORMJIT_PYTHON_PATH}
    NORMJIT_TEST_LIBRARY=$<TARGET_FILE:normjit>
    NORMJIT_TEST_CONFORMANCE=$<TARGET_FILE:normjit_conformance>)
