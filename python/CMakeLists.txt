# The Python package. The wheel is built from the install component "python". For development,
# ${NORMJIT_PYTHON_PATH} holds the same layout as links into the source and build trees.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# The extension has the runtime inside, so it lies beside the plug-ins, as libnormjit does.
normjit_sources(native_sources native/*.cpp)
# It keeps to the stable ABI of the oldest Python supported.
Python_add_library(normjit_native MODULE ${native_sources})
target_compile_definitions(normjit_native PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_link_libraries(normjit_native PRIVATE normjit_runtime)
target_link_options(normjit_native PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(normjit_native PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so)

set(NORMJIT_PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} CACHE INTERNAL "")
set(package ${NORMJIT_PYTHON_PATH}/normjit)
file(REMOVE_RECURSE ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/normjit
  normjit/*.py normjit/*/__init__.py)
list(TRANSFORM entries REPLACE "/__init__.py$" "")
list(REMOVE_ITEM entries lib)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/normjit/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

add_custom_target(normjit_python DEPENDS normjit_native normjit_cli)
