if(TARGET cuda_driver)
  add_executable(example_cuda_decode main.cpp device.cpp host.cpp)
  target_link_libraries(example_cuda_decode PRIVATE normjit::normjit cuda_driver)
  add_dependencies(example_cuda_decode normjit_plugins)
  normjit_test(example_cuda_decode COMMAND example_cuda_decode
    ENVIRONMENT LD_LIBRARY_PATH=${NORMJIT_CUDA_DOUBLE_DIR})
else()
  normjit_skip(example_cuda_decode "it needs cuda.h")
endif()
