#include "runtime/model/gguf_model.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "runtime/model/listing.h"
#include "runtime/model/quantization.h"
#include "runtime/model/sandwich.h"

namespace nj::model {
namespace {

// In llama.cpp, all the norms of these architectures are of one kind, share one eps and have a
// weight. A header shows nothing of the gated and weightless norms that others have.
constexpr auto kRmsArchitectures = std::to_array<std::string_view>(
    {"arcee",     "baichuan",    "chatglm",       "deepseek",    "deepseek2",       "dots1",
     "ernie4_5",  "exaone",      "exaone4",       "gemma",       "gemma-embedding", "gemma2",
     "gemma3",    "glm4",        "glm4moe",       "gpt-oss",     "granite",         "granitemoe",
     "internlm2", "llama",       "hunyuan-dense", "hunyuan-moe", "minimax-m2",      "mistral3",
     "olmo2",     "olmoe",       "phi3",          "qwen",        "qwen2",           "qwen2moe",
     "qwen2vl",   "qwen3",       "qwen3moe",      "qwen3vl",     "qwen3vlmoe",      "seed_oss",
     "smollm3",   "ernie4_5-moe"});
constexpr auto kLayerArchitectures =
    std::to_array<std::string_view>({"bert", "bloom", "cohere2", "command-r", "gpt2", "nemotron",
                                     "nomic-bert", "phi2", "starcoder", "starcoder2"});

constexpr auto kNormsOfSums = std::to_array<std::string_view>(
    {"attn_norm", "ffn_norm", "output_norm", "attn_output_norm", "layer_output_norm"});
constexpr auto kOtherNorms = std::to_array<std::string_view>(
    {"token_embd_norm", "attn_q_norm", "attn_k_norm", "attn_q_a_norm", "attn_kv_a_norm",
     "post_attention_norm", "post_ffw_norm", "nextn.enorm", "nextn.hnorm",
     "nextn.shared_head_norm"});
constexpr auto kAttentionReaders = std::to_array<std::string_view>(
    {"attn_qkv", "attn_q", "attn_k", "attn_v", "attn_q_a", "attn_kv_a_mqa"});
constexpr auto kFeedForwardReaders = std::to_array<std::string_view>(
    {"ffn_gate", "ffn_up", "ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_gate_up_exps",
     "ffn_gate_shexp", "ffn_up_shexp", "ffn_gate_inp_shexp"});

constexpr std::string_view kUseConfig =
    "Use the config.json of the model that it was converted from";

// Values of ggml's enum of types.
constexpr uint32_t kF32 = 0;
constexpr uint32_t kF16 = 1;
constexpr uint32_t kBF16 = 30;
// Q4_0, Q5_0, Q8_0, IQ4_NL, MXFP4, NVFP4, Q1_0 and Q2_0.
constexpr auto kWantQ80 = std::to_array<uint32_t>({2, 6, 8, 20, 39, 40, 41, 42});
// Q4_1, Q5_1 and Q8_1.
constexpr auto kWantQ81 = std::to_array<uint32_t>({3, 7, 9});
// The K-quants, and the other IQ and TQ types.
constexpr auto kWantQ8K =
    std::to_array<uint32_t>({10, 11, 12, 13, 14, 16, 17, 18, 19, 21, 22, 23, 29, 34, 35});

template <typename Items, typename Item>
bool is_among(const Item& item, const Items& items) {
  return std::ranges::find(items, item) != items.end();
}

// The key `quant` for the input of a matrix of this type, in ggml's CPU code; or null.
Json quant_wanted_by(uint32_t type) {
  const auto format = [](const char* name) { return Json(Json::Object{{"format", name}}); };
  if (is_among(type, kWantQ80)) {
    return format("q8_0");
  }
  if (is_among(type, kWantQ81)) {
    return format("q8_1");
  }
  return is_among(type, kWantQ8K) ? format("q8_k") : Json();
}

DType dtype_of_parameter(const GgufTensor& tensor) {
  if (tensor.type != kF32 && tensor.type != kF16 && tensor.type != kBF16) {
    reject("the tensor {} has ggml's type {}, but a norm's must be F32, F16 or BF16",
           quote(tensor.name), tensor.type);
  }
  const DType narrow = tensor.type == kF16 ? DType::f16 : DType::bf16;
  return tensor.type == kF32 ? DType::f32 : narrow;
}

// A tensor's name without ".weight", such as {"blk.3.", "attn_norm"}.
struct Name {
  std::string block;
  std::string role;

