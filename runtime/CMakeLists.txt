# What the runtime and the compiler share.
normjit_sources(core_sources core/*.cpp)
add_library(normjit_core STATIC ${core_sources})
target_include_directories(normjit_core PUBLIC
  ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_include_directories(normjit_core SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(normjit_core
  PUBLIC normjit_dep_fmt Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE normjit_dep_rapidjson normjit_dep_xxhash)
# See core/static_objects.cpp. A program keeps its destructors.
set(is_library $<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>)
target_link_options(normjit_core INTERFACE
  $<${is_library}:LINKER:--wrap=__cxa_atexit>
  $<${is_library}:LINKER:--undefined=__wrap___cxa_atexit>)
set_source_files_properties(core/plugin.cpp PROPERTIES
  COMPILE_DEFINITIONS NORMJIT_LIBDIR_FROM_BINDIR="${NORMJIT_LIBDIR_FROM_BINDIR}")

# Apart from the core, so that a change to the compiler does not link LLVM again.
normjit_sources(generator_files
  ${PROJECT_SOURCE_DIR}/compiler/* ${PROJECT_SOURCE_DIR}/templates/* core/*)
set(fingerprint_script ${PROJECT_SOURCE_DIR}/cmake/Fingerprint.cmake)
add_custom_command(OUTPUT fingerprint.cpp
  COMMAND ${CMAKE_COMMAND} "-DINPUTS=${generator_files}" -DOUTPUT=fingerprint.cpp
    -P ${fingerprint_script}
  DEPENDS ${generator_files} ${fingerprint_script}
  VERBATIM)
add_library(normjit_fingerprint STATIC fingerprint.cpp)
target_link_libraries(normjit_fingerprint PUBLIC normjit_core)

normjit_embed(model/families.json)
normjit_embed(devices/cuda/copy.ptx)
normjit_sources(runtime_sources *.cpp)
list(REMOVE_ITEM runtime_sources ${core_sources})
add_library(normjit_runtime_objects OBJECT ${runtime_sources})
target_link_libraries(normjit_runtime_objects PUBLIC normjit_fingerprint PRIVATE normjit_dep_spdlog)
# A model is read once, so this code is better small than fast.
normjit_sources(model_sources model/*.cpp)
set_source_files_properties(${model_sources} PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-Os> SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(api/boundary.cpp PROPERTIES
  COMPILE_DEFINITIONS NORMJIT_VERSION="${PROJECT_VERSION}")

# The runtime with its internals in reach, for the command and the tests.
add_library(normjit_runtime STATIC $<TARGET_OBJECTS:normjit_runtime_objects>)
target_link_libraries(normjit_runtime PUBLIC normjit_fingerprint)

# The library that users link.
add_library(normjit SHARED)
add_library(normjit::normjit ALIAS normjit)
target_link_libraries(normjit PRIVATE normjit_runtime_objects)
target_include_directories(normjit PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(normjit INTERFACE cxx_std_20)
set_target_properties(normjit PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
normjit_export_only_api(normjit)
