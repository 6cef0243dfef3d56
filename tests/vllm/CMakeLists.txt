# Importing vLLM changes PyTorch, so this suite has a process of its own.
set(vllm ${PROJECT_BINARY_DIR}/vllm-ops)
if(NOT NORMJIT_PYTHON OR NOT NORMJIT_MLIR OR NOT EXISTS ${vllm}/vllm)
  normjit_skip(vllm_provider "it needs NORMJIT_PYTHON, NORMJIT_MLIR and vLLM in ${vllm}")
  return()
endif()

normjit_test(vllm_provider
  COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_provider.py
  ENVIRONMENT PYTHONPATH=${NORMJIT_PYTHON_PATH}:${vllm} VLLM_HOST_IP=127.0.0.1 VLLM_NO_USAGE_STATS=1)
