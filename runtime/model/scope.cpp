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
constexpr int kMaxDepth = 512;  // Of operators and defaults together; it bounds the stack.

// Follows a dotted path through a config.
class PathFollower {
 public:
  PathFollower(const std::string& name, Budget& budget)
      : name_(name), parent_name_("the parent of " + name), budget_(&budget) {}

  // The value at the end of the steps, if there is one.
  std::optional<Json> follow(const Json& from, Words steps) {
    if (steps.empty() || from.is_null()) {
      return steps.empty() ? std::optional(from) : std::nullopt;
    }
    budget_->search(from, steps.front());
    if (steps.front() == "N") {
      return follow_all(from, steps.subspan(1));
    }
    if (steps.size() == 1 && steps.front() == "length" && from.is_array()) {
      return from.as_array(name_).size();
    }
    const Json* child = child_of(from, steps.front());
    return child == nullptr ? std::nullopt : follow(*child, steps.subspan(1));
  }

 private:
  // Unlike Json::find, this tells a null member from an absent one.
  const Json* child_of(const Json& parent, const std::string& step) const {
    if (size_t index = 0; parse_number(step, index)) {
      const Json::Array& items = parent.as_array(parent_name_);
      return index < items.size() ? &items[index] : nullptr;
    }
    const Json::Object& members = parent.as_object(parent_name_);
    const auto found = std::ranges::find(members, step, &Json::Object::value_type::first);
    return found == members.end() ? nullptr : &found->second;
  }

  // The step N: the one value that an object's members agree on.
  std::optional<Json> follow_all(const Json& object, Words steps) {
    std::optional<Json> agreed;
    for (const auto& [key, child] : object.as_object(name_)) {
      const std::optional<Json> found = follow(child, steps);
      if (!found) {
        continue;
      }
      budget_->compare(*found);
      if (agreed && *found != *agreed) {
        reject("{} has several values, where this family allows one", name_);
      }
      agreed = found;
    }
    return agreed;
  }

  std::string name_;
  std::string parent_name_;
  Budget* budget_;
};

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
    position = find_operator(words, {"==", ">", "in"});
  }
  if (position == words.size()) {
    position = find_operator(words, {"+", "-"});
  }
  return position == words.size() ? find_operator(words, {"*", "//"}) : position;
}

Json combine(const Value& left, std::string_view symbol, const Value& right) {
  if (symbol == "==") {
    return left.json == right.json;
  }
  // A key that is not set holds nothing, and exceeds nothing.
  if ((symbol == "in" && right.json.is_null()) || (symbol == ">" && left.json.is_null())) {
    return false;
  }
  if (symbol == "in") {
    const Json::Array& items = right.json.as_array(right.name);
    return std::ranges::find(items, left.json) != items.end();
  }
  const double first = left.json.as_number(left.name);
  const double second = right.json.as_number(right.name);
  if (symbol == ">") {
    return first > second;
  }
  if (symbol == "+" || symbol == "-") {
    return symbol == "+" ? first + second : first - second;
  }
  if (symbol == "*") {
    return first * second;
  }
  if (second == 0) {
    reject("{} must not be zero", right.name);
  }
  return std::floor(first / second);
}

}  // namespace

Scope::Scope(const Json& config, const Family& family, std::string path, Budget& budget)
    : config_(&config), family_(&family), path_(std::move(path)), budget_(&budget) {}

Value Scope::evaluate_size(const Json& expression, Sizes& sizes) {
  sizes_ = &sizes;
  const Value value = evaluate(expression);
  sizes_ = nullptr;
  return value;
}

bool Scope::holds(const Json& condition) {
  return is_true(evaluate(condition));
}

