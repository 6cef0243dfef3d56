#include "runtime/model/budget.h"

#include "runtime/core/error.h"

namespace nj::model {
namespace {

constexpr size_t kMaxUsedBytes = size_t{4} << 20;
constexpr size_t kMaxSteps = 100'000'000;
constexpr size_t kKeyBytesPerStep = 32;

// At most the length of the value's text.
size_t size_of(const Json& value) {
  size_t size = 1;
  if (value.is_string()) {
    size += value.as_string("").size();
  } else if (value.is_array()) {
    for (const Json& item : value.as_array("")) {
      size += 1 + size_of(item);
    }
  } else if (value.is_object()) {
    for (const auto& [key, member] : value.as_object("")) {
      size += 1 + key.size() + size_of(member);
    }
  }
  return size;
}

}  // namespace

void Budget::use(const Json& piece) {
  use(size_of(piece));
}

void Budget::use(size_t bytes) {
  used_bytes_ += bytes;
  if (used_bytes_ > kMaxUsedBytes) {
    reject(
        "the model's families pass the limit of {} MB when each part, norm and expression is "
        "counted as often as it is used",
        kMaxUsedBytes >> 20);
  }
}

void Budget::search(const Json& holder, std::string_view key) {
  const size_t members = holder.is_object() ? holder.as_object("").size() : 0;
  take_steps((1 + members) * (1 + key.size() / kKeyBytesPerStep));
}

void Budget::compare(const Json& value) {
  take_steps(size_of(value));
}

void Budget::take_steps(size_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSteps) {
    reject("searching the config and the families passes the limit of {} million steps",
           kMaxSteps / 1'000'000);
  }
}

}  // namespace nj::model
