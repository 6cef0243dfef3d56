# Gathers the notices of the libraries that are linked into normjit's binaries, from the packages
# that this build takes them from, into the file that NORMJIT_NOTICES names.

set(NORMJIT_NOTICES ${PROJECT_BINARY_DIR}/THIRD_PARTY_NOTICES.txt)
file(WRITE ${NORMJIT_NOTICES} "normjit's binaries hold code of the libraries below.\n")

function(normjit_add_notice title path)
  if(EXISTS "${path}")
    file(READ ${path} text)
  else()
    set(text "This build did not find the notice. Add it before you pass these binaries on.\n")
  endif()
  file(APPEND ${NORMJIT_NOTICES} "\n==== ${title} ====\n\n${text}")
endfunction()

foreach(name package IN ZIP_LISTS NORMJIT_LINKED_HEADERS NORMJIT_LINKED_PACKAGES)
  normjit_add_notice(${name} /usr/share/doc/${package}/copyright)
endforeach()

if(NORMJIT_MLIR)
  normjit_add_notice("LLVM and MLIR" /usr/share/doc/llvm-22-dev/copyright)
  normjit_add_notice("Apache License, for LLVM and MLIR" /usr/share/common-licenses/Apache-2.0)
  normjit_add_notice("zstd, under its BSD licence" /usr/share/doc/libzstd-dev/copyright)
endif()
