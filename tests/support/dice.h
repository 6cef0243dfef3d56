// Seeded choices that are the same with every standard library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace nj::testing {

class Dice {
 public:
  explicit Dice(std::mt19937_64& engine) : engine_(engine) {}

  bool one_in(uint64_t count) { return engine_() % count == 0; }

  int64_t between(int64_t lowest, int64_t highest) {
    return lowest + static_cast<int64_t>(engine_() % static_cast<uint64_t>(highest - lowest + 1));
  }

  template <typename Value>
  Value among(std::initializer_list<Value> choices) {
    return choices.begin()[engine_() % choices.size()];
  }

 private:
  std::mt19937_64& engine_;
};

}  // namespace nj::testing
