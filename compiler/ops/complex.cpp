#include "compiler/ops/complex.h"

namespace nj::ops {
namespace {

using ir::Builder;
using ir::Value;

struct Complex {
  Value re;
  Value im;
};

Complex load_complex(Builder& b, size_t operand) {
  return {.re = b.load(operand, 0), .im = b.load(operand, 1)};
}

Complex multiply(Builder& b, Complex u, Complex v) {
  return {.re = b.mul_add(u.re, v.re, b.negate(b.mul(u.im, v.im))),
          .im = b.mul_add(u.re, v.im, b.mul(u.im, v.re))};
}

// |z|, scaled so that its squares neither overflow nor vanish.
Value magnitude(Builder& b, Complex z) {
  const Complex size{.re = b.abs(z.re), .im = b.abs(z.im)};
  const Value scale = b.max(size.re, size.im);
  const Complex unit{.re = b.div(size.re, scale), .im = b.div(size.im, scale)};
  return b.mul(scale, b.sqrt(b.mul_add(unit.re, unit.re, b.mul(unit.im, unit.im))));
}

// 1 / sqrt(z) = conj(sqrt(z)) / |z|. The root's larger part comes first, which avoids cancellation.
Complex reciprocal_root(Builder& b, Complex z) {
  const Value size = magnitude(b, z);
  const Value half = b.constant(0.5);
  const Value larger = b.sqrt(b.mul(b.add(size, b.abs(z.re)), half));
  const Value smaller = b.div(b.mul(b.abs(z.im), half), larger);
  const Value re = b.if_negative(z.re, smaller, larger);
  const Value im = b.if_negative(z.re, larger, smaller);
  return {.re = b.div(re, size), .im = b.div(b.if_negative(z.im, im, b.negate(im)), size)};
}

// Like PyTorch, it takes the mean of the complex squares, not of the squared magnitudes.
Complex rms_norm(Builder& b, Complex v, Value eps) {
  const int64_t width = b.program().width;
  const Value difference = b.sub(v.re, v.im);
  const Value real_mean = b.average(b.sum_of_products(difference, b.add(v.re, v.im)), width);
  const Value half_imaginary = b.average(b.sum_of_products(v.re, v.im), width);
  const Complex mean_square{.re = b.add(real_mean, eps),
                            .im = b.add(half_imaginary, half_imaginary)};
  return multiply(b, v, reciprocal_root(b, mean_square));
}

Complex multiply_by_operand(Builder& b, Complex v, size_t operand) {
  if (is_complex(b.program().operands[operand].dtype)) {
    return multiply(b, v, load_complex(b, operand));
  }
  const Value factor = b.load(operand);
  return {.re = b.mul(v.re, factor), .im = b.mul(v.im, factor)};
}

}  // namespace

void build_complex(const Chain& chain, Builder& b) {
  Complex v = load_complex(b, chain.index_of("x"));
  for (size_t position = 0; position < chain.steps.size(); ++position) {
    const Step& step = chain.steps[position];
    if (const auto* store = std::get_if<step::Store>(&step)) {
      b.store_complex(chain.index_of(store->name), v.re, v.im);
    } else if (const std::string* name = input_of(step)) {
      v = multiply_by_operand(b, v, chain.index_of(*name));
    } else {
      v = rms_norm(b, v, b.epsilon(chain.eps_index(position)));
    }
  }
}

}  // namespace nj::ops
