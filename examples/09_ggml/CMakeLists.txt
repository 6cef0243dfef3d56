if(NOT NORMJIT_GGML_CPU)
  normjit_skip(example_09_ggml "it needs ggml; set NORMJIT_GGML to where it is installed")
  return()
endif()

cmake_path(GET NORMJIT_GGML_CPU PARENT_PATH ggml_libraries)
add_executable(example_09_ggml main.c)
target_include_directories(example_09_ggml SYSTEM PRIVATE ${ggml_libraries}/../include)
target_link_libraries(example_09_ggml PRIVATE
  normjit::normjit ${NORMJIT_GGML_CPU} ${ggml_libraries}/libggml-base.so m)

add_dependencies(example_09_ggml normjit_plugins)
normjit_test(example_09_ggml NEEDS NORMJIT_MLIR
  COMMAND example_09_ggml)
