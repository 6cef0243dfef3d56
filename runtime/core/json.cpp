#include "runtime/core/json.h"

#include <algorithm>
#include <cmath>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj {

Json::Json(std::string value) : value_(std::make_shared<const std::string>(std::move(value))) {}
Json::Json(std::string_view value) : Json(std::string(value)) {}
Json::Json(const char* value) : Json(std::string(value)) {}
Json::Json(Array value) : value_(std::make_shared<const Array>(std::move(value))) {}
Json::Json(Object value) : value_(std::make_shared<const Object>(std::move(value))) {}

Json::Json(const Json&) = default;
Json::Json(Json&& other) noexcept : value_(std::exchange(other.value_, {})) {}
Json::~Json() = default;

// Through a copy, since `other` may be a part of this value.
Json& Json::operator=(const Json& other) {
  *this = Json(other);
  return *this;
}

Json& Json::operator=(Json&& other) noexcept {
  value_ = std::exchange(other.value_, {});
  return *this;
}

bool Json::operator==(const Json& other) const {
  if (is_string() && other.is_string()) {
    return as_string("") == other.as_string("");
  }
  if (is_array() && other.is_array()) {
    return as_array("") == other.as_array("");
  }
  if (is_object() && other.is_object()) {
    return as_object("") == other.as_object("");
  }
  return value_ == other.value_;
}

void Json::expect(bool holds, std::string_view what, std::string_view expected) const {
  if (holds) {
    return;
  }
  std::string found;
  if (is_string()) {
    found = "the string " + quote(as_string(what));
  } else if (is_array()) {
    found = "an array";
  } else {
    found = is_object() ? "an object" : dump();
  }
  reject("{} must be {}, not {}", what, expected, found);
}

bool Json::as_bool(std::string_view what) const {
  expect(is_bool(), what, "true or false");
  return std::get<bool>(value_);
}

double Json::as_number(std::string_view what) const {
  expect(is_number(), what, "a number");
  return std::get<double>(value_);
}

int64_t Json::as_integer(std::string_view what, int64_t lowest, int64_t highest) const {
  const double* number = std::get_if<double>(&value_);
  const bool whole =
      number != nullptr && std::trunc(*number) == *number && std::abs(*number) < 0x1p63;
  const int64_t value = whole ? static_cast<int64_t>(*number) : 0;
  if (!whole || value < lowest || value > highest) {
    expect(false, what, fmt::format("a whole number from {} to {}", lowest, highest));
  }
  return value;
}

const std::string& Json::as_string(std::string_view what) const {
  expect(is_string(), what, "a string");
  return *std::get<Shared<std::string>>(value_);
}

const Json::Array& Json::as_array(std::string_view what) const {
  expect(is_array(), what, "an array");
  return *std::get<Shared<Array>>(value_);
}

const Json::Object& Json::as_object(std::string_view what) const {
  expect(is_object(), what, "an object");
  return *std::get<Shared<Object>>(value_);
}

size_t Json::as_choice(std::string_view what, std::span<const std::string_view> choices) const {
  const auto found =
      is_string() ? std::ranges::find(choices, to_lower(as_string(what))) : choices.end();
  if (found == choices.end()) {
    expect(false, what, "one of " + join(choices));
  }
  return static_cast<size_t>(found - choices.begin());
}

void Json::check_keys(std::string_view what, std::span<const std::string_view> known) const {
  for (const auto& [key, value] : as_object(what)) {
    if (std::ranges::find(known, key) != known.end()) {
      continue;
    }
    if (const std::string_view meant = nearest(key, known); !meant.empty()) {
      reject("unknown key {} in {}; did you mean \"{}\"?", quote(key), what, meant);
    }
    reject("unknown key {} in {}; {}", quote(key), what,
           known.empty() ? "it takes no keys" : "its keys are " + join(known));
  }
}

const Json* Json::find(std::string_view key) const {
  if (!is_object()) {
    return nullptr;
  }
  for (const auto& [name, value] : as_object(key)) {
    if (name == key) {
      return value.is_null() ? nullptr : &value;
    }
  }
  return nullptr;
}

const Json& Json::at(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) {
    const bool is_given =
        is_object() && std::ranges::count(as_object(key), key, &Object::value_type::first) > 0;
    reject("the key \"{}\" is required{}", key, is_given ? ", and cannot be null" : "");
  }
  return *value;
}

void Json::set(std::string_view key, Json value) {
  expect(is_null() || is_object(), "the JSON that keys are added to", "an object");
  Object members = is_null() ? Object() : as_object(key);
  const auto found = std::ranges::find(members, key, &Object::value_type::first);
  if (found == members.end()) {
    members.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
  *this = std::move(members);
}

}  // namespace nj
