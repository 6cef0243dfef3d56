add_executable(example_01_c main.c)
target_link_libraries(example_01_c PRIVATE normjit::normjit m)

add_dependencies(example_01_c normjit_plugins)
normjit_test(example_01_c NEEDS NORMJIT_MLIR
  COMMAND example_01_c)
