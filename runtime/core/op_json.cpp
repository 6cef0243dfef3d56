// Reads a description from JSON, by the tables of keys in the public headers.
#include <algorithm>
#include <type_traits>

#include "runtime/core/op.h"
#include "runtime/core/step_errors.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

using normjit::detail::for_each_key;
using normjit::detail::HasKeys;
using normjit::detail::is_replaced;
using normjit::detail::kKeys;
using normjit::detail::kNames;

constexpr auto kKeysOfBothForms =
    std::to_array<std::string_view>({"hidden", "dtype", "dtypes", "steps", "parts", "backward"});

// Each read() calls its value `what` in messages.
template <HasKeys Struct>
void read(const Json& json, const std::string& what, Struct& value);

void read(const Json& json, const std::string& what, bool& value) {
  value = json.as_bool(what);
}

void read(const Json& json, const std::string& what, double& value) {
  value = json.as_number(what);
}

// Every whole number of a description counts columns or rows. validate() knows each one's range.
void read(const Json& json, const std::string& what, int64_t& value) {
  const bool may_be_zero = what == "over" || what == "width";
  value = json.as_integer(what, may_be_zero ? 0 : 1, kMaxHidden);
}

void read(const Json& json, const std::string& what, std::vector<int64_t>& counts) {
  for (const Json& item : json.as_array(what)) {
    counts.push_back(item.as_integer("each item of " + what, 0, kMaxHidden));
  }
}

void read(const Json& json, const std::string& what, std::string& value) {
  value = json.as_string(what);
}

template <typename Enum>
  requires std::is_enum_v<Enum>
void read(const Json& json, const std::string& what, Enum& value) {
  value = static_cast<Enum>(json.as_choice(what, kNames<Enum>));
}

void read(const Json& json, const std::string& what, DType& value) {
  bool (*is_listed)(DType) = what.starts_with("round") ? is_real : is_plain;
  if (what == "quant.dtype") {
    is_listed = is_quantized_byte;
  }
  value = parse_dtype(json.as_string(what), what, is_listed);
}

template <typename Value>
void read(const Json& json, const std::string& what, std::optional<Value>& value) {
  read(json, what, value.emplace());
}

void read(const Json& json, const std::string& what, std::variant<std::string, double>& value) {
  if (json.is_number()) {
    value = json.as_number(what);
  } else if (json.is_string()) {
    value = json.as_string(what);
  } else {
    reject("{} must be the name of an input, or a number", what);
  }
}

void read(const Json& json, const std::string& what, std::map<std::string, DType>& dtypes) {
  const Json::Object& members = json.as_object(what);
  // Each operand has its own and that of its gradient.
  if (members.size() > 2 * kMaxOperands) {
    reject("{} has {} keys, more than any op has operands", what, members.size());
  }
  for (const auto& [name, member] : members) {
    if (!member.is_null()) {
      read(member, fmt::format("{}[{}]", what, quote(name)), dtypes[name]);
    }
  }
}

void read(const Json& json, const std::string& what, Gradients& gradients) {
  const Json::Array& items = json.as_array(what);
  if (items.empty()) {
    reject("{} must name at least one input, such as x; leave it out for a forward op", what);
  }
  for (const Json& item : items) {
    const std::string name = to_lower(item.as_string("each item of " + what));
    if (name == "x") {
      gradients.x = true;
    } else if (name == "weight") {
      gradients.weight = true;
    } else if (name == "bias") {
      gradients.bias = true;
    } else if (std::ranges::count(gradients.others, name) == 0) {
      gradients.others.push_back(name);
    }
    if (gradients.others.size() > kMaxOperands) {
      reject("{} names more inputs than any op has", what);
    }
  }
  std::ranges::sort(gradients.others);
}

// Reads the keys of a struct, and calls each `prefix` + its name.
template <HasKeys Struct>
void read_keys(const Json& json, std::string_view what, const std::string& prefix, Struct& value);

template <HasKeys Struct>
void list_keys(std::vector<std::string_view>& names) {
  for_each_key<Struct>([&](const auto& key) { names.push_back(key.name); });
}

template <size_t... kIndices>
std::array<Step, sizeof...(kIndices)> one_of_each_step(std::index_sequence<kIndices...> /*all*/) {
  return {Step(std::in_place_index<kIndices>)...};
}

std::string_view name_of(const Step& step) {
  return std::visit(
      []<typename Kind>(const Kind& /*any*/) { return std::get<0>(kKeys<Kind>).name; }, step);
}

