#include "compiler/ir/verify.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "runtime/core/error.h"

namespace nj::ir {
namespace {

constexpr int kMaxEpsilons = 4;

bool reads_moments(const Node& node) {
  return node.kind == Kind::mean_high || node.kind == Kind::mean_low || node.kind == Kind::variance;
}

bool has_right_arity(const Node& node) {
  const size_t count = node.args.size();
  switch (node.kind) {
    case Kind::constant:
    case Kind::epsilon:
    case Kind::load:
      return count == 0;
    case Kind::abs:
    case Kind::sqrt:
    case Kind::exp:
    case Kind::round:
    case Kind::keep_first:
    case Kind::max_abs:
    case Kind::moments:
    case Kind::mean_high:
    case Kind::mean_low:
    case Kind::variance:
    case Kind::column_sum:
      return count == 1;
    case Kind::add:
    case Kind::sub:
    case Kind::mul:
    case Kind::div:
    case Kind::quick_div:
    case Kind::max:
      return count == 2;
    case Kind::mul_add:
    case Kind::if_negative:
      return count == 3;
    case Kind::sum:
      return count == 1 || count == 2;
    case Kind::store:
      return std::cmp_equal(count, parts_of(node.dtype));
  }
  return false;
}

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program), uses_(program.operands.size()) {}

  void run() {
    require(program_.width > 0, "its width is not positive");
    require(program_.arithmetic == DType::f32 || program_.arithmetic == DType::f64,
            "its arithmetic is neither f32 nor f64");
    for (Value value = 0; value < program_.size(); ++value) {
      subject_ = fmt::format("%{} ({}): ", value, name_of(program_[value].kind));
      check_arguments(value);
      check_shape(program_[value]);
      check_details(program_[value]);
    }
    subject_.clear();
    check_operands();
  }

 private:
  void require(bool holds, std::string_view breach) const {
    if (!holds) {
      fail(NORMJIT_INTERNAL_ERROR, "the row program is not legal: {}{}", subject_, breach);
    }
  }

  void check_arguments(Value value) const {
    const Node& node = program_[value];
    require(has_right_arity(node), "it has the wrong number of arguments");
    for (const Value arg : node.args) {
      require(arg < value, "an argument does not come before it");
      require(!is_effect(program_[arg]), "an argument has no value");
      require((program_[arg].kind == Kind::moments) == reads_moments(node),
              "moments are read by mean_high, mean_low and variance, and by nothing else");
    }
  }

  void check_shape(const Node& node) {
    Shape of_args = Shape::scalar;
    for (const Value arg : node.args) {
      of_args = broadcast(of_args, program_[arg].shape);
      require(node.shape != Shape::group || program_[arg].shape != Shape::group ||
                  program_[arg].group == node.group,
              "it mixes two sizes of group");
    }
    const bool is_reduction =
        node.kind == Kind::sum || node.kind == Kind::max_abs || node.kind == Kind::moments;
    if (has_operand(node)) {
      check_access(node, of_args);
    } else if (is_reduction) {
      require(std::ranges::all_of(node.args,
                                  [&](Value arg) { return program_[arg].shape == Shape::element; }),
              "it reduces a value that is not per element");
      require(
          node.shape == Shape::row || (node.shape == Shape::group && node.kind == Kind::max_abs),
          "its result is neither per row nor a group's maximum");
    } else {
      require(node.shape == of_args, "its shape is not that of its arguments");
    }
    require((node.shape == Shape::group) == (node.group > 0), "its group does not suit its shape");
    require(node.group == 0 ||
                ((node.group == 64 || node.group == 128) && program_.width % node.group == 0),
            "its group is not 64 or 128, or does not divide the width");
  }

  void check_access(const Node& node, Shape of_args) {
    require(node.operand < program_.operands.size(), "its operand does not exist");
    const OperandType& type = program_.operands[node.operand];
    ++uses_[node.operand];
    require(node.dtype == type.dtype && node.shape == shape_of(type.layout),
            "its type or its shape is not its operand's");
    require(type.is_output == is_effect(node), "it loads an output, or writes an input");
    require(type.is_column_sum() == (node.kind == Kind::column_sum),
            "a shared output takes a column sum, and no other does");
    if (node.kind == Kind::load) {
      require(node.shape != Shape::group && !is_quantized(node.dtype),
              "it loads a group's value or a quantized one");
    } else {
      require(of_args == (node.kind == Kind::store ? node.shape : Shape::element),
              "it writes a value of the wrong shape");
    }
  }

  void check_details(const Node& node) const {
    const int64_t parts = node.kind == Kind::load ? parts_of(node.dtype) : 1;
    require(node.part >= 0 && node.part < (node.kind == Kind::epsilon ? kMaxEpsilons : parts),
            "it has no such part");
    const bool is_exact =
        program_.arithmetic == DType::f64 || static_cast<float>(node.constant) == node.constant;
    require(std::isfinite(node.constant) && is_exact, "the arithmetic type does not hold it");
    require(node.kind != Kind::round ||
                (is_real(node.dtype) && size_of(node.dtype) < size_of(program_.arithmetic)),
            "it rounds to a type that is not a narrower real one");
    const bool keeps_some = node.columns > 0 && node.columns < program_.width;
    require(node.kind == Kind::keep_first ? keeps_some && node.shape == Shape::element
                                          : node.columns == 0,
            "its count of columns is wrong");
  }

  void check_operands() const {
    const std::vector<OperandType>& operands = program_.operands;
    require(std::ranges::is_sorted(operands, {}, &OperandType::is_output),
            "an input follows an output");
    require(!operands.empty() && operands.back().is_output, "it has no output");
    std::set<Layout> summed;
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      const OperandType& type = operands[operand];
      require(type.is_output ? uses_[operand] == 1 : uses_[operand] > 0,
              "an input is not loaded, or an output is not written exactly once");
      require(type.layout == Layout::group || type.width == (type.is_wide() ? program_.width : 1),
              "an operand's width does not suit its layout");
      if (type.is_column_sum()) {
        summed.insert(type.layout);
      }
    }
    require(summed.size() <= 1, "its column sums are over different sets of rows");
  }

  const Program& program_;
  std::vector<int> uses_;  // Of each operand.
  std::string subject_;
};

}  // namespace

void verify(const Program& program) {
  Verifier(program).run();
}

}  // namespace nj::ir
