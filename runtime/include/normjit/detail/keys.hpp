// Ties the fields of a description's structs to their JSON keys. Reading, writing and the command's
// flags all follow from these tables. Not part of the public API.
#ifndef NORMJIT_DETAIL_KEYS_HPP
#define NORMJIT_DETAIL_KEYS_HPP

#include <array>
#include <cstddef>
#include <string_view>
#include <tuple>

namespace normjit::detail {

// The names of an enum's values, in order.
template <typename Enum>
inline constexpr auto kNames = nullptr;

template <typename... Strings>
constexpr auto names(Strings... strings) {
  return std::array<std::string_view, sizeof...(Strings)>{strings...};
}

template <typename Struct, typename Value>
struct Key {
  std::string_view name;
  Value Struct::* field;
  std::string_view help;  // For the command's flag.
  bool is_required;       // Any other key may be left out, for the field's default.
};

template <typename Struct, typename Value>
constexpr Key<Struct, Value> key(std::string_view name, Value Struct::* field,
                                 std::string_view help = "") {
  return {name, field, help, false};
}

template <typename Struct, typename Value>
constexpr Key<Struct, Value> required(std::string_view name, Value Struct::* field,
                                      std::string_view help = "") {
  return {name, field, help, true};
}

// A struct's keys, in the order of its canonical form. That form is hashed into the names of stored
// kernels, so no key is ever renamed or moved.
template <typename Struct>
inline constexpr auto kKeys = nullptr;

template <typename... Keys>
constexpr auto keys(Keys... all) {
  return std::tuple(all...);
}

// Whether another key has taken the place of a required one, which must then be left out.
template <typename Struct>
bool is_replaced(const Struct& /*value*/, std::string_view /*key*/) {
  return false;
}

template <typename Struct>
concept HasKeys = requires { std::get<0>(kKeys<Struct>); };

template <HasKeys Struct, typename Visitor>
void for_each_key(Visitor visit) {
  std::apply([&](const auto&... each) { (visit(each), ...); }, kKeys<Struct>);
}

}  // namespace normjit::detail

#endif  // NORMJIT_DETAIL_KEYS_HPP
