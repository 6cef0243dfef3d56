add_executable(example_02_cpp main.cpp)
target_link_libraries(example_02_cpp PRIVATE normjit::normjit)

add_dependencies(example_02_cpp normjit_plugins)
normjit_test(example_02_cpp NEEDS NORMJIT_MLIR
  COMMAND example_02_cpp)
