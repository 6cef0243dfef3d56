if(NOT NORMJIT_PYTHON OR NOT NORMJIT_MLIR)
  normjit_skip(python "it needs NORMJIT_PYTHON and NORMJIT_MLIR")
  return()
endif()

set(pytest ${Python_EXECUTABLE} -m pytest -q)
# OpenMP's threads would otherwise spin on the cores that other tests need, and malloc would fault
# in every large tensor anew.
set(environment PYTHONPATH=${NORMJIT_PYTHON_PATH} OMP_WAIT_POLICY=passive
  MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000 NORMJIT_GGML_CPU=${NORMJIT_GGML_CPU})

normjit_test(python COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR} ENVIRONMENT ${environment})
# It is long, so ctest should start it early.
set_property(TEST python PROPERTY COST 100)

normjit_test(python_cuda_double
  COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/cuda_double/test_devices.py
    ${CMAKE_CURRENT_SOURCE_DIR}/cuda_double/test_steps.py
  ENVIRONMENT ${environment} LD_LIBRARY_PATH=${NORMJIT_CUDA_DOUBLE_DIR} CUDA_DOUBLE_DEVICES=90,90)

normjit_test(python_npu_double
  COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/npu/test_arrays.py
    ${CMAKE_CURRENT_SOURCE_DIR}/npu/test_torch_npu.py
  ENVIRONMENT PYTHONPATH=${NORMJIT_PYTHON_PATH}:${PROJECT_SOURCE_DIR}/tests/support/ascend/python
    OMP_WAIT_POLICY=passive ASCEND_HOME_PATH=${NORMJIT_CANN_DOUBLE_DIR})
