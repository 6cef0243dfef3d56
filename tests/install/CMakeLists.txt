# A sanitized library cannot be linked into the plain programs that this test builds.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  normjit_skip(install "it needs a build without sanitizers")
  return()
endif()

normjit_test(install NEEDS NORMJIT_MLIR
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PROJECT_BINARY_DIR}
  ENVIRONMENT CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR})

normjit_test(installed_files NEEDS NORMJIT_PYTHON NORMJIT_MLIR
  COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}
  ENVIRONMENT NORMJIT_BUILD=${PROJECT_BINARY_DIR}
    NORMJIT_BUILT_WITH=${CMAKE_CXX_COMPILER_ID}-${CMAKE_CXX_COMPILER_VERSION})
