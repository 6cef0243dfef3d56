#include "host.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace {

// Each is a float exactly.
Values wave(int64_t count, double mean, double frequency) {
  Values values;
  for (int64_t index = 0; index < count; ++index) {
    values.push_back(static_cast<float>(mean + (std::sin(frequency * double(index)) / 2)));
  }
  return values;
}

double angle_of(int64_t position, int64_t pair) {
  return double(position) * std::pow(1e6, -2 * double(pair) / kHead);
}

void normalize(std::span<double> row, const Values& weight) {
  double squares = 0;
  for (const double value : row) {
    squares += value * value;
  }
  const double scale = 1 / std::sqrt((squares / double(row.size())) + kEps);
  for (size_t column = 0; column < row.size(); ++column) {
    row[column] *= scale * weight[column];
  }
}

Values add_and_normalize(const Values& branch, Values& residual, const Values& weight) {
  std::ranges::transform(residual, branch, residual.begin(), std::plus());
  Values result = residual;
  for (int64_t token = 0; token < kBatch; ++token) {
    normalize(std::span(result).subspan(token * kHidden, kHidden), weight);
  }
  return result;
}

void normalize_and_rotate(std::span<double> heads, const Values& weight, int64_t position) {
  for (size_t start = 0; start < heads.size(); start += kHead) {
    const std::span<double> head = heads.subspan(start, kHead);
    normalize(head, weight);
    for (int64_t pair = 0; pair < kHead / 2; ++pair) {
      const double angle = angle_of(position, pair);
      const double a = head[pair];
      const double b = head[pair + (kHead / 2)];
      head[pair] = (a * std::cos(angle)) - (b * std::sin(angle));
      head[pair + (kHead / 2)] = (b * std::cos(angle)) + (a * std::sin(angle));
    }
  }
}

void prepare_attention(const Tokens& tokens, HostLayer& layer) {
  for (int64_t token = 0; token < kBatch; ++token) {
    const std::span<double> row = std::span(layer.qkv).subspan(token * kQkvWidth, kQkvWidth);
    normalize_and_rotate(row.first(kQHeads * kHead), layer.q_weight, tokens.positions[token]);
    if (tokens.slots[token] < 0) {
      continue;
    }
    const int64_t start = tokens.slots[token] * kSlotWidth;
    std::ranges::copy(row.subspan(kQHeads * kHead, kSlotWidth), &layer.k_cache[start]);
    std::ranges::copy(row.last(kSlotWidth), &layer.v_cache[start]);
    normalize_and_rotate(std::span(layer.k_cache).subspan(start, kSlotWidth), layer.k_weight,
                         tokens.positions[token]);
  }
}

void activate(HostLayer& layer) {
  for (int64_t token = 0; token < kBatch; ++token) {
    const double* gate = &layer.gate_and_up[token * 2 * kMlpWidth];
    for (int64_t column = 0; column < kMlpWidth; ++column) {
      layer.down_input[(token * kMlpWidth) + column] =
          gate[column] / (1 + std::exp(-gate[column])) * gate[kMlpWidth + column];
    }
  }
}

}  // namespace

Values make_cos_sin() {
  Values table(kPositions * kHead);
  for (int64_t position = 0; position < kPositions; ++position) {
    for (int64_t pair = 0; pair < kHead / 2; ++pair) {
      table[(position * kHead) + pair] = std::cos(angle_of(position, pair));
      table[(position * kHead) + (kHead / 2) + pair] = std::sin(angle_of(position, pair));
    }
  }
  return table;
}

HostLayer make_layer(int64_t number) {
  const double shift = 0.01 * double(number);
  return {.input_weight = wave(kHidden, 1, 0.37 + shift),
          .q_weight = wave(kHead, 1, 0.23 + shift),
          .k_weight = wave(kHead, 1, 0.41 + shift),
          .post_attention_weight = wave(kHidden, 1, 0.53 + shift),
          .qkv = wave(kBatch * kQkvWidth, 0, 0.67 + shift),
          .attention_output = wave(kBatch * kHidden, 0, 0.71 + shift),
          .gate_and_up = wave(kBatch * 2 * kMlpWidth, 0, 0.83 + shift),
          .mlp_output = wave(kBatch * kHidden, 0, 0.97 + shift),
          .qkv_input = Values(kBatch * kHidden),
          .mlp_input = Values(kBatch * kHidden),
          .down_input = Values(kBatch * kMlpWidth),
          .k_cache = Values(kSlots * kSlotWidth),
          .v_cache = Values(kSlots * kSlotWidth)};
}

// Three sequences of different lengths, each in its own page, and one place of padding.
Tokens make_tokens(int64_t step) {
  return {.embeddings = wave(kBatch * kHidden, 0, 0.11 * double(step + 1)),
          .positions = {step, 23 + step, 40 + step, 0},
          .slots = {(3 * kPageSize) + step, 7 + step, kPageSize + 8 + step, -1}};
}

void decode_on_host(const Tokens& tokens, std::vector<HostLayer>& layers) {
  Values residual(kBatch * kHidden);
  const Values* branch = &tokens.embeddings;
  for (HostLayer& layer : layers) {
    layer.qkv_input = add_and_normalize(*branch, residual, layer.input_weight);
    prepare_attention(tokens, layer);
    layer.mlp_input =
        add_and_normalize(layer.attention_output, residual, layer.post_attention_weight);
    activate(layer);
    branch = &layer.mlp_output;
  }
}
