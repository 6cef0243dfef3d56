// The CUDA functions that convert a particular number of elements, or that embed PTX.
//
// Each is written out when a kernel first needs it, without loops. Generic versions took NVRTC's
// optimizer three times as long.
#pragma once

#include <set>
#include <string>

#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

class CppAccessors {
 public:
  // From packed elements to reals, and back. Each returns the name of a function.
  std::string widen(DType dtype, int64_t count);
  std::string narrow(DType dtype, int64_t count);
  std::string singles(int64_t count);

  // Defines the function `ptx.name`.
  void embed(const Ptx& ptx, const std::vector<Term>& inputs, const Term& result);

  // The name of the type of `count` reals.
  std::string reals(int64_t count);

  const std::string& definitions() const { return definitions_; }

 private:
  std::string packed(DType dtype, int64_t count);
  std::string type_of(const Term& term);
  void define(const std::string& definition);

  std::set<std::string> defined_;
  std::string definitions_;
};

}  // namespace nj::cuda
