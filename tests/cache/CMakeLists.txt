if(NOT NORMJIT_MLIR)
  normjit_skip(cache "it needs NORMJIT_MLIR")
  return()
endif()

normjit_test_program(cache_tests SOURCES *_test.cpp faults.cpp support.cpp)
target_compile_definitions(cache_tests PRIVATE
  NORMJIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" NORMJIT_CMAKE="${CMAKE_COMMAND}"
  NORMJIT_COMMAND="$<TARGET_FILE:normjit_cli>"
  NORMJIT_CUDA_DOUBLE_DIR="${NORMJIT_CUDA_DOUBLE_DIR}")
add_dependencies(cache_tests normjit_cli cuda_double)
# Sends the runtime's file operations through faults.cpp.
foreach(call IN ITEMS close fdopendir fstat fstatat fsync mkdir openat read readdir renameat
    unlinkat utimensat write)
  target_link_options(cache_tests PRIVATE LINKER:--wrap=${call})
endforeach()
normjit_test(cache COMMAND cache_tests)

# A host with an LLVM of its own, of the release whose symbols have the same names as normjit's.
find_library(NORMJIT_SHARED_LLVM NAMES LLVM-22 HINTS /usr/lib/llvm-22/lib)
if(NORMJIT_SHARED_LLVM)
  add_executable(llvm_host llvm_host.cpp)
  target_compile_options(llvm_host PRIVATE -O0)
  target_link_libraries(llvm_host PRIVATE normjit ${CMAKE_DL_LIBS})
  add_dependencies(llvm_host normjit_plugins)
  foreach(order IN ITEMS before after)
    normjit_test(other_llvm_${order}
      COMMAND llvm_host ${NORMJIT_SHARED_LLVM} ${order} $<TARGET_FILE:normjit_mlir>)
  endforeach()
else()
  normjit_skip(other_llvm "it needs a shared LLVM 22")
endif()
