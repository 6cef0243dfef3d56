add_executable(serve_bundle engine.cpp)
target_link_libraries(serve_bundle PRIVATE normjit::normjit)

normjit_test(example_serve_bundle NEEDS NORMJIT_MLIR
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/deploy.sh
  $<TARGET_FILE:normjit_cli> $<TARGET_FILE:serve_bundle> $<TARGET_SONAME_FILE:normjit>
  ${PROJECT_SOURCE_DIR}/examples/llama-8b.json)
