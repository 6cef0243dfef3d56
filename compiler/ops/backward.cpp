#include "compiler/ops/backward.h"

#include <map>

#include "compiler/ops/activations.h"
#include "compiler/ops/forward.h"
#include "compiler/ops/rope.h"

namespace nj::ops {
namespace {

using ir::Value;

class Backward {
 public:
  Backward(const Chain& chain, const std::vector<std::string>& wanted, ir::Builder& b)
      : chain_(chain), wanted_(wanted), b_(b), forward_(chain, b) {}

  // Goes back through the steps with g, the gradient of v, for as long as any is left to find.
  void build() {
    const size_t last = chain_.steps.size() - 1;
    Value g = incoming(std::get<step::Store>(chain_.steps[last]));
    for (size_t position = last; position-- > 0;) {
      const Step& step = chain_.steps[position];
      if (const std::string* name = input_of(step); name != nullptr && is_wanted(*name)) {
        const auto* mul = std::get_if<step::Mul>(&step);
        collect(*name, mul != nullptr ? of_input(*mul, b_.mul(g, forward_.before(position)))
                                      : of_input(std::get<step::Add>(step), g));
      }
      if (!wants_any_before(position)) {
        break;
      }
      g = std::visit([&](const auto& kind) { return this->through(kind, position, g); }, step);
    }
    if (is_wanted(chain_.from)) {
      collect(chain_.from, g);
    }
    for (const std::string& name : wanted_) {
      store_gradient(name);
    }
  }

 private:
  // Each gives the gradient of v before its step, from that after it.

  // rstd * (g - mean(g) - n * mean(g * n)). Only LayerNorm has the term mean(g), and the L2 norm
  // has a sum in place of the other mean. Columns that have no part in the statistics lack both
  // terms.
  Value through(const step::Norm& norm, size_t position, Value g) {
    const int64_t columns = chain_.columns_of(norm);
    const Value n = forward_.after(position);
    Value projection = b_.sum_of_products(g, n);
    if (norm.norm != Norm::l2) {
      projection = b_.average(projection, columns);
    }
    const Value rstd = forward_.rstd(norm, position);
    const bool is_layer = norm.norm == Norm::layer;
    if (columns < chain_.hidden) {
      Value terms = b_.mul(n, projection);
      terms = is_layer ? b_.add_fused(terms, b_.average(b_.sum(g), columns)) : terms;
      return b_.mul(b_.sub(g, b_.keep_first(terms, columns)), rstd);
    }
    const Value centered = is_layer ? b_.sub(g, b_.average(b_.sum(g), columns)) : g;
    return b_.mul(b_.mul_add(n, b_.negate(projection), centered), rstd);
  }

  static Value through(const step::Add& /*add*/, size_t /*position*/, Value g) { return g; }

  Value through(const step::Mul& mul, size_t /*position*/, Value g) {
    return b_.mul(g, forward_.term(mul).value);
  }

  Value through(const step::Act& act, size_t position, Value g) {
    return b_.mul(g, activate(b_, act.act, forward_.before(position)).slope);
  }

  static Value through(const step::Round& /*round*/, size_t /*position*/, Value g) { return g; }

  Value through(const step::Rope& rope, size_t /*position*/, Value g) {
    return rotate_back(chain_, b_, rope, g);
  }

  Value through(const step::Store& store, size_t /*position*/, Value g) {
    return b_.add_fused(g, incoming(store));
  }

  [[noreturn]] static Value through(const step::Quant& /*quant*/, size_t /*position*/,
                                    Value /*g*/) {
    fail(NORMJIT_INTERNAL_ERROR, "quant has no gradient");
  }

  // The gradient of a step's input, from that of its term.
  template <step::Operation kOperation>
  Value of_input(const step::Combine<kOperation>& combine, Value g) {
    if (!combine.through) {
      return g;
    }
    return b_.mul(g, activate(b_, *combine.through, forward_.term(combine).argument).slope);
  }

  Value incoming(const step::Store& store) {
    return b_.load(chain_.index_of(gradient_name(store.name)));
  }

  bool is_wanted(std::string_view name) const { return std::ranges::count(wanted_, name) > 0; }

  bool wants_any_before(size_t position) const {
    return is_wanted(chain_.from) ||
           std::ranges::any_of(std::span(chain_.steps).first(position), [&](const Step& step) {
             const std::string* name = input_of(step);
             return name != nullptr && is_wanted(*name);
           });
  }

  // An input that several steps use has the sum of their gradients.
  void collect(const std::string& name, Value gradient) {
    const auto [entry, is_first] = gradients_.emplace(name, gradient);
    if (!is_first) {
      entry->second = b_.add_fused(gradient, entry->second);
    }
  }

  void store_gradient(const std::string& name) {
    const size_t operand = chain_.index_of(gradient_name(name));
    const OperandSpec& spec = chain_.operands[operand];
    const Value gradient = gradients_.at(name);
    if (spec.is_column_sum()) {
      b_.column_sum(operand, gradient);
    } else {
      b_.store(operand, spec.layout == Layout::row ? b_.sum(gradient) : gradient);
    }
  }

  const Chain& chain_;
  const std::vector<std::string>& wanted_;
  ir::Builder& b_;
  Forward forward_;
  std::map<std::string, Value> gradients_;  // For each element, before any sum.
};

}  // namespace

void build_backward(const Chain& chain, const std::vector<std::string>& wanted, ir::Builder& b) {
  Backward(chain, wanted, b).build();
}

}  // namespace nj::ops
