#include "compiler/ops/quantize.h"

#include <cmath>
#include <limits>

#include "runtime/core/quant.h"

namespace nj::ops {
namespace {

using ir::Value;

// Thresholds for Builder::power_of_two().
constexpr double kDownward = 2;
constexpr double kLastBit = std::numeric_limits<float>::epsilon();

// The least amax by which 127 can be divided in f32.
constexpr double kLeastDivisor = 0x1.fc0002p-122;

// The columns that each of Q8_K's sums covers.
constexpr int64_t kSumColumns = 16;

class Quantizer {
 public:
  Quantizer(const Chain& chain, ir::Builder& b, const step::Quant& step, Value v)
      : chain_(chain),
        b_(b),
        quant_(step.quant),
        names_(step.to),
        elements_(chain.index_of(step.to)),
        format_(format_of(element_dtype(quant_))),
        v_(quant_.smooth ? b.mul(v, load(names_.smooth)) : v) {}

  void store() {
    if (!quant_.format) {
      is_static(quant_) ? with_given_scale() : with_computed_scale();
      return;
    }
    switch (*quant_.format) {
      case QuantFormat::mxfp8:
      case QuantFormat::mxfp4:
        as_mx();
        break;
      case QuantFormat::nvfp4:
        as_nvfp4();
        break;
      case QuantFormat::q8_0:
      case QuantFormat::q8_1:
        as_q8(quant_.format == QuantFormat::q8_1);
        break;
      case QuantFormat::q8_k:
        as_q8_k();
        break;
    }
  }

 private:
  Value load(const std::string& name) { return b_.load(chain_.index_of(name)); }
  Value constant(double value) { return b_.constant(value); }
  Value power(int exponent) { return constant(std::ldexp(1.0, exponent)); }
  Value reciprocal(Value a) { return b_.div(constant(1), a); }

  Value amax() {
    const int64_t group = group_of(quant_);
    return group > 0 ? b_.group_max_abs(v_, group) : b_.max_abs(v_);
  }

  // Of a value well under 2^22, ties to even.
  Value nearest_integer(Value a) {
    return b_.sub(b_.add(a, constant(0x1.8p23)), constant(0x1.8p23));
  }

  // Zero where `a` is less than `least`.
  Value unless_under(Value a, double least, Value result) {
    return b_.if_negative(b_.sub(a, constant(least)), constant(0), result);
  }

  Value scaled_by(Value scale) {
    return quant_.scaling == Scaling::divide ? b_.div(v_, scale) : b_.mul(v_, reciprocal(scale));
  }

  void store_scale(Value scale) { b_.store(chain_.index_of(names_.scale), scale); }

  void store_elements(Value scaled, bool bounded, int64_t offset = 0) {
    b_.store_field(elements_, {.dtype = element_dtype(quant_), .offset = offset}, scaled, bounded);
  }

  void with_given_scale() {
    const Value scaled = scaled_by(load(names_.scale));
    store_elements(quant_.offset ? b_.add(scaled, load(names_.offset)) : scaled, false);
  }

  void with_computed_scale() {
    Value range = quant_.scale_ub ? b_.min(amax(), load(names_.cap)) : amax();
    range = quant_.amax_floor > 0 ? b_.max(range, constant(quant_.amax_floor)) : range;
    Value scale = b_.div(range, constant(format_.largest));
    scale = quant_.scale_floor > 0 ? b_.max(scale, constant(quant_.scale_floor)) : scale;
    const bool is_exact = scale_rule_of(quant_) == ScaleRule::exact;
    scale = is_exact ? b_.round(scale, chain_.operand(names_.scale).dtype)
                     : b_.power_of_two(scale, 1 + kLastBit);
    store_scale(scale);
    Value scaled = 0;
    if (quant_.scaling == Scaling::ratio) {
      scaled = b_.mul(v_, b_.div(constant(format_.largest), range));
    } else {
      // The reciprocal of a power of two is exact.
      scaled = is_exact ? scaled_by(scale) : b_.mul(v_, reciprocal(scale));
    }
    store_elements(scaled, !quant_.scale_ub);
  }

