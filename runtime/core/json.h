// A JSON value. Only json_text.cpp sees the JSON library, which keeps other files quick to build.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace nj {

// Copies share their strings, arrays and objects, so a copy of any value is cheap.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;  // In the order written.

  static constexpr size_t kMaxDepth = 64;

  // NOLINTBEGIN(google-explicit-constructor): values convert implicitly, to read like literals.
  Json() = default;
  Json(bool value) : value_(value) {}
  Json(double value) : value_(value) {}
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<double>(value)) {}
  Json(std::string value);
  Json(std::string_view value);
  Json(const char* value);
  Json(Array value);
  Json(Object value);
  // NOLINTEND(google-explicit-constructor)

  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  // Reads UTF-8 JSON, with or without a byte-order mark, and Python's bare NaN and Infinity.
  // Refuses nesting past kMaxDepth and a key given twice with different values. `what` names the
  // text in messages.
  static Json parse(std::string_view text, std::string_view what);

  std::string dump() const;
  // For people to read: it escapes all that printable() does.
  std::string dump_indented() const;

  bool is_null() const { return std::holds_alternative<std::monostate>(value_); }
  bool is_bool() const { return std::holds_alternative<bool>(value_); }
  bool is_number() const { return std::holds_alternative<double>(value_); }
  bool is_string() const { return std::holds_alternative<Shared<std::string>>(value_); }
  bool is_array() const { return std::holds_alternative<Shared<Array>>(value_); }
  bool is_object() const { return std::holds_alternative<Shared<Object>>(value_); }

  // Each rejects a value of another type, with a message that calls the value `what`.
  bool as_bool(std::string_view what) const;
  double as_number(std::string_view what) const;
  int64_t as_integer(std::string_view what, int64_t lowest, int64_t highest) const;  // 4096.0 too.
  const std::string& as_string(std::string_view what) const;
  const Array& as_array(std::string_view what) const;
  const Object& as_object(std::string_view what) const;

  // The position of this string among `choices`, ignoring case.
  size_t as_choice(std::string_view what, std::span<const std::string_view> choices) const;

  // Rejects anything but an object whose keys are all `known`, and suggests one that is near.
  void check_keys(std::string_view what, std::span<const std::string_view> known) const;

  // A member, or a null pointer if it is absent or null.
  const Json* find(std::string_view key) const;
  // A member that must be there.
  const Json& at(std::string_view key) const;
  // Adds or replaces a member. A null value becomes an object first. Pointers and references to
  // this object's members end here.
  void set(std::string_view key, Json value);

  bool operator==(const Json& other) const;

 private:
  template <typename Content>
  using Shared = std::shared_ptr<const Content>;

  void expect(bool holds, std::string_view what, std::string_view expected) const;

  std::variant<std::monostate, bool, double, Shared<std::string>, Shared<Array>, Shared<Object>>
      value_;
};

}  // namespace nj
