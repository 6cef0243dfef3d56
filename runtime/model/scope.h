// The values that a family sees in one config, and the expressions over them (docs/families.md).
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/core/json.h"
#include "runtime/model/families.h"
#include "runtime/model/sizes.h"

namespace nj::model {

struct Value {
  Json json;
  std::string name;  // For messages: the config's key, or the expression that computed the value.
};

class Scope {
 public:
  // `path` is where `config` lies in the file: empty, or such as "text_config.".
  Scope(const Json& config, const Family& family, std::string path, Budget& budget);

  // A string is an expression; any other value stands for itself.
  Value evaluate(const Json& expression) { return evaluate(expression, 0); }

  // The same for a width or an eps. The keys that it reads are added to `sizes`.
  Value evaluate_size(const Json& expression, Sizes& sizes);

  bool holds(const Json& condition);

 private:
  using Words = std::span<const std::string>;

  Value evaluate(const Json& expression, int depth);
  Value evaluate_words(Words words, int depth);
  Value evaluate_word(const std::string& word, int depth);
  Value look_up(const std::string& key, int depth);
  Value given_or_default(const std::string& key, int depth);
  std::optional<Json> given(const std::string& key);
  std::optional<Value> default_of(const std::string& key, int depth);
  std::optional<Value> inside_default(const std::string& key, int depth);

  const Json* config_;
  const Family* family_;
  std::string path_;
  Budget* budget_;
  Sizes* sizes_ = nullptr;  // Set while a size is evaluated.
  // Each key is worked out once. It has no value while that goes on.
  std::map<std::string, std::optional<Value>> known_;
};

}  // namespace nj::model
