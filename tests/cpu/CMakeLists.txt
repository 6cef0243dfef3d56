if(NOT NORMJIT_MLIR)
  normjit_skip(cpu "it needs NORMJIT_MLIR")
  return()
endif()

normjit_test_program(cpu_tests SOURCES *_test.cpp LIBRARIES normjit_test_support normjit_codegen)
normjit_test(cpu COMMAND cpu_tests)

# Kernels for Arm run under QEMU, in a program that needs no C library.
find_program(NORMJIT_CLANG clang-22)
find_program(NORMJIT_QEMU_AARCH64 qemu-aarch64)
if(NORMJIT_CLANG AND NORMJIT_QEMU_AARCH64)
  set(runner ${CMAKE_CURRENT_BINARY_DIR}/aarch64_runner)
  add_custom_command(OUTPUT ${runner}
    COMMAND ${NORMJIT_CLANG} --target=aarch64-linux-gnu -static -nostdlib -fuse-ld=lld
      ${CMAKE_CURRENT_SOURCE_DIR}/aarch64_runner.s -o ${runner}
    DEPENDS aarch64_runner.s)
  target_sources(cpu_tests PRIVATE ${runner})
  target_compile_definitions(cpu_tests PRIVATE
    NORMJIT_QEMU_AARCH64="${NORMJIT_QEMU_AARCH64}" NORMJIT_AARCH64_RUNNER="${runner}")
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  normjit_test(conformance_cpu_baseline COMMAND normjit_conformance
    ENVIRONMENT NORMJIT_TEST_TARGET=cpu:x86-64)
else()
  normjit_skip(conformance_cpu_baseline "it needs an x86-64 processor")
endif()

if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  normjit_test(libraries COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check_libraries.sh
    $<TARGET_FILE:normjit> $<TARGET_FILE:normjit_compiler> $<TARGET_FILE:normjit_mlir>)
else()
  normjit_skip(libraries "it needs a build without sanitizers")
endif()
