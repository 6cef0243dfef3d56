# The tests of the CUDA driver double itself.
if(TARGET cuda_driver)
  normjit_sources(sources *.cpp)
  add_executable(cuda_double_tests ${sources})
  target_link_libraries(cuda_double_tests PRIVATE normjit_test_main cuda_driver)
  normjit_test(cuda_double COMMAND cuda_double_tests
    ENVIRONMENT LD_LIBRARY_PATH=${NORMJIT_CUDA_DOUBLE_DIR})
else()
  normjit_skip(cuda_double "it needs cuda.h")
endif()
