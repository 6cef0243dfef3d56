# What `cmake --install` and the Python wheel hold. Nothing in either names its own location.
#
#   runtime      libnormjit, which is all that a server with a warm cache or a bundle needs
#   compiler     the plug-ins and the command
#   development  the headers, the CMake package, the pkg-config file and the manual
#   python       the extension module; installed only when asked for
#
# The wheel is all four, with the package's folder as their prefix.

include(CMakePackageConfigHelpers)
include(cmake/Notices.cmake)
include(cmake/OlderSystems.cmake)

set(plugins normjit_compiler)
if(NORMJIT_MLIR AND NOT NORMJIT_PREBUILT_MLIR)
  list(APPEND plugins normjit_mlir)
endif()

foreach(target IN ITEMS normjit normjit_cli ${plugins})
  target_link_libraries(${target} PRIVATE normjit_older_systems)
endforeach()

install(TARGETS normjit EXPORT normjit LIBRARY COMPONENT runtime NAMELINK_COMPONENT development)
install(TARGETS ${plugins} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT compiler)
install(TARGETS normjit_cli COMPONENT compiler)
install(DIRECTORY runtime/include/normjit TYPE INCLUDE COMPONENT development)
install(FILES ${NORMJIT_NOTICES} TYPE DOC COMPONENT runtime)
install(FILES README.md TYPE DOC COMPONENT development)
install(DIRECTORY docs TYPE DOC COMPONENT development)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/normjit)
install(EXPORT normjit NAMESPACE normjit:: FILE normjit-config.cmake DESTINATION ${package_dir}
  COMPONENT development)
# Every release keeps the API of those before it.
write_basic_package_version_file(normjit-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/normjit-config-version.cmake DESTINATION ${package_dir}
  COMPONENT development)

file(RELATIVE_PATH includedir_from_libdir
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/normjit.pc.in normjit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/normjit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  COMPONENT development)

if(NORMJIT_PYTHON)
  target_link_libraries(normjit_native PRIVATE normjit_older_systems)
  install(TARGETS normjit_native
    LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT python EXCLUDE_FROM_ALL)
endif()

if(SKBUILD)
  install(FILES ${NORMJIT_NOTICES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
  # A wheel has no symbolic links, so each further name of the library is a copy of it.
  set_property(TARGET normjit PROPERTY VERSION)
  # Where NVIDIA's wheels for CUDA 13 and 12 put NVRTC, seen from site-packages/normjit/lib.
  set_target_properties(normjit_compiler PROPERTIES
    INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib;$ORIGIN/../../nvidia/cuda_nvrtc/lib")
endif()