  std::string site() const { return block.empty() ? role : "blk.N." + role; }
};

class Lister {
 public:
  Lister(const GgufHeader& header, std::string architecture, DType dtype, Listing& listing)
      : header_(&header),
        architecture_(std::move(architecture)),
        dtype_(dtype),
        listing_(&listing) {
    for (const GgufTensor& tensor : header.tensors) {
      tensors_.emplace(tensor.name, &tensor);
      if (tensor.name.ends_with(kWeight) && tensor.name.find("norm") != std::string::npos) {
        norms_.push_back(name_of_norm(tensor.name));
      }
    }
    if (norms_.empty()) {
      reject("this GGUF file has no norm among its {} tensors", header.tensors.size());
    }
  }

  void add_norms() {
    for (const Name& name : norms_) {
      listing_->add(plain(name), {name.site()});
      if (takes_sum(name)) {
        listing_->add(with_add(plain(name)), {name.site()});
      }
    }
  }

  void add_fusions() {
    for (const Name& name : norms_) {
      const std::vector<Json> quants = quants_for(name);
      for (const Json& quant : quants) {
        add_quantized(plain(name), quant, name);
        if (takes_sum(name)) {
          add_quantized(with_add(plain(name)), quant, name);
        }
      }
      if (has_sandwiches(name.block) && name.role == "post_attention_norm") {
        add_sandwich(name, {name.block, "ffn_norm"}, "blk.N.ffn_norm");
      } else if (name.role == "post_ffw_norm") {
        const std::string next = next_block(name.block);
        const bool is_last = !has_sandwiches(next);
        add_sandwich(name, is_last ? Name{"", "output_norm"} : Name{next, "attn_norm"},
                     is_last ? "output_norm" : "blk.N+1.attn_norm");
      }
    }
  }

 private:
  static constexpr std::string_view kWeight = ".weight";
  static constexpr std::string_view kBlock = "blk.";

  static Name name_of_norm(const std::string& tensor) {
    if (std::ranges::any_of(tensor, [](char letter) { return letter < ' ' || letter > '~'; })) {
      reject("the GGUF header is corrupt: a norm's name is not printable ASCII");
    }
    const std::string stem = tensor.substr(0, tensor.size() - kWeight.size());
    const size_t end = stem.starts_with(kBlock) ? stem.find('.', kBlock.size()) + 1 : 0;
    Name name{.block = stem.substr(0, end), .role = stem.substr(end)};
    // "norm" in a name proves nothing: mistral3's ffn_norm_ada_up is a matrix.
    if (!is_among(name.role, kNormsOfSums) && !is_among(name.role, kOtherNorms)) {
      reject("the GGUF tensor {} is not a known norm's weight. {}", quote(tensor), kUseConfig);
    }
    return name;
  }

  static std::string next_block(const std::string& block) {
    uint32_t index = 0;
    const std::vector<std::string> pieces = split(block, '.');
    return pieces.size() == 2 && parse_number(pieces[1], index)
               ? fmt::format("{}{}.", kBlock, index + 1)
               : std::string(kBlock);
  }

  const GgufTensor* find(const Name& name, std::string_view suffix = kWeight) const {
    const auto found = tensors_.find(fmt::format("{}{}{}", name.block, name.role, suffix));
    return found == tensors_.end() ? nullptr : found->second;
  }

  std::optional<double> number(std::string_view key) const {
    const std::string name = fmt::format("{}.{}", architecture_, key);
    const auto found = header_->metadata.find(name);
    return found == header_->metadata.end() ? std::nullopt
                                            : std::optional(found->second.as_number(name));
  }

  Op plain(const Name& name) const {
    const bool is_rms = is_among(architecture_, kRmsArchitectures);
    const char* eps_key =
        is_rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon";
    const std::optional<double> eps = number(eps_key);
    if (!eps) {
      reject("the GGUF header lacks the key {}.{}", architecture_, eps_key);
    }
    const GgufTensor& weight = *find(name);
    const GgufTensor* bias = find(name, ".bias");
    const Json width = weight.sizes.empty() ? 0 : weight.sizes.front();
    Json dtypes = Json::Object{{"weight", name_of(dtype_of_parameter(weight))}};
    if (bias != nullptr) {
      dtypes.set("bias", name_of(dtype_of_parameter(*bias)));
    }
    return parse_op(Json::Object{
        {"norm", is_rms ? "rms" : "layer"},
        {"hidden", width.as_integer("the width of " + quote(weight.name), 1, kMaxHidden)},
        {"dtype", name_of(dtype_)},
        {"dtypes", dtypes},
        {"eps", *eps},
        {"bias", bias != nullptr}});
  }

