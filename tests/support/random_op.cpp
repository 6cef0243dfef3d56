#include "tests/support/random_op.h"

#include "tests/support/dice.h"

namespace nj::testing {
namespace {

void choose_dtypes(Dice& dice, Op& op) {
  op.dtype = dice.among({DType::f16, DType::f16, DType::bf16, DType::bf16, DType::f32, DType::f64});
  for (const char* name : {"weight", "bias", "residual", "gate", "y", "dweight"}) {
    if (dice.one_in(8)) {
      op.dtypes[name] = dice.among({DType::f16, DType::bf16, DType::f32, DType::f32});
    }
  }
}

void choose_fusions(Dice& dice, Op& op) {
  op.pre_bias = dice.one_in(5);
  op.x_scale = dice.one_in(5) ? 0.22 : 1;
  op.gate = dice.among({Gate::none, Gate::none, Gate::none, Gate::before, Gate::after});
  op.rounding = dice.among({Rounding::once, Rounding::before_weight});
  op.sum_rounding = dice.among({SumRounding::stored, SumRounding::exact, SumRounding::input});
}

void choose_outputs(Dice& dice, Op& op) {
  op.stats = dice.among({Stats::none, Stats::none, Stats::none, Stats::output, Stats::output,
                         Stats::input, Stats::partial});
  if (dice.one_in(4)) {
    const Quant quant{.dtype = dice.among({DType::f8e4m3, DType::f8e5m2, DType::i8}),
                      .scale = dice.among({QuantScale::fixed, QuantScale::row, QuantScale::group}),
                      .group = dice.among<int64_t>({64, 128}),
                      .keep_y = dice.one_in(2)};
    op.quant = quant;
    if (quant.scale == QuantScale::group) {
      op.hidden = quant.group * dice.between(1, 40);
    }
  }
}

void choose_gradients(Dice& dice, Op& op) {
  for (const auto& [name, is_present] :
       {std::pair("gate", op.gate != Gate::none), std::pair("pre_bias", op.pre_bias),
        std::pair("residual", op.residual && op.x_scale != 1)}) {
    if (is_present && !dice.one_in(3)) {
      op.backward.others.emplace_back(name);
    }
  }
  op.backward.weight = op.weight && !dice.one_in(3);
  op.backward.bias = op.bias && !dice.one_in(3);
  op.backward.x = !op.backward.any() || !dice.one_in(4);
}

}  // namespace

Op random_op(std::mt19937_64& engine) {
  Dice dice(engine);
  Op op;
  op.norm = dice.among({Norm::rms, Norm::rms, Norm::layer, Norm::layer, Norm::l2});
  op.hidden = dice.between(1, dice.among<int64_t>({40, 300, 5000}));
  op.hidden = dice.one_in(3) ? 16 * ((op.hidden / 16) + 1) : op.hidden;
  choose_dtypes(dice, op);
  op.eps = dice.among({1e-5, 1e-6, 1e-2});
  op.weight = !dice.one_in(6);
  op.bias = dice.one_in(2);
  op.residual = dice.one_in(2);
  op.weight_offset = op.weight && dice.one_in(4) ? 1 : 0;
  op.offset_rounding = dice.among({OffsetRounding::exact, OffsetRounding::stored});
  const bool is_backward = dice.one_in(3);
  if (!is_backward || dice.one_in(3)) {
    choose_fusions(dice, op);
  }
  (is_backward ? choose_gradients : choose_outputs)(dice, op);
  validate(op);
  return op;
}

}  // namespace nj::testing
