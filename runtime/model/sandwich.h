// A norm on a branch's output, the residual add and the norm that follows, as one chain of steps.
#pragma once

#include <functional>
#include <string>

#include "runtime/core/op.h"
#include "runtime/model/families.h"
#include "runtime/model/listing.h"

namespace nj::model {

// Goes before the name of each input of the branch's norm, except x.
inline constexpr const char* kPostPrefix = "post_";
// The input that multiplies the sum.
inline constexpr const char* kSumScale = "scale";

struct SandwichOps {
  Op post = {};   // The branch's norm.
  Op fused = {};  // The add and the next norm.
  bool scales_sum = false;
  bool ends_at_sum = false;  // No norm follows, so only the add of `fused` counts.
};

// Lists the chain that rounds as the two launches do, and then with each of `quants` at its end.
// Rejects ops that cannot be joined.
void list_sandwich(const SandwichOps& ops, const std::string& site, const std::vector<Json>& quants,
                   Listing& listing);

// The paths of the chain's modules, each with the operands that take its parameters.
std::string site_of_chain(const SandwichOps& ops, const Sandwich& sandwich,
                          const std::function<std::string(const std::string&)>& path_of);

}  // namespace nj::model
