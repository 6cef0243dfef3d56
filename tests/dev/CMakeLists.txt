# The build's own scripts: naming the commit, and naming the skipped tests.
add_executable(skipping_cases skipping_cases.cpp)
target_link_libraries(skipping_cases PRIVATE normjit_test_main)

normjit_test(dev NEEDS NORMJIT_PYTHON
  COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}
  ENVIRONMENT SKIPPING_CASES=$<TARGET_FILE:skipping_cases> CMAKE_GENERATOR=${CMAKE_GENERATOR})
