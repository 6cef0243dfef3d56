// Lists what only the option `fusions` asks for, for one family of a model.
#pragma once

#include <string>

#include "runtime/model/family_ops.h"
#include "runtime/model/quantization.h"

namespace nj::model {

// A family, with its config and its place in the model.
struct Tower {
  const Family* family = nullptr;
  FamilyOps* ops = nullptr;
  Scope* scope = nullptr;
  std::string prefix;
};

void list_fusions(const Tower& tower, const Quantization& quantization, Budget& budget,
                  Listing& listing);

}  // namespace nj::model
