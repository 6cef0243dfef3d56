# Everything here runs on the driver double; `./dev gpu-check` runs the same programs on a GPU.
set(on_double LD_LIBRARY_PATH=${NORMJIT_CUDA_DOUBLE_DIR} NORMJIT_TEST_TARGET=cuda)

normjit_test(conformance_cuda_nvrtc COMMAND normjit_conformance
  ENVIRONMENT ${on_double} NORMJIT_TEST_TOOLCHAIN=nvrtc)
normjit_test(conformance_cuda_mlir NEEDS NORMJIT_MLIR
  COMMAND normjit_conformance
  ENVIRONMENT ${on_double} NORMJIT_TEST_TOOLCHAIN=mlir NORMJIT_NVRTC=/hidden)

# Only the newest GPUs convert to fp4 with an instruction.
foreach(toolchain IN ITEMS nvrtc mlir)
  normjit_test(conformance_cuda_fp4_${toolchain} NEEDS NORMJIT_MLIR
    COMMAND normjit_conformance "--test-case=fp4 rounds*,a scale at its least*,narrow rows end*"
    ENVIRONMENT ${on_double} NORMJIT_TEST_TOOLCHAIN=${toolchain} CUDA_DOUBLE_DEVICES=120
      CUDA_DOUBLE_DRIVER=13090)
endforeach()

find_program(NORMJIT_PTXAS ptxas HINTS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
if(NOT NORMJIT_PTXAS)
  message(WARNING "There is no ptxas, so the tests that assemble MLIR's PTX are skipped")
  set(NORMJIT_PTXAS "")
endif()

normjit_test_program(normjit_cuda_tests SOURCES *.cpp LIBRARIES normjit_test_support normjit_codegen)
add_dependencies(normjit_cuda_tests cuda_double)
target_compile_definitions(normjit_cuda_tests PRIVATE
  NORMJIT_HAS_MLIR=$<BOOL:${NORMJIT_MLIR}> NORMJIT_PTXAS="${NORMJIT_PTXAS}")
if(TARGET cuda_driver)
  target_include_directories(normjit_cuda_tests SYSTEM PRIVATE
    $<TARGET_PROPERTY:cuda_driver,INTERFACE_INCLUDE_DIRECTORIES>)
endif()

# The driver is a late one, so that it takes the PTX of any NVRTC 13.
normjit_test(cuda COMMAND normjit_cuda_tests --test-suite-exclude=resources
  ENVIRONMENT ${on_double} CUDA_DOUBLE_DEVICES=90,90,86,120 CUDA_DOUBLE_DRIVER=13090)
normjit_test(cuda_old_driver NEEDS NORMJIT_MLIR
  COMMAND normjit_cuda_tests "--test-case=the very first launch can be captured*"
  ENVIRONMENT ${on_double} CUDA_DOUBLE_DRIVER=12020)
normjit_test(cuda_resources COMMAND normjit_cuda_tests --test-suite=resources)

normjit_test(cuda_command NEEDS NORMJIT_PYTHON NORMJIT_MLIR
  COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_cuda_command.py
  ENVIRONMENT NORMJIT_COMMAND=$<TARGET_FILE:normjit_cli> CUDA_DOUBLE=${NORMJIT_CUDA_DOUBLE_DIR})
normjit_test(cuda_machine_code NEEDS NORMJIT_PYTHON NORMJIT_MLIR NORMJIT_PTXAS
  COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_machine_code.py
  ENVIRONMENT NORMJIT_COMMAND=$<TARGET_FILE:normjit_cli> NORMJIT_PTXAS=${NORMJIT_PTXAS}
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tools)
