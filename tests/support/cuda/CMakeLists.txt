# The test double of the CUDA driver. It is never installed: a test selects it by putting
# NORMJIT_CUDA_DOUBLE_DIR on LD_LIBRARY_PATH.
set(NORMJIT_CUDA_DOUBLE_DIR ${PROJECT_BINARY_DIR}/doubles/cuda CACHE INTERNAL "")

normjit_sources(sources *.cpp)
add_library(cuda_double SHARED ${sources})
target_compile_features(cuda_double PRIVATE cxx_std_20)
target_include_directories(cuda_double PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(cuda_double PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${NORMJIT_CUDA_DOUBLE_DIR})

# The conformance suite runs on the interpreter, so it is optimized in every build type, and for
# the machine that builds it. Its arithmetic must be exactly what each instruction says.
target_compile_options(cuda_double PRIVATE
  -O2 -g1 -ftree-vectorize -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(NOT CMAKE_CROSSCOMPILING)
  target_compile_options(cuda_double PRIVATE -march=native)
endif()

# For programs that call the driver as users do: NVIDIA's cuda.h, and whichever libcuda.so.1 the
# loader finds. Linking by flags keeps the double out of their run path.
file(GLOB wheel_headers
  $ENV{NORMJIT_VENV}/lib/*/site-packages/nvidia/*/include
  ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/nvidia/*/include)
find_path(NORMJIT_cuda_INCLUDE_DIR cudaTypedefs.h
  PATHS $ENV{CUDA_HOME}/include /usr/local/cuda/include ${wheel_headers})
if(NORMJIT_cuda_INCLUDE_DIR)
  add_library(cuda_driver INTERFACE)
  target_include_directories(cuda_driver SYSTEM INTERFACE ${NORMJIT_cuda_INCLUDE_DIR})
  target_link_libraries(cuda_driver INTERFACE -L${NORMJIT_CUDA_DOUBLE_DIR} -lcuda)
  add_dependencies(cuda_driver cuda_double)
else()
  message(WARNING "No cuda.h, so the CUDA example and the driver double's own tests are left out. "
    "Install the CUDA toolkit or the nvidia-cuda-runtime wheel.")
endif()
