find_program(NORMJIT_LLVM_CONFIG llvm-config-22)
if(NORMJIT_LLVM_CONFIG)
  execute_process(COMMAND ${NORMJIT_LLVM_CONFIG} --libdir
    OUTPUT_VARIABLE llvm_libdir OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(MLIR CONFIG HINTS ${llvm_libdir}/cmake/mlir)
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "The CPU target needs LLVM and MLIR 22; on Debian, install llvm-22-dev, "
    "libmlir-22-dev and mlir-22-tools. To build for CUDA and Ascend alone, pass -DNORMJIT_MLIR=OFF.")
endif()

normjit_sources(plugin_sources *.cpp)
add_library(normjit_mlir MODULE ${plugin_sources})
target_include_directories(normjit_mlir SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
# These files only drive LLVM, and optimizing its headers doubles their build time.
target_compile_options(normjit_mlir PRIVATE -O0)
normjit_export_only_api(normjit_mlir)
target_link_options(normjit_mlir PRIVATE LINKER:--wrap=__cxa_thread_atexit) # thread_objects.cpp

# LLVM is linked statically and hidden, because hosts bring their own. MLIR's CMake targets would
# pull in the shared LLVM, so the archives are named as files; the linker takes what is used.
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a)
llvm_map_components_to_libnames(llvm_libraries
  Passes RuntimeDyld FrontendOpenMP X86CodeGen AArch64CodeGen NVPTXCodeGen)
# Not every system has zstd. Its archive comes first, so LLVM's shared zstd goes unused.
target_link_libraries(normjit_mlir PRIVATE $<TARGET_NAME_IF_EXISTS:zstd::libzstd_static>
  normjit_core -Wl,--start-group ${mlir_archives} -Wl,--end-group ${llvm_libraries})
