#include "runtime/model/sandwich.h"

#include "runtime/core/error.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "runtime/model/paths.h"
#include "runtime/model/quantization.h"

namespace nj::model {
namespace {

void check_can_join(const Op& post, const Op& fused) {
  for (const Op* op : {&post, &fused}) {
    if (!is_short_form(*op) || op->backward.any() || op->stats != Stats::none) {
      reject("the norms of a sandwich cannot have steps, backward or stats");
    }
  }
  if (post.residual || post.quant) {
    reject("the first norm of a sandwich cannot have residual or quant");
  }
  if (post.hidden != fused.hidden) {
    reject("the norms of a sandwich must have one width, not {} and {}", post.hidden, fused.hidden);
  }
}

// The branch's norm rounds its result where it would have stored it.
void append_post(const Op& post, Op& chain) {
  chain.dtypes["x"] = dtype_of(post, "x");
  for (Step step : steps_of(post)) {
    if (const std::string* input = input_of(step)) {
      const std::string name = kPostPrefix + *input;
      chain.dtypes[name] = dtype_of(post, *input);
      auto* add = std::get_if<step::Add>(&step);
      (add != nullptr ? add->operand : std::get<step::Mul>(step).operand) = name;
    } else if (std::holds_alternative<step::Store>(step)) {
      step = step::Round{dtype_of(post, "y")};
    }
    chain.steps.push_back(std::move(step));
  }
}

void append_fused(const SandwichOps& ops, Op& chain) {
  for (const Step& step : steps_of(ops.fused)) {
    const bool stores_sum = step == Step(step::Store{"sum"});
    if (stores_sum && ops.scales_sum) {
      chain.steps.emplace_back(step::Mul{.operand = kSumScale, .per = Per::row});
      if (ops.fused.sum_rounding != SumRounding::exact) {
        chain.steps.emplace_back(step::Round{dtype_of(ops.fused, "sum")});
      }
    }
    chain.steps.push_back(step);
    if (stores_sum && ops.ends_at_sum) {
      break;
    }
  }
  // The short form's defaults differ from a chain's: there, sum has the type of residual.
  const Op typed = in_steps(ops.fused);
  for (const OperandSpec& spec : operands_of(chain)) {
    if (const auto found = typed.dtypes.find(spec.name); found != typed.dtypes.end()) {
      chain.dtypes.insert(*found);  // x keeps the type that it has.
    }
  }
}

Op chain_of(const SandwichOps& ops) {
  check_can_join(ops.post, ops.fused);
  Op chain{.hidden = ops.post.hidden, .dtype = ops.post.dtype};
  append_post(ops.post, chain);
  append_fused(ops, chain);
  validate(chain);
  return chain;
}

}  // namespace

void list_sandwich(const SandwichOps& ops, const std::string& site, const std::vector<Json>& quants,
                   Listing& listing) {
  listing.add_fusion(chain_of(ops), site);
  for (const Json& quant : quants) {
    if (const std::optional<Op> fused = with_quant(ops.fused, quant, listing)) {
      SandwichOps quantized = ops;
      quantized.fused = *fused;
      listing.add_fusion(chain_of(quantized), site);
    }
  }
}

std::string site_of_chain(const SandwichOps& ops, const Sandwich& sandwich,
                          const std::function<std::string(const std::string&)>& path_of) {
  std::string site = with_operands(path_of(sandwich.post), ops.post, kPostPrefix);
  if (sandwich.scale) {
    site += fmt::format(" -> {} ({})", path_of(*sandwich.scale), kSumScale);
  }
  if (sandwich.next) {
    site += " -> " + with_operands(path_of(*sandwich.next), ops.fused, "");
  }
  return site;
}

}  // namespace nj::model
