# Here it is built against the doubles of CANN. ./dev npu-check builds it against the real one.
set(header ${CMAKE_CURRENT_BINARY_DIR}/norm.h)
set(op ${CMAKE_CURRENT_SOURCE_DIR}/op.json)
add_custom_command(OUTPUT ${header}
  COMMAND normjit_cli emit ${op} --target ascend:910b --stage header > ${header}
  DEPENDS ${op} normjit_cli normjit_compiler)

add_executable(example_10_ascend_kernel main.cpp ${header})
target_include_directories(example_10_ascend_kernel SYSTEM PRIVATE ${NORMJIT_CANN_DOUBLE_DIR}/include)
target_link_libraries(example_10_ascend_kernel PRIVATE ascendcl_double acl_rtc_double)

normjit_test(example_10_ascend_kernel
  COMMAND example_10_ascend_kernel ${CMAKE_CURRENT_SOURCE_DIR}/kernel.asc ${header})