Value Scope::evaluate(const Json& expression, int depth) {
  budget_->use(expression);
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

Value Scope::evaluate_words(Words words, int depth) {
  if (words.empty()) {
    reject("an expression of the family {} lacks an operand", quote(family_->name));
  }
  if (depth == kMaxDepth) {
    reject("the defaults and operators of the family {} are nested more than {} deep",
           quote(family_->name), kMaxDepth);
  }
  const size_t position = find_outermost(words);
  if (position == words.size()) {
    if (words.size() > 1) {
      reject(
          "the family {} has the expression {}; the operators are or, and, not, ==, >, in, +, -, * "
          "and //",
          quote(family_->name), quote(join(words, " ")));
    }
    return evaluate_word(words.front(), depth);
  }
  const std::string& symbol = words[position];
  const auto right = [&] { return evaluate_words(words.subspan(position + 1), depth + 1); };
  if (symbol == "not") {
    return {.json = !is_true(right()), .name = join(words, " ")};
  }
  const Value left = evaluate_words(words.first(position), depth + 1);
  if (symbol == "or" || symbol == "and") {
    return is_true(left) == (symbol == "or") ? left : right();
  }
  const Value other = right();
  budget_->compare(other.json);
  return {.json = combine(left, symbol, other), .name = join(words, " ")};
}

Value Scope::evaluate_word(const std::string& word, int depth) {
  if (double number = 0; parse_number(word, number)) {
    return {.json = number, .name = word};
  }
  if (word.size() >= 2 && word.starts_with('\'') && word.ends_with('\'')) {
    return {.json = word.substr(1, word.size() - 2), .name = word};
  }
  if (word == "true" || word == "false") {
    return {.json = word == "true", .name = word};
  }
  budget_->use(path_.size());
  if (word == "self") {
    return {.json = *config_, .name = path_.substr(0, path_.size() - 1)};
  }
  return look_up(word, depth);
}

Value Scope::look_up(const std::string& key, int depth) {
  const auto [entry, is_new] = known_.try_emplace(key);
  std::optional<Value>& value = entry->second;
  if (is_new) {
    value = given_or_default(key, depth);
  }
  if (!value) {
    reject("the defaults of the family {} refer to each other in a circle, through {}",
           quote(family_->name), quote(key));
  }
  budget_->use(value->name.size());
  if (sizes_ != nullptr && value->json.is_number()) {
    // A default that is worked out from other keys has their name, or that of its expression.
    const bool is_own = value->name == path_ + key;
    if (is_own || !family_->defaults.contains(key)) {
      sizes_->add(value->name, value->json.as_number(value->name));
    }
  }
  return *value;
}

Value Scope::given_or_default(const std::string& key, int depth) {
  if (const std::optional<Json> json = given(key)) {
    return {.json = *json, .name = path_ + key};
  }
  std::optional<Value> value = inside_default(key, depth);
  if (!value) {
    value = default_of(key, depth);
  }
  if (!value) {
    reject("the key {} is missing, and the family {} has no default for it", quote(path_ + key),
           quote(family_->name));
  }
  return *value;
}

std::optional<Json> Scope::given(const std::string& key) {
  std::optional<Json> json = PathFollower(path_ + key, *budget_).follow(*config_, split(key, '.'));
  return json && json->is_null() && !family_->nullable.contains(key) ? std::nullopt : json;
}

std::optional<Value> Scope::default_of(const std::string& key, int depth) {
  const auto found = family_->defaults.find(key);
  if (found == family_->defaults.end()) {
    return std::nullopt;
  }
  const Json& fallback = found->second;
  return fallback.is_string() ? evaluate(fallback, depth + 1)
                              : Value{.json = fallback, .name = path_ + key};
}

// Where the config lacks a whole object or list, its members are those of its default.
std::optional<Value> Scope::inside_default(const std::string& key, int depth) {
  for (size_t dot = key.find('.'); dot != std::string::npos; dot = key.find('.', dot + 1)) {
    budget_->use(key.size());
    const std::string outer = key.substr(0, dot);
    if (!family_->defaults.contains(outer) || given(outer)) {
      continue;
    }
    const Value holder = look_up(outer, depth + 1);
    const std::string rest = key.substr(dot + 1);
    const std::string name = holder.name.empty() ? rest : holder.name + "." + rest;
    const std::optional<Json> json =
        PathFollower(name, *budget_).follow(holder.json, split(rest, '.'));
    if (json && !json->is_null()) {
      return Value{.json = *json, .name = name};
    }
  }
  return std::nullopt;
}

}  // namespace nj::model
