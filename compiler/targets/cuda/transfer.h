// The PTX that moves elements between memory and 32-bit words. Both languages embed it: left to
// themselves, their optimizers make a conditional load a branch and wait for the data inside it.
#pragma once

#include <string>
#include <vector>

#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

// The words that hold `count` elements.
int64_t words_of(DType dtype, int64_t count);

// The operands of the instructions are the words, then the address, and then a conditional load's
// flag as an integer. `sigil` comes before an operand's number.
class Transfer {
 public:
  Transfer(const Term& pointer, Access access, char sigil);

  int64_t words() const { return words_; }

  std::vector<std::string> load(bool is_conditional) const;
  std::vector<std::string> store() const;

 private:
  // Pieces smaller than a word go through the registers t0, t1 and so on.
  bool is_narrow() const;
  std::string operand(int64_t number) const;
  std::string modifiers() const;
  std::string registers(int64_t piece) const;
  std::string address(int64_t piece) const;

  char sigil_;
  bool is_shared_;
  int64_t piece_bytes_;
  int64_t pieces_;
  int64_t words_;
  int default_word_;  // All ones is a NaN in every floating type.
};

}  // namespace nj::cuda
