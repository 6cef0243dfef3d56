// A small Qwen3, and what one decode step of it reads and writes.
#pragma once

#include <cstdint>
#include <vector>

constexpr int64_t kLayers = 2;
constexpr int64_t kHidden = 1024;
constexpr int64_t kMlpWidth = 3072;
constexpr int64_t kHead = 128;
constexpr int64_t kQHeads = 16;
constexpr int64_t kKvHeads = 8;
constexpr int64_t kQkvWidth = (kQHeads + (2 * kKvHeads)) * kHead;
constexpr int64_t kPositions = 64;
constexpr double kEps = 1e-6;

// The engine decodes this many sequences at once, into caches of pages.
constexpr int64_t kBatch = 4;
constexpr int64_t kPageSize = 16;
constexpr int64_t kSlots = 4 * kPageSize;
constexpr int64_t kSlotWidth = kKvHeads * kHead;

// The device has floats in its own memory, and the check has doubles in vectors.
template <typename Array>
struct Layer {
  Array input_weight;
  Array q_weight;
  Array k_weight;
  Array post_attention_weight;

  // The results of the matrix products. This example has none, and makes these up.
  Array qkv;  // Its Q heads are rotated in place.
  Array attention_output;
  Array gate_and_up;
  Array mlp_output;

  // What the matrix products and attention read.
  Array qkv_input;
  Array mlp_input;
  Array down_input;
  Array k_cache;
  Array v_cache;
};

// Calls `visit(one, other)` for each array of two layers.
template <typename One, typename Other, typename Visit>
void for_each_array(One& one, Other& other, Visit visit) {
  visit(one.input_weight, other.input_weight);
  visit(one.q_weight, other.q_weight);
  visit(one.k_weight, other.k_weight);
  visit(one.post_attention_weight, other.post_attention_weight);
  visit(one.qkv, other.qkv);
  visit(one.attention_output, other.attention_output);
  visit(one.gate_and_up, other.gate_and_up);
  visit(one.mlp_output, other.mlp_output);
  visit(one.qkv_input, other.qkv_input);
  visit(one.mlp_input, other.mlp_input);
  visit(one.down_input, other.down_input);
  visit(one.k_cache, other.k_cache);
  visit(one.v_cache, other.v_cache);
}

// One token of each sequence. A slot of -1 marks a place in the batch that is only padding.
struct Tokens {
  std::vector<double> embeddings;
  std::vector<int64_t> positions;
  std::vector<int64_t> slots;
};
