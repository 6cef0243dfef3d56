// The schemes of quantized checkpoints, each as the key `quant` of the op that feeds it.
// Both functions return null for a scheme of weights alone, and reject an unknown one by name.
#pragma once

#include "runtime/core/json.h"

namespace nj::model {

// For a quantization_config that has one scheme for the whole model.
Json quant_of_method(const Json& config);

// For the input_activations of a group, as compressed-tensors and Model Optimizer write them.
Json quant_of_activations(const Json& inputs);

}  // namespace nj::model
