// Made-up weights and inputs, and a decode step in float64 to check the device's against.
#pragma once

#include "model.h"

using Values = std::vector<double>;
using HostLayer = Layer<Values>;

// For each position, the cosines and then the sines.
Values make_cos_sin();
HostLayer make_layer(int64_t number);
Tokens make_tokens(int64_t step);

void decode_on_host(const Tokens& tokens, std::vector<HostLayer>& layers);
