// Lists the ops of a GGUF file, as ggml computes them: rounded once, with any offset in the weight.
#pragma once

#include "runtime/model/gguf_header.h"
#include "runtime/model/model.h"

namespace nj::model {

Model describe_gguf(const GgufHeader& header, const Options& options);

}  // namespace nj::model
