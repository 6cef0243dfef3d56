// Moves 32-bit words between memory and MLIR vectors, with the PTX of a Transfer.
#pragma once

#include "compiler/targets/mlir/writer.h"

namespace nj::cuda {

// `inputs` are the address, and a conditional load's flag.
mlir_text::Val load_words(mlir_text::Writer& out, const std::vector<std::string>& lines,
                          const mlir_text::Vals& inputs, int64_t count);

void store_words(mlir_text::Writer& out, const std::vector<std::string>& lines,
                 const mlir_text::Val& words, const mlir_text::Val& address);

}  // namespace nj::cuda
