if(NOT NORMJIT_MLIR)
  return() # These tests compile kernels for the CPU.
endif()

normjit_test_program(host_tests SOURCES *_test.cpp ../cache/support.cpp
  LIBRARIES normjit_test_support)
target_compile_definitions(host_tests PRIVATE
  NORMJIT_RELEASED_BUNDLE="${PROJECT_SOURCE_DIR}/tests/released/fixtures/f6472b5")
normjit_test(host COMMAND host_tests)

# How a process ends depends on how it is linked, so this program uses the library that users do.
add_executable(host_endings endings.cpp)
target_compile_options(host_endings PRIVATE -O0)
target_link_libraries(host_endings PRIVATE normjit Threads::Threads)
add_dependencies(host_endings normjit_plugins)
foreach(ending IN ITEMS last_thread last_thread_after_fork return_while_busy exit_while_busy
    return_in_first_nvrtc late_calls cancel)
  # A leak check would run while other threads still allocate.
  normjit_test(host_${ending} COMMAND host_endings ${ending}
    ENVIRONMENT NORMJIT_LOG=info ASAN_OPTIONS=detect_leaks=0)
  set_tests_properties(host_${ending} PROPERTIES TIMEOUT 300) # For a process that never ends.
endforeach()

find_program(NORMJIT_CLANG clang-22)
find_program(NORMJIT_QEMU_AARCH64 qemu-aarch64)
if(NORMJIT_CLANG AND NORMJIT_QEMU_AARCH64)
  set(program ${CMAKE_CURRENT_BINARY_DIR}/aarch64_float_mode)
  add_custom_command(OUTPUT ${program}
    COMMAND ${NORMJIT_CLANG} --target=aarch64-linux-gnu -static -nostdlib -fuse-ld=lld
      -ffreestanding -fno-exceptions -I${PROJECT_SOURCE_DIR}
      -x c++ ${CMAKE_CURRENT_SOURCE_DIR}/aarch64_float_mode.cc -o ${program}
    DEPENDS aarch64_float_mode.cc ${PROJECT_SOURCE_DIR}/runtime/host/float_mode.h)
  add_custom_target(host_aarch64 ALL DEPENDS ${program})
  normjit_test(host_aarch64_float_mode COMMAND ${NORMJIT_QEMU_AARCH64} ${program})
endif()
