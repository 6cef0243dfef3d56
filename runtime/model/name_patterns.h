// A list of modules, as a quantization_config gives it.
#pragma once

#include <regex.h>

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "runtime/model/budget.h"

namespace nj::model {

class NamePatterns {
 public:
  // A pattern is a path, a beginning or an end of one, a path with `*`, or "re:" and a regular
  // expression. Rejects an expression that takes more than POSIX's syntax.
  void add(const std::string& pattern);

  bool matches(const std::string& path, Budget& budget) const;

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> beginnings_;
  std::vector<std::string> globs_;
  std::vector<std::shared_ptr<regex_t>> expressions_;
};

}  // namespace nj::model
