// The op description to and from JSON. The canonical form is hashed into the names of stored
// artifacts, so its spellings and its order of keys must never change.
#include <type_traits>

#include "runtime/core/error.h"
#include "runtime/core/op.h"

namespace nj {
namespace {

using Names = std::span<const std::string_view>;

template <typename... Strings>
constexpr auto names(Strings... strings) {
  return std::array<std::string_view, sizeof...(Strings)>{strings...};
}

constexpr auto kKeys = names("norm", "hidden", "dtype", "dtypes", "eps", "weight", "bias",
                             "residual", "pre_bias", "x_scale", "weight_offset", "gate", "rounding",
                             "sum_rounding", "offset_rounding", "stats", "quant", "backward");
constexpr auto kQuantKeys = names("dtype", "scale", "group", "keep_y");
constexpr auto kNorms = names("rms", "layer", "l2");
constexpr auto kGates = names("none", "before", "after");
constexpr auto kRoundings = names("once", "before_weight");
constexpr auto kSumRoundings = names("stored", "exact", "input");
constexpr auto kOffsetRoundings = names("exact", "stored");
constexpr auto kStats = names("none", "output", "input", "partial");
constexpr auto kScales = names("static", "row", "group");
constexpr auto kGradients = names("x", "weight", "bias");

// Calls `visit(key, member, choices)` for each option that is one plain value with a default.
template <typename Visitor>
void for_each_plain_option(Visitor visit) {
  visit("eps", &Op::eps, Names());
  visit("weight", &Op::weight, Names());
  visit("bias", &Op::bias, Names());
  visit("residual", &Op::residual, Names());
  visit("pre_bias", &Op::pre_bias, Names());
  visit("x_scale", &Op::x_scale, Names());
  visit("weight_offset", &Op::weight_offset, Names());
  visit("gate", &Op::gate, kGates);
  visit("rounding", &Op::rounding, kRoundings);
  visit("sum_rounding", &Op::sum_rounding, kSumRoundings);
  visit("offset_rounding", &Op::offset_rounding, kOffsetRoundings);
  visit("stats", &Op::stats, kStats);
}

template <typename Value>
void read_value(const Json& json, std::string_view key, Names choices, Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(json.as_choice(key, choices));
  } else if constexpr (std::is_same_v<Value, bool>) {
    value = json.as_bool(key);
  } else {
    value = json.as_number(key);
  }
}

template <typename Value>
Json write_value(Value value, Names choices) {
  if constexpr (std::is_enum_v<Value>) {
    return choices[static_cast<size_t>(value)];
  } else {
    return value;
  }
}

DType read_dtype(const Json& json, std::string_view what) {
  return parse_dtype(json.as_string(what), what, [](DType dtype) { return !is_quantized(dtype); });
}

void read_dtypes(const Json& json, Op& op) {
  std::vector<std::string_view> keys(kOperandNames.begin(), kOperandNames.end());
  keys.emplace_back("n");
  json.check_keys("dtypes", keys);
  for (size_t index = 0; index < keys.size(); ++index) {
    if (const Json* value = json.find(keys[index])) {
      (index < kOperandCount ? op.dtypes[index] : op.n_dtype) =
          read_dtype(*value, fmt::format("dtypes.{}", keys[index]));
    }
  }
}

Json write_dtypes(const Op& op) {
  Json json;
  for (size_t index = 0; index < kOperandCount; ++index) {
    const auto operand = static_cast<Operand>(index);
    if (op.dtypes[index] && dtype_of(op, operand) != default_dtype_of(op, operand)) {
      json.set(name_of(operand), name_of(dtype_of(op, operand)));
    }
  }
  if (normalized_dtype(op) != dtype_of(op, Operand::x)) {
    json.set("n", name_of(normalized_dtype(op)));
  }
  return json;
}

Quant read_quant(const Json& json) {
  json.check_keys("quant", kQuantKeys);
  if (json.find("dtype") == nullptr || json.find("scale") == nullptr) {
    reject("quant needs a dtype (f8e4m3, f8e5m2 or i8) and a scale (static, row or group)");
  }
  Quant quant;
  quant.dtype = parse_dtype(json.at("dtype").as_string("quant.dtype"), "quant.dtype", is_quantized);
  read_value(json.at("scale"), "quant.scale", kScales, quant.scale);
  if (const Json* group = json.find("group")) {
    quant.group = group->as_integer("quant.group", 1, kMaxHidden);
  }
  if (const Json* keep_y = json.find("keep_y")) {
    quant.keep_y = keep_y->as_bool("quant.keep_y");
  }
  return quant;
}

Json write_quant(const Quant& quant) {
  Json json;
  json.set("dtype", name_of(quant.dtype));
  json.set("scale", write_value(quant.scale, kScales));
  if (quant.scale == QuantScale::group && quant.group != Quant().group) {
    json.set("group", quant.group);
  }
  if (quant.keep_y) {
    json.set("keep_y", true);
  }
  return json;
}

Gradients read_backward(const Json& json) {
  std::array<bool, kGradients.size()> wanted = {};
  for (const Json& item : json.as_array("backward")) {
    wanted.at(item.as_choice("each item of backward", kGradients)) = true;
  }
  const Gradients gradients{.x = wanted[0], .weight = wanted[1], .bias = wanted[2]};
  if (!gradients.any()) {
    reject("backward must name at least one of x, weight, bias; leave it out for a forward op");
  }
  return gradients;
}

Json write_backward(const Gradients& gradients) {
  const std::array wanted = {gradients.x, gradients.weight, gradients.bias};
  Json::Array items;
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (wanted[index]) {
      items.emplace_back(kGradients[index]);
    }
  }
  return items;
}

}  // namespace

Op parse_op(const Json& description) {
  description.check_keys("the op description", kKeys);
  Op op;
  read_value(description.at("norm"), "norm", kNorms, op.norm);
  op.hidden = description.at("hidden").as_integer("hidden", 1, kMaxHidden);
  op.dtype = read_dtype(description.at("dtype"), "dtype");
  if (const Json* dtypes = description.find("dtypes")) {
    read_dtypes(*dtypes, op);
  }
  for_each_plain_option([&](std::string_view key, auto member, Names choices) {
    if (const Json* value = description.find(key)) {
      read_value(*value, key, choices, op.*member);
    }
  });
  if (const Json* quant = description.find("quant")) {
    op.quant = read_quant(*quant);
  }
  if (const Json* backward = description.find("backward")) {
    op.backward = read_backward(*backward);
  }
  validate(op);
  return op;
}

Op parse_op_text(std::string_view text) {
  return parse_op(Json::parse(text, "the op description"));
}

Json to_json(const Op& op) {
  Json json;
  json.set("norm", write_value(op.norm, kNorms));
  json.set("hidden", op.hidden);
  json.set("dtype", name_of(op.dtype));
  if (Json dtypes = write_dtypes(op); !dtypes.is_null()) {
    json.set("dtypes", std::move(dtypes));
  }
  const Op defaults;
  for_each_plain_option([&](std::string_view key, auto member, Names choices) {
    if (op.*member != defaults.*member) {
      json.set(key, write_value(op.*member, choices));
    }
  });
  if (op.quant) {
    json.set("quant", write_quant(*op.quant));
  }
  if (op.backward.any()) {
    json.set("backward", write_backward(op.backward));
  }
  return json;
}

Json to_code_json(const Op& op) {
  Op without_eps = op;
  without_eps.eps = Op().eps;
  return to_json(without_eps);
}

}  // namespace nj
