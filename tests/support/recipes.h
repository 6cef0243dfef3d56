// Chains from real models, as the members that make_op() takes.
#pragma once

#include <array>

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

// One quant of each kind, as the members of its object.
inline constexpr std::array kQuants = {
    R"("format": "mxfp8")",
    R"("format": "mxfp8", "scale_rule": "floor", "scale_layout": "128x4")",
    R"("format": "mxfp8", "scale_rule": "even")",
    R"("format": "mxfp4", "scale_layout": "128x4")",
    R"("format": "mxfp4", "scale_rule": "floor")",
    R"("format": "mxfp4", "scale_rule": "even", "scale_layout": "128x4")",
    R"("format": "nvfp4")",
    R"("format": "nvfp4", "scale_layout": "128x4")",
    R"("format": "q8_0")",
    R"("format": "q8_1")",
    R"("format": "q8_k")",
    R"("dtype": "f8e4m3", "scale": "group", "scale_layout": "columns", "scaling": "ratio",
       "amax_floor": 1e-4)",
    R"("dtype": "f8e4m3", "scale": "group", "group": 64, "scale_rule": "rceil")",
    R"("dtype": "f8e4m3", "scale": "group", "scale_layout": "packed", "scale_floor": 1e-10)",
    R"("dtype": "f8e5m2", "scale": "group", "group": 64, "scale_layout": "128x4")",
    R"("dtype": "f8e4m3", "scale": "row", "scale_ub": true, "amax_floor": 0, "scale_floor": 4e-6)",
    R"("dtype": "f8e4m3", "scale": "static", "scaling": "reciprocal")",
    R"("dtype": "i8", "scale": "row", "smooth": true, "scaling": "reciprocal")",
    R"("dtype": "i8", "scale": "column", "offset": true)",
    R"("dtype": "i8", "scale": "static", "offset": true, "smooth": true)",
};

// Qwen3's Q, K and V heads, up to the cache. Its one argument is the size of a head.
inline constexpr const char* kAttentionParts = R"({{"dtype": "bf16", "parts": [
    {{"from": "q_in", "hidden": {0}, "inner": 4, "steps": [
      {{"norm": "rms", "eps": 1e-6}}, {{"round": "bf16"}}, {{"mul": "q_weight", "per": "column"}},
      {{"round": "bf16"}}, {{"rope": "neox", "round_products": "bf16"}}, {{"store": "q"}}]}},
    {{"from": "k_in", "hidden": {0}, "inner": 2, "steps": [
      {{"norm": "rms", "eps": 0.5}}, {{"round": "bf16"}}, {{"mul": "k_weight", "per": "column"}},
      {{"round": "bf16"}}, {{"rope": "neox", "round_products": "bf16"}},
      {{"store": "k_cache", "at": "slots"}}]}},
    {{"from": "v_in", "hidden": {0}, "inner": 2, "steps": [
      {{"store": "v_cache", "at": "slots"}}]}}]}})";

// MLA's two norms, of different widths.
inline constexpr const char* kLatentParts = R"({"dtype": "bf16", "parts": [
    {"from": "q_in", "hidden": 1536, "steps": [
      {"norm": "rms", "eps": 1e-6}, {"mul": "q_weight", "per": "column"}, {"store": "q"}]},
    {"from": "kv_in", "hidden": 512, "steps": [
      {"norm": "rms", "eps": 0.5}, {"mul": "kv_weight", "per": "column"}, {"store": "kv"}]}]})";

}  // namespace nj::testing