  Op with_add(Op op) const {
    op.residual = true;
    const double scale = number("residual_scale").value_or(0);
    op.x_scale = scale == 0 ? 1 : scale;
    validate(op);
    return op;
  }

  bool has_sandwiches(const std::string& block) const {
    return find({block, "post_ffw_norm"}) != nullptr;
  }

  // Without sandwiches, post_attention_norm is another name for ffn_norm.
  bool leads_feed_forward(const Name& name) const {
    return name.role == "ffn_norm" ||
           (name.role == "post_attention_norm" && !has_sandwiches(name.block));
  }

  bool takes_sum(const Name& name) const {
    return is_among(name.role, kNormsOfSums) || leads_feed_forward(name);
  }

  std::vector<std::string_view> readers_of(const Name& name) const {
    if (leads_feed_forward(name)) {
      return {kFeedForwardReaders.begin(), kFeedForwardReaders.end()};
    }
    if (name.role == "attn_norm") {
      std::vector<std::string_view> readers(kAttentionReaders.begin(), kAttentionReaders.end());
      // In a parallel block, one norm serves both branches.
      if (find({name.block, "ffn_norm"}) == nullptr &&
          find({name.block, "post_attention_norm"}) == nullptr) {
        readers.insert(readers.end(), kFeedForwardReaders.begin(), kFeedForwardReaders.end());
      }
      return readers;
    }
    if (name.role == "output_norm") {
      return {find({"", "output"}) != nullptr ? "output" : "token_embd"};
    }
    if (name.role == "attn_q_a_norm" || name.role == "attn_kv_a_norm") {
      return {name.role == "attn_q_a_norm" ? "attn_q_b" : "attn_kv_b"};
    }
    return {};
  }

  std::vector<Json> quants_for(const Name& name) const {
    std::vector<Json> wanted;
    for (const std::string_view role : readers_of(name)) {
      if (const GgufTensor* matrix = find({name.block, std::string(role)})) {
        wanted.push_back(quant_wanted_by(matrix->type));
      }
    }
    return distinct_quants(wanted);
  }

  void add_quantized(const Op& op, const Json& quant, const Name& name) {
    if (const std::optional<Op> quantized = with_quant(op, quant, *listing_)) {
      listing_->add_fusion(*quantized, name.site());
    }
  }

  void add_sandwich(const Name& post, const Name& next, const std::string& next_site) {
    const bool has_next = find(next) != nullptr;
    const Sandwich sandwich{.post = post.site(),
                            .scale = std::nullopt,
                            .next = has_next ? std::optional(next_site) : std::nullopt};
    const SandwichOps ops{.post = plain(post),
                          .fused = with_add(plain(has_next ? next : post)),
                          .ends_at_sum = !has_next};
    list_sandwich(ops, site_of_chain(ops, sandwich, std::identity()),
                  has_next ? quants_for(next) : std::vector<Json>(), *listing_);
  }

  const GgufHeader* header_;
  std::string architecture_;
  DType dtype_;
  Listing* listing_;
  std::map<std::string_view, const GgufTensor*> tensors_;
  std::vector<Name> norms_;
};

std::string architecture_of(const GgufHeader& header) {
  const auto found = header.metadata.find("general.architecture");
  if (found == header.metadata.end()) {
    reject("the GGUF header lacks the key general.architecture");
  }
  const std::string& name = found->second.as_string("general.architecture");
  if (!is_among(name, kRmsArchitectures) && !is_among(name, kLayerArchitectures)) {
    reject("the GGUF architecture {} is not known to show all of its norms in its tensors. {}",
           quote(name), kUseConfig);
  }
  return name;
}

}  // namespace

Model describe_gguf(const GgufHeader& header, const Options& options) {
  Model model{.family = architecture_of(header), .dtype = options.dtype.value_or(DType::f32)};
  Budget budget;
  Listing listing(budget);
  Lister lister(header, model.family, model.dtype, listing);
  lister.add_norms();
  if (options.fusions) {
    lister.add_fusions();
  }
  listing.finish(model);
  return model;
}

}  // namespace nj::model
