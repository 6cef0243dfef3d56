#include "tests/support/random_chain.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/core/op_operands.h"
#include "runtime/core/steps.h"
#include "tests/support/dice.h"

namespace nj::testing {
namespace {

class ChainMaker {
 public:
  explicit ChainMaker(std::mt19937_64& engine) : dice_(engine), is_backward_(dice_.one_in(3)) {
    op_.hidden = dice_.between(1, dice_.among<int64_t>({40, 300, 5000}));
    const auto multiple = dice_.among<int64_t>({1, 16, 128});
    op_.hidden = multiple * (((op_.hidden - 1) / multiple) + 1);
    op_.dtype = dice_.among({DType::f16, DType::bf16, DType::bf16, DType::f32, DType::f64});
  }

  Op make() {
    for (int64_t left = dice_.between(0, 11); left > 0; --left) {
      op_.steps.push_back(any_step());
    }
    op_.steps.push_back(output());
    choose_dtypes();
    if (is_backward_) {
      choose_gradients();
    }
    return op_;
  }

 private:
  Step any_step() {
    switch (dice_.between(0, 9)) {
      case 0:
      case 1:
        return norms_ < kMaxNorms ? Step(norm()) : output();
      case 2:
      case 3:
        return combine<step::Add>();
      case 4:
      case 5:
      case 6:
        return combine<step::Mul>();
      case 7:
        return step::Act{activation()};
      case 8:
        return step::Round{dice_.one_in(4) ? narrow_dtype() : op_.dtype};
      default:
        return output();
    }
  }

  Activation activation() {
    return dice_.among({Activation::silu, Activation::sigmoid, Activation::gelu_tanh});
  }

  DType narrow_dtype() { return dice_.among({DType::f16, DType::bf16, DType::f32}); }

  step::Norm norm() {
    ++norms_;
    step::Norm norm;
    norm.norm = dice_.among({Norm::rms, Norm::rms, Norm::layer, Norm::layer, Norm::l2});
    norm.eps = dice_.among({1e-5, 1e-2, 0.5});
    norm.over = dice_.one_in(5) ? dice_.between(1, op_.hidden) : 0;
    if (!has_statistics_ && dice_.one_in(6)) {
      has_statistics_ = true;
      norm.stats = dice_.among({Stats::input, Stats::output});
    }
    return norm;
  }

  template <typename Combine>
  Combine combine() {
    if (dice_.one_in(6)) {
      return {.operand = dice_.among({0.22, -1.5, 2.0})};
    }
    Combine step;
    if (dice_.one_in(6)) {
      const auto& [name, per] = inputs_[dice_.between(0, std::ssize(inputs_) - 1)];
      step.operand = name;
      step.per = per;
    } else {
      step.per = dice_.among({Per::element, Per::column, Per::outer, Per::inner, Per::row});
      step.operand = inputs_.emplace_back(fmt::format("a{}", inputs_.size()), step.per).first;
    }
    step.offset = dice_.one_in(4) ? dice_.among({1.0, 0.3}) : 0;
    step.offset_rounding = dice_.among({OffsetRounding::exact, OffsetRounding::stored});
    if (dice_.one_in(4)) {
      step.through = activation();
    }
    return step;
  }

  Step output() {
    const std::string name = fmt::format("out{}", op_.steps.size());
    if (is_backward_ || !dice_.one_in(3)) {
      return step::Store{name};
    }
    Quant quant;
    quant.dtype = dice_.among({DType::f8e4m3, DType::f8e5m2, DType::i8, DType::i8});
    quant.scale = op_.hidden % 128 == 0 ? QuantScale::group
                                        : dice_.among({QuantScale::fixed, QuantScale::row});
    quant.group = dice_.among<int64_t>({64, 128});
    return step::Quant{.quant = quant, .to = name};
  }

  void choose_dtypes() {
    for (const OperandSpec& spec : forward_operands(op_)) {
      if (!is_statistic(op_, spec.name) && !quantized_dtype(op_, spec.name) && dice_.one_in(8)) {
        op_.dtypes[spec.name] = narrow_dtype();
      }
    }
  }

  void choose_gradients() {
    for (const auto& [name, per] : inputs_) {
      if (name != "x" && !dice_.one_in(3)) {
        op_.backward.others.push_back(name);
      }
    }
    op_.backward.x = !op_.backward.any() || !dice_.one_in(4);
  }

  Dice dice_;
  bool is_backward_;
  Op op_;
  std::vector<std::pair<std::string, Per>> inputs_ = {{"x", Per::element}};
  size_t norms_ = 0;
  bool has_statistics_ = false;
};

bool has_room(const Op& op) {
  return forward_operands(op).size() + op.backward.names().size() <= kMaxOperands;
}

}  // namespace

Op random_chain(std::mt19937_64& engine) {
  Op op = ChainMaker(engine).make();
  while (!has_room(op)) {
    op = ChainMaker(engine).make();
  }
  validate(op);
  return op;
}

}  // namespace nj::testing
