# Flags and folders that all of normjit's targets share.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# The hot loops are generated at run time, so -O3 would only slow the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# The build tree has the layout of an installation, which is how programs find the plug-ins.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(folder IN ITEMS LIBDIR INCLUDEDIR DOCDIR)
  file(RELATIVE_PATH NORMJIT_${folder}_FROM_BINDIR
    ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_${folder}})
endforeach()
cmake_path(SET CMAKE_LIBRARY_OUTPUT_DIRECTORY NORMALIZE
  ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${NORMJIT_LIBDIR_FROM_BINDIR})

add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off -ffunction-sections -fdata-sections
  $<$<BOOL:${NORMJIT_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC 12 gives it wrongly for std::string.
endif()
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

# lld links LLVM in seconds, where the default linker takes most of a minute.
find_program(NORMJIT_LLD ld.lld HINTS /usr/lib/llvm-22/bin)
if(NORMJIT_LLD)
  cmake_path(GET NORMJIT_LLD PARENT_PATH lld_folder)
  add_link_options(-B${lld_folder} -fuse-ld=lld)
endif()

# Sets `variable` to the C++ sources that match the patterns, in any depth of folders.
function(normjit_sources variable)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Precompiles common_headers.h for the first target, and shares that with the others. All must have
# the same level of optimization, and be built as a library is.
function(normjit_precompile_headers target)
  target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/common_headers.h)
  foreach(other IN LISTS ARGN)
    target_precompile_headers(${other} REUSE_FROM ${target})
  endforeach()
endfunction()

# Adds each folder that matches `pattern` and has a CMakeLists.txt, in the order of their names.
function(normjit_add_folders pattern)
  file(GLOB list_files CONFIGURE_DEPENDS ${pattern}/CMakeLists.txt)
  foreach(list_file IN LISTS list_files)
    cmake_path(GET list_file PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Makes a library export its normjit_* functions and nothing else, since it lives in other people's
# processes. It is never unloaded: its threads and thread-local data may outlive a dlclose().
function(normjit_export_only_api target)
  set(script ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