// For an object that has no step's name among its keys.
[[noreturn]] void reject_unnamed(const Json::Object& members,
                                 const std::vector<std::string_view>& names,
                                 const std::vector<std::string_view>& all_keys) {
  for (const auto& [key, member] : members) {
    if (std::ranges::count(names, key) > 0) {
      reject("{} cannot be null", key);
    }
    if (std::ranges::count(all_keys, key) == 0) {
      reject("{} is not a step; the steps are {}", quote(key), join(names));
    }
  }
  reject("it names no step; the steps are {}", join(names));
}

Step read_step(const Json& json) {
  const Json::Object& members = json.as_object(R"(a step, such as {"store": "y"},)");
  std::vector<std::string_view> names;
  std::vector<std::string_view> all_keys;
  std::vector<Step> named;
  for (const Step& kind : one_of_each_step(std::make_index_sequence<std::variant_size_v<Step>>())) {
    names.push_back(name_of(kind));
    std::visit([&]<typename Kind>(const Kind& /*any*/) { list_keys<Kind>(all_keys); }, kind);
    if (json.find(names.back()) != nullptr) {
      named.push_back(kind);
    }
  }
  if (named.empty()) {
    reject_unnamed(members, names, all_keys);
  }
  if (named.size() > 1) {
    reject("{} and {} are two steps; give each an object of its own", name_of(named[0]),
           name_of(named[1]));
  }
  Step step = named.front();
  const std::string what = fmt::format("this {}", name_of(step));
  std::visit([&](auto& kind) { read_keys(json, what, "", kind); }, step);
  return step;
}

void read(const Json& json, const std::string& what, std::vector<Step>& steps) {
  const Json::Array& items = json.as_array(what);
  if (items.empty()) {
    reject(R"(the chain has no steps, and so no output; end it with one such as {{"store": "y"}})");
  }
  // One past the limit is enough for validate() to refuse it.
  for (size_t position = 0; position < std::min(items.size(), kMaxSteps + 1); ++position) {
    in_step(position, [&] { steps.push_back(read_step(items[position])); });
  }
}

void read(const Json& json, const std::string& what, std::vector<Part>& parts) {
  const Json::Array& items = json.as_array(what);
  if (items.empty() || items.size() > kMaxParts) {
    reject("{} must list from 1 to {} chains, not {}", what, kMaxParts, items.size());
  }
  for (size_t position = 0; position < items.size(); ++position) {
    in_item("part", position,
            [&] { read_keys(items[position], "this part", "", parts.emplace_back()); });
  }
}

template <HasKeys Struct>
void read_keys(const Json& json, std::string_view what, const std::string& prefix, Struct& value) {
  std::vector<std::string_view> known;
  list_keys<Struct>(known);
  json.check_keys(what, known);
  for_each_key<Struct>([&](const auto& key) {
    if (const Json* member = json.find(key.name)) {
      read(*member, prefix + std::string(key.name), value.*key.field);
    }
  });
  for_each_key<Struct>([&](const auto& key) {
    const bool is_given = json.find(key.name) != nullptr;
    if (is_given && is_replaced(value, key.name)) {
      reject(
          "{}{} cannot stand beside {}", prefix, key.name,
          std::is_same_v<Struct, Op> ? "parts; each has its own" : "quant.format, which sets it");
    }
    if (!is_given && key.is_required && !is_replaced(value, key.name)) {
      reject("the key \"{}{}\" is required, and cannot be null", prefix, key.name);
    }
  });
}

template <HasKeys Struct>
void read(const Json& json, const std::string& what, Struct& value) {
  read_keys(json, what, what + ".", value);
}

}  // namespace

Op parse_op(const Json& description) {
  Op op;
  read_keys(description, "the op description", "", op);
  if (is_short_form(op) && description.find("norm") == nullptr) {
    reject(R"(the key "norm" is required, unless the op has "steps")");
  }
  for (const auto& [key, member] : description.as_object("")) {
    if (!is_short_form(op) && !member.is_null() && std::ranges::count(kKeysOfBothForms, key) == 0) {
      reject("{} belongs to the short form, and cannot stand beside steps; say it in a step", key);
    }
  }
  validate(op);
  return op;
}

Op parse_op_text(std::string_view text) {
  return parse_op(Json::parse(text, "the op description"));
}

}  // namespace nj
