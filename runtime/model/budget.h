// Bounds the work of describing one model, which a small families file could otherwise multiply
// without end. docs/models.md states the limits.
#pragma once

#include <cstddef>
#include <string_view>

#include "runtime/core/json.h"

namespace nj::model {

// Each function rejects the input once its limit is passed.
class Budget {
 public:
  // Counts one use of a piece of a family: an entry, an expression, an op or a name.
  void use(const Json& piece);
  void use(size_t bytes);

  // Counts a search of `holder`'s members for `key`.
  void search(const Json& holder, std::string_view key);

  // Counts a comparison with `value`.
  void compare(const Json& value);

  // Counts other searching, in steps that take about as long as comparing a byte.
  void take_steps(size_t steps);

 private:
  size_t used_bytes_ = 0;
  size_t steps_ = 0;
};

}  // namespace nj::model