  // Each rule takes amax's exponent, one more from some significand on, less that of qmax.
  void as_mx() {
    const int top = std::ilogb(format_.largest);
    const ScaleRule rule = scale_rule_of(quant_);
    double threshold = kDownward;
    if (rule == ScaleRule::rceil) {
      threshold = std::ldexp(format_.largest, -top) + kLastBit;
    } else if (rule == ScaleRule::even) {
      threshold = 2 - std::ldexp(1.0, -format_.mantissa_bits - 1);
    }
    // Half of amax is normal wherever the scale is above its least, and rounds up without overflow.
    const Value half = b_.max(b_.mul(amax(), constant(0.5)), power(top - 128));
    const Value unlimited = b_.mul(b_.power_of_two(half, threshold), power(1 - top));
    const Value scale = b_.min(unlimited, power(rule == ScaleRule::rceil ? 127 : 128 - top));
    store_scale(scale);
    store_elements(b_.mul(v_, reciprocal(scale)), false);
  }

  void as_nvfp4() {
    const Format& of_scale = format_of(chain_.operand(names_.scale).dtype);
    const int least_normal = 1 - of_scale.exponent_bias;
    const Value global = load(names_.global);
    const Value wanted =
        b_.min(b_.abs(b_.mul(global, b_.mul(amax(), constant(1 / format_.largest)))),
               constant(of_scale.largest));
    // A number whose last bit is worth one step of the scale's type here. Adding it rounds.
    const Value shifter = b_.mul(b_.power_of_two(b_.max(wanted, power(least_normal)), kDownward),
                                 power(23 - of_scale.mantissa_bits));
    const Value scale = b_.sub(b_.add(wanted, shifter), shifter);
    store_scale(scale);
    const double least = std::ldexp(1.0, least_normal - of_scale.mantissa_bits);
    store_elements(b_.mul(v_, unless_under(scale, least, b_.div(global, scale))), false);
  }

  // An f16 scale, for Q8_1 the f16 sum of what the block stands for, and then the elements.
  void as_q8(bool has_sum) {
    const Value scale = b_.div(amax(), constant(format_.largest));
    const Value factor =
        unless_under(amax(), kLeastDivisor, b_.div(constant(format_.largest), amax()));
    const Value scaled = b_.mul(v_, factor);
    const int64_t size = size_of(DType::f16);
    b_.store_field(elements_, {.dtype = DType::f16}, scale);
    if (has_sum) {
      const Value sum = b_.group_sum(nearest_integer(scaled), group_of(quant_));
      b_.store_field(elements_, {.dtype = DType::f16, .offset = size}, b_.mul(scale, sum));
    }
    store_elements(scaled, true, has_sum ? 2 * size : size);
  }

  // The first element of the largest magnitude, with its sign. Such elements compete with a rank
  // that falls from column to column, and that has a fraction if they are negative.
  Value first_extreme() {
    const int64_t group = group_of(quant_);
    const Value rank = b_.sub(constant(static_cast<double>(group)), b_.column_number(group));
    const Value signed_rank = b_.if_negative(v_, b_.add(rank, constant(0.25)), rank);
    const Value finite_amax = b_.min(amax(), constant(std::numeric_limits<float>::max()));
    const Value winner = b_.group_max_abs(
        b_.if_negative(b_.sub(b_.abs(v_), finite_amax), constant(0), signed_rank), group);
    return b_.if_negative(b_.sub(nearest_integer(winner), winner), b_.negate(amax()), amax());
  }

  // An f32 scale, the elements, and then their i16 sums.
  void as_q8_k() {
    const Value factor = b_.div(constant(-format_.largest), first_extreme());
    const Value scaled = b_.mul(v_, unless_under(amax(), kLeastDivisor, factor));
    const int64_t size = size_of(DType::f32);
    b_.store_field(elements_, {.dtype = DType::f32},
                   unless_under(amax(), kLeastDivisor, reciprocal(factor)));
    store_elements(scaled, true, size);
    b_.store_field(elements_, {.dtype = DType::i16, .offset = size + group_of(quant_)},
                   b_.group_sum(nearest_integer(scaled), kSumColumns), true);
  }

  const Chain& chain_;
  ir::Builder& b_;
  const Quant& quant_;
  QuantNames names_;
  size_t elements_;  // The position of their operand.
  const Format& format_;
  Value v_;
};

}  // namespace

void store_quantized(const Chain& chain, ir::Builder& b, const step::Quant& step, Value v) {
  Quantizer(chain, b, step, v).store();
}

}  // namespace nj::ops
