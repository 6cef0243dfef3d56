#include "compiler/ops/activations.h"

#include <cmath>
#include <numbers>

#include "runtime/core/error.h"

namespace nj::ops {
namespace {

using ir::Builder;
using ir::Value;

// a * sigmoid(u).
Value times_sigmoid(Builder& b, Value a, Value u) {
  return b.quick_div(a, b.add(b.constant(1), b.exp(b.negate(u))));
}

// sigmoid(u) * (1 - sigmoid(u)), in a form that neither cancels nor overflows.
Value sigmoid_slope(Builder& b, Value u) {
  const Value tail = b.exp(b.negate(b.abs(u)));
  const Value root = b.add(b.constant(1), tail);
  return b.quick_div(tail, b.mul(root, root));
}

// Far out, a slope is 0 or 1, but its formula would multiply an overflow by a zero.
Value within_reach(Builder& b, Value a) {
  const Value lowest = b.constant(-1000);
  return b.negate(b.max(b.negate(b.max(a, lowest)), lowest));
}

// a * sigmoid(u(a)), where u(a) = a * (linear + cubic * a^2).
Activated swish(Builder& b, Value a, double linear, double cubic) {
  const auto polynomial = [&](Value at, double factor) {
    if (cubic == 0) {
      return linear == 1 ? at : b.mul(at, b.constant(linear));
    }
    return b.mul(at, b.mul_add(b.mul(at, at), b.constant(factor * cubic), b.constant(linear)));
  };
  const Value u = polynomial(a, 1);
  const Value value = times_sigmoid(b, a, u);
  // The slope is sigmoid(u) + a * u'(a) * sigmoid'(u).
  const Value sigmoid = times_sigmoid(b, b.constant(1), u);
  const Value a_du = polynomial(within_reach(b, a), 3);
  return {.value = value, .slope = b.mul_add(a_du, sigmoid_slope(b, u), sigmoid)};
}

}  // namespace

Activated activate(Builder& b, Activation activation, Value a) {
  switch (activation) {
    case Activation::silu:
      return swish(b, a, 1, 0);
    case Activation::sigmoid:
      return {.value = times_sigmoid(b, b.constant(1), a), .slope = sigmoid_slope(b, a)};
    case Activation::gelu_tanh: {
      // (1 + tanh(z)) / 2 is sigmoid(2z).
      const double linear = 2 * std::sqrt(2 / std::numbers::pi);
      return swish(b, a, linear, 0.044715 * linear);
    }
  }
  fail(NORMJIT_INTERNAL_ERROR, "there is no such activation");
}

}  // namespace nj::ops
