if(NOT NORMJIT_MLIR)
  normjit_skip(cpu "it needs NORMJIT_MLIR")
  return()
endif()

normjit_test_program(cpu_tests SOURCES *.cpp LIBRARIES normjit_test_support normjit_codegen)
normjit_test(cpu COMMAND cpu_tests)

# Kernels for AVX-512 and Arm run under emulators, in programs that need no system.
find_program(NORMJIT_CLANG clang-22)
find_program(NORMJIT_QEMU_AARCH64 qemu-aarch64)
find_program(NORMJIT_BOCHS bochs)
function(normjit_runner name)
  if(NORMJIT_CLANG)
    add_custom_command(OUTPUT ${name}
      COMMAND ${NORMJIT_CLANG} ${ARGN} -static -nostdlib -fuse-ld=lld
        ${CMAKE_CURRENT_SOURCE_DIR}/${name}.s -o ${name}
      DEPENDS ${name}.s)
    target_sources(cpu_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name})
  endif()
endfunction()
normjit_runner(aarch64_runner --target=aarch64-linux-gnu)
normjit_runner(x86_runner --target=x86_64-linux-gnu
  -Wl,--oformat=binary,--build-id=none,--image-base=0,-Ttext=0x7c00)
set_property(SOURCE emulator.cpp PROPERTY COMPILE_DEFINITIONS
  NORMJIT_QEMU_AARCH64="${NORMJIT_QEMU_AARCH64}"
  NORMJIT_BOCHS="${NORMJIT_BOCHS}"
  NORMJIT_AARCH64_RUNNER="${CMAKE_CURRENT_BINARY_DIR}/aarch64_runner"
  NORMJIT_X86_RUNNER="${CMAKE_CURRENT_BINARY_DIR}/x86_runner")

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  normjit_test(conformance_cpu_baseline COMMAND normjit_conformance
    ENVIRONMENT NORMJIT_TEST_TARGET=cpu:x86-64)
else()
  normjit_skip(conformance_cpu_baseline "it needs an x86-64 processor")
endif()

# Elsewhere AVX2 is the host's own level, or out of its reach.
file(STRINGS /proc/cpuinfo has_avx512 REGEX " avx512vl" LIMIT_COUNT 1)
if(has_avx512)
  normjit_test(conformance_cpu_avx2 COMMAND normjit_conformance
    ENVIRONMENT NORMJIT_TEST_TARGET=cpu:x86-64-v3)
endif()

if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  normjit_test(libraries COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check_libraries.sh
    $<TARGET_FILE:normjit> $<TARGET_FILE:normjit_compiler> $<TARGET_FILE:normjit_mlir>)
else()
  normjit_skip(libraries "it needs a build without sanitizers")
endif()
