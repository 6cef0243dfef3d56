// Just enough JSON output for the C++ headers to call the C API. Not part of the public API.
#ifndef NORMJIT_DETAIL_JSON_WRITER_HPP
#define NORMJIT_DETAIL_JSON_WRITER_HPP

#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "normjit/detail/keys.hpp"
#include "normjit/dtype.hpp"

namespace normjit::detail {

inline std::string json_string(std::string_view text) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string json = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < ' ' || letter == '"' || letter == '\\') {
      json += {'\\', 'u', '0', '0', kHexDigits[code / 16], kHexDigits[code % 16]};
    } else {
      json += letter;
    }
  }
  return json + '"';
}

inline std::string json_number(double value) {
  if (std::isnan(value)) {
    return "NaN";
  }
  if (std::isinf(value)) {
    return value > 0 ? "Infinity" : "-Infinity";
  }
  std::array<char, 32> digits = {};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

// What becomes of a key whose field has its default.
enum class Defaults : uint8_t { written, left_out };

// Any field of a description.
template <typename Value>
std::string json_of(const Value& value, Defaults defaults);

class JsonObject {
 public:
  void add(std::string_view key, const std::string& json_value) {
    members_ += (members_.empty() ? "" : ",") + json_string(key) + ":" + json_value;
  }

  template <typename Struct, typename Value>
  void add_field(const Struct& owner, const Key<Struct, Value>& key, Defaults defaults) {
    const bool writes_default =
        (key.is_required || defaults == Defaults::written) && !is_replaced(owner, key.name);
    if (writes_default || owner.*key.field != Struct().*key.field) {
      add(key.name, json_of(owner.*key.field, defaults));
    }
  }

  std::string text() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

template <typename Enum>
std::string_view enum_name(Enum value) {
  if constexpr (std::is_same_v<Enum, DType>) {
    return name_of(value);
  } else {
    const auto index = static_cast<size_t>(value);
    return index < kNames<Enum>.size() ? kNames<Enum>[index] : "unknown";
  }
}

// A map as an object, and any other range as an array.
template <typename Range>
std::string json_of_range(const Range& range, Defaults defaults) {
  if constexpr (requires { typename Range::mapped_type; }) {
    JsonObject json;
    for (const auto& [name, item] : range) {
      json.add(name, json_of(item, defaults));
    }
    return json.text();
  } else {
    std::string items;
    for (const auto& item : range) {
      items += (items.empty() ? "" : ",") + json_of(item, defaults);
    }
    return "[" + items + "]";
  }
}

template <typename Value>
std::string json_of(const Value& value, Defaults defaults) {
  if constexpr (std::is_same_v<Value, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_integral_v<Value>) {
    return std::to_string(value);
  } else if constexpr (std::is_floating_point_v<Value>) {
    return json_number(value);
  } else if constexpr (std::is_enum_v<Value>) {
    return json_string(enum_name(value));
  } else if constexpr (std::is_same_v<Value, std::string>) {
    return json_string(value);
  } else if constexpr (HasKeys<Value>) {
    JsonObject json;
    for_each_key<Value>([&](const auto& key) { json.add_field(value, key, defaults); });
    return json.text();
  } else if constexpr (requires { value.has_value(); }) {
    return value ? json_of(*value, defaults) : "null";
  } else if constexpr (requires { value.index(); }) {
    return std::visit([&](const auto& held) { return json_of(held, defaults); }, value);
  } else {
    return json_of_range(value, defaults);
  }
}

}  // namespace normjit::detail

#endif  // NORMJIT_DETAIL_JSON_WRITER_HPP
