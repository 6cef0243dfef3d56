// An engine's decode loop on CUDA. The engine owns the context, the stream and the memory. It
// creates its kernels once, captures one step of the model in a graph, and replays that per token.
//
// A step here is all of each Qwen3 layer but its matrix products and attention: four launches.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "device.h"
#include "host.h"
#include "normjit/normjit.hpp"

namespace {

namespace step = normjit::step;
using normjit::DType;
using normjit::Operand;
using DeviceLayer = Layer<float*>;

constexpr int64_t kSteps = 3;

normjit::Op add_norm_op() {
  return {.norm = normjit::Norm::rms,
          .hidden = kHidden,
          .dtype = DType::f32,
          .eps = kEps,
          .residual = true};
}

normjit::Op attention_op() {
  const step::Norm norm{.eps = kEps};
  const step::Mul q_weight{.operand = "q_weight", .per = normjit::Per::column};
  const step::Mul k_weight{.operand = "k_weight", .per = normjit::Per::column};
  const step::Store to_k_cache{.name = "k_cache", .at = "slots"};
  const step::Store to_v_cache{.name = "v_cache", .at = "slots"};
  return {.dtype = DType::f32,
          .parts = {{"q_in", kHead, kQHeads, {norm, q_weight, step::Rope{}, step::Store{"q"}}},
                    {"k_in", kHead, kKvHeads, {norm, k_weight, step::Rope{}, to_k_cache}},
                    {"v_in", kHead, kKvHeads, {to_v_cache}}}};
}

normjit::Op swiglu_op() {
  return {.hidden = kMlpWidth,
          .dtype = DType::f32,
          .steps = {step::Act{normjit::Activation::silu}, step::Mul{"up"}, step::Store{"y"}}};
}

class Engine {
 public:
  explicit Engine(const std::vector<HostLayer>& model) {
    device_.upload(cos_sin_, make_cos_sin());
    for (const HostLayer& layer : model) {
      for_each_array(layers_.emplace_back(), layer, [&](float*& array, const Values& values) {
        array = device_.allocate<float>(values.size());
        device_.upload(array, values);
      });
    }
    // A launch neither allocates nor synchronizes, so it can be captured like any other kernel's.
    device_.capture([&] { enqueue_step(); });
  }

  // Positions and slots are data, so one graph serves every step.
  void decode(const Tokens& tokens) const {
    device_.upload(embeddings_, tokens.embeddings);
    device_.upload(positions_, tokens.positions);
    device_.upload(slots_, tokens.slots);
    device_.replay();
  }

  bool matches(const std::vector<HostLayer>& expected) const {
    const auto is_close = [](double wanted, double got) { return std::abs(got - wanted) < 1e-5; };
    bool all_close = true;
    for (size_t index = 0; index < layers_.size(); ++index) {
      for_each_array(
          layers_[index], expected[index], [&](const float* array, const Values& values) {
            all_close &=
                std::ranges::equal(values, device_.download(array, values.size()), is_close);
          });
    }
    return all_close;
  }

 private:
  void enqueue_step() const {
    device_.clear(residual_, kBatch * kHidden);
    const float* branch = embeddings_;
    for (const DeviceLayer& layer : layers_) {
      add_norm(branch, layer.input_weight, layer.qkv_input);
      prepare_attention(layer);
      add_norm(layer.attention_output, layer.post_attention_weight, layer.mlp_input);
      swiglu(layer);
      branch = layer.mlp_output;
    }
  }

  // On sm_90 and later, a kernel that follows another may start while that one drains.
  normjit::Launch new_launch(bool follows_a_kernel = true) const {
    normjit::Launch launch(kBatch);
    launch.stream = device_.stream();
    launch.flags = follows_a_kernel ? NORMJIT_LAUNCH_DEPENDENT : 0;
    return launch;
  }

  // The sum overwrites the residual.
  void add_norm(const float* branch, const float* weight, float* output) const {
    add_norm_.launch(new_launch(branch != embeddings_)
                         .set(Operand::x, branch, kHidden)
                         .set(Operand::residual, residual_, kHidden)
                         .set(Operand::weight, weight)
                         .set(Operand::sum, residual_, kHidden)
                         .set(Operand::y, output, kHidden));
  }

  // Each part's heads lie in the packed row: the outer stride steps over those of the others.
  void prepare_attention(const DeviceLayer& layer) const {
    const auto slot = [&](const char* name) { return attention_.operand(name); };
    const auto paged = [&](const char* name) {
      return normjit_extent{.operand = static_cast<normjit_operand>(slot(name)),
                            .count = kSlots,
                            .stride = kSlotWidth,
                            .page_size = kPageSize,
                            .page_stride = kPageSize * kSlotWidth};
    };
    const normjit_extent table{static_cast<normjit_operand>(slot("cos_sin")), kPositions, kHead, 0,
                               0};
    const std::array extents = {table, paged("k_cache"), paged("v_cache")};
    const float* const k = layer.qkv + (kQHeads * kHead);
    attention_.launch(new_launch()
                          .set(slot("q_in"), layer.qkv, kQkvWidth, kHead)
                          .set(slot("q"), layer.qkv, kQkvWidth, kHead)
                          .set(slot("k_in"), k, kQkvWidth, kHead)
                          .set(slot("v_in"), k + kSlotWidth, kQkvWidth, kHead)
                          .set(slot("q_weight"), layer.q_weight)
                          .set(slot("k_weight"), layer.k_weight)
                          .set(slot("cos_sin"), cos_sin_)
                          .set(slot("positions"), positions_, 1)
                          .set(slot("slots"), slots_, 1)
                          .set(slot("k_cache"), layer.k_cache, 0, kHead)
                          .set(slot("v_cache"), layer.v_cache, 0, kHead)
                          .set_extents(extents));
  }

  void swiglu(const DeviceLayer& layer) const {
    swiglu_.launch(new_launch()
                       .set(Operand::x, layer.gate_and_up, 2 * kMlpWidth)
                       .set(swiglu_.operand("up"), layer.gate_and_up + kMlpWidth, 2 * kMlpWidth)
                       .set(Operand::y, layer.down_input, kMlpWidth));
  }

  Device device_;
  // All slow work happens here: compiling or finding each kernel, and loading it into the context
  // that is current. A kernel must outlive the replays of the graphs that launch it.
  normjit::Kernel add_norm_{add_norm_op(), {.target = "cuda"}};
  normjit::Kernel attention_{attention_op(), {.target = "cuda"}};
  normjit::Kernel swiglu_{swiglu_op(), {.target = "cuda"}};

  float* cos_sin_ = device_.allocate<float>(kPositions * kHead);
  float* embeddings_ = device_.allocate<float>(kBatch * kHidden);
  float* residual_ = device_.allocate<float>(kBatch * kHidden);
  int64_t* positions_ = device_.allocate<int64_t>(kBatch);
  int64_t* slots_ = device_.allocate<int64_t>(kBatch);
  std::vector<DeviceLayer> layers_;
};

bool run() {
  std::vector<HostLayer> model;
  for (int64_t number = 0; number < kLayers; ++number) {
    model.push_back(make_layer(number));
  }
  const Engine engine(model);

  bool all_correct = true;
  for (int64_t number = 0; number < kSteps; ++number) {
    const Tokens tokens = make_tokens(number);
    engine.decode(tokens);
    decode_on_host(tokens, model);
    const bool correct = engine.matches(model);
    std::printf("token %d: %s\n", int(number + 1), correct ? "matches the host" : "WRONG");
    all_correct = all_correct && correct;
  }
  return all_correct;
}

}  // namespace

int main() {
  try {
    return run() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
