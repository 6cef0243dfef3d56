// The values that a family sees in one config, and the expressions over them (docs/models.md).
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/core/json.h"
#include "runtime/model/families.h"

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

  bool holds(const Json& condition);

 private:
  using Words = std::span<const std::string>;

  Value evaluate(const Json& expression, int depth);
  Value evaluate_words(Words words, int depth);
  Value evaluate_word(const std::string& word, int depth);
  Value look_up(const std::string& key, int depth);
  Value given_or_default(const std::string& key, int depth);

  const Json* config_;
  const Family* family_;
  std::string path_;
  Budget* budget_;
  // Each key is worked out once. It has no value while that goes on.
  std::map<std::string, std::optional<Value>> known_;
};

}  // namespace nj::model
