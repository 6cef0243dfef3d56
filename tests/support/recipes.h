// Chains from real models, as the members that make_op() takes.
#pragma once

namespace nj::testing {

// Gemma's norm, add and norm.
inline constexpr const char* kSandwich = R"("dtype": "bf16", "steps": [
    {"norm": "rms", "eps": 1e-6},
    {"mul": "post_weight", "per": "column", "offset": 1}, {"round": "bf16"},
    {"add": "residual"}, {"round": "bf16"}, {"store": "sum"},
    {"norm": "rms", "eps": 1e-6},
    {"mul": "weight", "per": "column", "offset": 1}, {"store": "y"}])";

// FLUX's gated residual and modulation.
inline constexpr const char* kModulation = R"("dtype": "bf16", "steps": [
    {"mul": "gate", "per": "outer"}, {"round": "bf16"},
    {"add": "residual"}, {"round": "bf16"}, {"store": "sum"},
    {"norm": "layer", "eps": 1e-6}, {"round": "bf16"},
    {"mul": "scale", "per": "outer", "offset": 1, "offset_rounding": "stored"}, {"round": "bf16"},
    {"add": "shift", "per": "outer"}, {"store": "y"}])";

// Three values of each column wait for the last sweep.
inline constexpr const char* kThreeLiveValues = R"("dtype": "bf16", "steps": [
    {"add": "a"}, {"store": "first"}, {"mul": "b"}, {"store": "second"}, {"add": "c"},
    {"norm": "rms"}, {"store": "y"}])";

}  // namespace nj::testing
