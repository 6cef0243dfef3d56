#include "tests/support/random_chain.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/core/op_operands.h"
#include "runtime/core/quant.h"
#include "runtime/core/steps.h"
#include "tests/support/dice.h"

namespace nj::testing {
namespace {

class ChainMaker {
 public:
  explicit ChainMaker(std::mt19937_64& engine) : dice_(engine), is_backward_(dice_.one_in(3)) {
    op_.hidden = dice_.between(1, dice_.among<int64_t>({40, 300, 5000}));
    const auto multiple = dice_.among<int64_t>({1, 16, 128, 256});
    op_.hidden = multiple * (((op_.hidden - 1) / multiple) + 1);
    op_.dtype = dice_.among({DType::f16, DType::bf16, DType::bf16, DType::f32, DType::f64});
  }

  Op make() {
    for (int64_t left = dice_.between(0, 11); left > 0 && has_room_for_two_steps(); --left) {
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
  // A step adds at most four operands.
  bool has_room_for_two_steps() const {
    return op_.steps.empty() || forward_operands(op_).size() + 8 <= kMaxOperands;
  }

  Step any_step() {
    switch (dice_.between(0, 10)) {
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
      case 9:
        return op_.hidden > 1 && op_.hidden <= kMaxRopeHidden ? Step(rope()) : output();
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

  // All the rotations of a chain share one table, and one kind of positions.
  step::Rope rope() {
    if (!rope_) {
      // Where a quant may have groups, it takes multiples of 16.
      const int64_t unit = op_.hidden % 16 == 0 ? 16 : 2;
      const int64_t most = op_.hidden / unit;
      rope_ = {.width = unit * (dice_.one_in(2) ? most : dice_.between(1, most))};
      if (dice_.one_in(3)) {
        const int64_t pairs = rope_->width / 2;
        const int64_t side = dice_.between(0, pairs / 3);
        rope_->sections = {pairs - side - (side / 2), side, side / 2};
        rope_->section_order = dice_.among({SectionOrder::chunked, SectionOrder::interleaved});
      }
    }
    rope_->pairs = dice_.among({Pairs::neox, Pairs::interleaved});
    rope_->round_products = dice_.one_in(3) ? std::optional(narrow_dtype()) : std::nullopt;
    return *rope_;
  }

  Quant block_format() {
    Quant quant;
    quant.format = dice_.among({QuantFormat::mxfp8, QuantFormat::mxfp4, QuantFormat::nvfp4,
                                QuantFormat::q8_0, QuantFormat::q8_1, QuantFormat::q8_k});
    if (op_.hidden % group_of(quant) != 0) {
      quant.format = QuantFormat::nvfp4;
    }
    return quant;
  }

  Quant quant() {
    if (op_.hidden % 16 == 0 && op_.dtype != DType::f64 && dice_.one_in(2)) {
      return block_format();
    }
    Quant quant;
    quant.dtype = dice_.among({DType::f8e4m3, DType::f8e5m2, DType::i8, DType::i8});
    quant.scale = op_.hidden % 128 == 0
                      ? QuantScale::group
                      : dice_.among({QuantScale::fixed, QuantScale::row, QuantScale::column});
    quant.group = dice_.among<int64_t>({64, 128});
    quant.scaling = dice_.among({Scaling::divide, Scaling::reciprocal});
    quant.smooth = dice_.one_in(4);
    return quant;
  }

  Step output() {
    const std::string name = fmt::format("out{}", op_.steps.size());
    const auto at =
        !is_backward_ && dice_.one_in(6) ? std::optional<std::string>("slots") : std::nullopt;
    if (is_backward_ || !dice_.one_in(3)) {
      return step::Store{.name = name, .at = at};
    }
    return step::Quant{.quant = quant(), .to = name, .at = at};
  }

  void choose_dtypes() {
    for (const OperandSpec& spec : forward_operands(op_)) {
      if ((spec.role == Role::data || spec.role == Role::table) && dice_.one_in(8)) {
        op_.dtypes[spec.name] = narrow_dtype();
      } else if (spec.role == Role::index && dice_.one_in(2)) {
        op_.dtypes[spec.name] = DType::i32;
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
  std::optional<step::Rope> rope_;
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
