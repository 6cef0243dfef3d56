# Makes text files available to C++. For templates/cpu/kernel.mlir, the header
# "embedded/templates/cpu/kernel.mlir.h" defines nj::embedded::templates_cpu_kernel_mlir.
function(normjit_embed)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  foreach(file IN LISTS files)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${file})
    string(MAKE_C_IDENTIFIER ${path} name)
    file(READ ${file} text)
    if(file MATCHES "\\.json$")
      # Without the white space inside its top-level members, each of which keeps its line.
      string(REGEX REPLACE "\n   +" "" text "${text}")
      string(REGEX REPLACE "([]}\"][:,]) ([[{\"])" "\\1\\2" text "${text}")
    endif()
    configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.h.in
      ${PROJECT_BINARY_DIR}/generated/embedded/${path}.h @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
endfunction()
