#include "runtime/model/scope.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj::model {
namespace {

using Words = std::span<const std::string>;

constexpr size_t kMaxWords = 64;
constexpr int kMaxDefaultDepth = 8;

// Unlike Json::find, this tells a null member from an absent one.
const Json* member(const Json& object, std::string_view key) {
  for (const auto& [name, value] : object.as_object(key)) {
    if (name == key) {
      return &value;
    }
  }
  return nullptr;
}

const Json* follow(const Json& from, Words steps, const std::string& name);

// The step N: the one value that an object's members agree on.
const Json* follow_all(const Json& object, Words steps, const std::string& name) {
  const Json* agreed = nullptr;
  for (const auto& [key, child] : object.as_object(name)) {
    const Json* found = follow(child, steps, name);
    if (found != nullptr && agreed != nullptr && *found != *agreed) {
      reject("{} has several values, where this family allows one", name);
    }
    agreed = found == nullptr ? agreed : found;
  }
  return agreed;
}

// The value at the end of a dotted path, or a null pointer.
const Json* follow(const Json& from, Words steps, const std::string& name) {
  if (steps.empty() || from.is_null()) {
    return steps.empty() ? &from : nullptr;
  }
  const std::string holder = "the parent of " + name;
  const Json* child = nullptr;
  if (size_t index = 0; parse_number(steps.front(), index)) {
    const Json::Array& items = from.as_array(holder);
    child = index < items.size() ? &items[index] : nullptr;
  } else if (steps.front() == "N") {
    return follow_all(from, steps.subspan(1), name);
  } else {
    from.as_object(holder);
    child = member(from, steps.front());
  }
  return child == nullptr ? nullptr : follow(*child, steps.subspan(1), name);
}

// As in Python, except that an empty object counts: it is a nested config that is all defaults.
// A string is refused, since "false" would count as true.
bool is_true(const Value& value) {
  const Json& json = value.json;
  if (json.is_null() || json.is_object()) {
    return json.is_object();
  }
  if (json.is_array()) {
    return !json.as_array(value.name).empty();
  }
  return json.is_number() ? json.as_number(value.name) != 0 : json.as_bool(value.name);
}

// The position of the last of `operators`, or the number of words.
size_t find_operator(Words words, std::initializer_list<std::string_view> operators) {
  for (size_t position = words.size(); position-- > 0;) {
    if (std::ranges::find(operators, words[position]) != operators.end()) {
      return position;
    }
  }
  return words.size();
}

// The operator that binds least tightly, by Python's precedence.
size_t find_outermost(Words words) {
  size_t position = find_operator(words, {"or"});
  if (position == words.size()) {
    position = find_operator(words, {"and"});
  }
  if (position == words.size() && words.front() == "not") {
    position = 0;
  }
  if (position == words.size()) {
    position = find_operator(words, {"==", "in"});
  }
  return position == words.size() ? find_operator(words, {"*", "//"}) : position;
}

Json combine(const Value& left, std::string_view symbol, const Value& right) {
  if (symbol == "==") {
    return left.json == right.json;
  }
  if (symbol == "in") {
    const Json::Array& items = right.json.as_array(right.name);
    return std::ranges::find(items, left.json) != items.end();
  }
  const double first = left.json.as_number(left.name);
  const double second = right.json.as_number(right.name);
  if (symbol == "*") {
    return first * second;
  }
  if (second == 0) {
    reject("{} must not be zero", right.name);
  }
  return std::floor(first / second);
}

}  // namespace

Scope::Scope(const Json& config, const Family& family, std::string path)
    : config_(&config), family_(&family), path_(std::move(path)) {}

bool Scope::holds(const Json& condition) const {
  return is_true(evaluate(condition));
}

Value Scope::evaluate(const Json& expression, int depth) const {
  if (!expression.is_string()) {
    return {.json = expression, .name = "a value of the family " + quote(family_->name)};
  }
  const std::vector<std::string> words = split(expression.as_string(""), ' ');
  if (words.size() > kMaxWords) {
    reject("an expression of the family {} has more than {} words", quote(family_->name),
           kMaxWords);
  }
  return evaluate_words(words, depth);
}

Value Scope::evaluate_words(Words words, int depth) const {
  if (words.empty()) {
    reject("an expression of the family {} lacks an operand", quote(family_->name));
  }
  const size_t position = find_outermost(words);
  if (position == words.size()) {
    if (words.size() > 1) {
      reject(
          "the family {} has the expression {}; the operators are or, and, not, ==, in, * and //",
          quote(family_->name), quote(join(words, " ")));
    }
    return evaluate_word(words.front(), depth);
  }
  const std::string& symbol = words[position];
  const auto right = [&] { return evaluate_words(words.subspan(position + 1), depth); };
  if (symbol == "not") {
    return {.json = !is_true(right()), .name = join(words, " ")};
  }
  const Value left = evaluate_words(words.first(position), depth);
  if (symbol == "or" || symbol == "and") {
    return is_true(left) == (symbol == "or") ? left : right();
  }
  return {.json = combine(left, symbol, right()), .name = join(words, " ")};
}

Value Scope::evaluate_word(const std::string& word, int depth) const {
  if (double number = 0; parse_number(word, number)) {
    return {.json = number, .name = word};
  }
  if (word.size() >= 2 && word.starts_with('\'') && word.ends_with('\'')) {
    return {.json = word.substr(1, word.size() - 2), .name = word};
  }
  if (word == "self") {
    return {.json = *config_, .name = path_.substr(0, path_.size() - 1)};
  }
  return look_up(word, depth);
}

Value Scope::look_up(const std::string& key, int depth) const {
  const std::string name = path_ + key;
  const Json* given = follow(*config_, split(key, '.'), name);
  const bool nullable = std::ranges::find(family_->nullable, key) != family_->nullable.end();
  if (given != nullptr && (nullable || !given->is_null())) {
    return {.json = *given, .name = name};
  }
  const Json* fallback = member(family_->defaults, key);
  if (fallback == nullptr) {
    reject("the key {} is missing, and the family {} has no default for it", quote(name),
           quote(family_->name));
  }
  if (depth == kMaxDefaultDepth) {
    reject("the defaults of the family {} refer to each other in a circle, through {}",
           quote(family_->name), quote(key));
  }
  return fallback->is_string() ? evaluate(*fallback, depth + 1)
                               : Value{.json = *fallback, .name = name};
}

}  // namespace nj::model
