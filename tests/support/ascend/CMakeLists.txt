# The host model of Ascend C, and doubles of CANN's libraries and compiler, laid out as a CANN
# installation. They are never installed: a test selects them by setting ASCEND_HOME_PATH.
set(root ${PROJECT_BINARY_DIR}/doubles/cann)
set(NORMJIT_CANN_DOUBLE_DIR ${root} CACHE INTERNAL "")
file(CONFIGURE OUTPUT ${root}/compiler/version.info CONTENT "Version=0 (a test double)\n")

normjit_sources(model_sources model/*.cpp)
add_library(npu_model STATIC ${model_sources})
target_link_libraries(npu_model PUBLIC normjit_core)
# The conformance suite runs on it, so it is optimized in every build type.
target_compile_options(npu_model PRIVATE -O2 -ftree-vectorize -fno-math-errno -fno-trapping-math)

add_library(npu_host_compiler STATIC doubles/host_compiler.cpp
  ${PROJECT_SOURCE_DIR}/compiler/toolchains/cann/process.cpp)
target_link_libraries(npu_host_compiler PUBLIC normjit_core)
set_source_files_properties(doubles/host_compiler.cpp PROPERTIES COMPILE_DEFINITIONS
  "NPU_HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";NPU_INCLUDE_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/include\"")

add_library(ascendcl_double SHARED doubles/ascendcl.cpp)
target_link_libraries(ascendcl_double PRIVATE npu_model)
set_target_properties(ascendcl_double PROPERTIES
  OUTPUT_NAME ascendcl LIBRARY_OUTPUT_DIRECTORY ${root}/lib64)

add_library(acl_rtc_double SHARED doubles/acl_rtc.cpp)
target_link_libraries(acl_rtc_double PRIVATE npu_host_compiler)
set_target_properties(acl_rtc_double PROPERTIES
  OUTPUT_NAME acl_rtc LIBRARY_OUTPUT_DIRECTORY ${root}/lib64)

set(programs ${root}/compiler/ccec_compiler/bin)
add_executable(bisheng_double doubles/bisheng.cpp)
target_link_libraries(bisheng_double PRIVATE npu_host_compiler)
set_target_properties(bisheng_double PROPERTIES
  OUTPUT_NAME bisheng RUNTIME_OUTPUT_DIRECTORY ${programs})
file(MAKE_DIRECTORY ${programs})
file(CREATE_LINK bisheng ${programs}/ld.lld SYMBOLIC)

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sdk ${root}/include SYMBOLIC)

add_custom_target(cann_double DEPENDS ascendcl_double acl_rtc_double bisheng_double)
