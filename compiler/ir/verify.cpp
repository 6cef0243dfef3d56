#include "compiler/ir/verify.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <utility>

#include "runtime/core/error.h"

namespace nj::ir {
namespace {

constexpr int kMaxEpsilons = 4;
constexpr int64_t kSmallestGroup = 16;
constexpr int64_t kLargestGroup = 256;

bool reads_moments(const Node& node) {
  return node.kind == Kind::mean_high || node.kind == Kind::mean_low || node.kind == Kind::variance;
}

bool has_right_arity(const Node& node) {
  const size_t count = node.args.size();
  switch (node.kind) {
    case Kind::constant:
    case Kind::epsilon:
    case Kind::load:
    case Kind::lookup:
    case Kind::column_number:
      return count == 0;
    case Kind::abs:
    case Kind::sqrt:
    case Kind::exp:
    case Kind::round:
    case Kind::power_of_two:
    case Kind::turn:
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
    case Kind::min:
      return count == 2;
    case Kind::mul_add:
    case Kind::if_negative:
      return count == 3;
    case Kind::keep_first:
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
      check_pairing(program_[value]);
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
      require(node.shape == Shape::row || (node.shape == Shape::group &&
                                           node.kind != Kind::moments && node.args.size() == 1),
              "its result is neither per row nor a group's plain sum or maximum");
    } else {
      require(node.shape == (node.kind == Kind::column_number ? Shape::column : of_args),
              "its shape is not that of its arguments");
    }
    require((node.shape == Shape::group) == (node.group > 0), "its group does not suit its shape");
    require(node.group == 0 || (std::has_single_bit(static_cast<uint64_t>(node.group)) &&
                                node.group >= kSmallestGroup && node.group <= kLargestGroup &&
                                program_.width % node.group == 0),
            "its group is not a power of two from 16 to 256, or does not divide the width");
  }

  void check_access(const Node& node, Shape of_args) {
    require(node.operand < program_.operands.size(), "its operand does not exist");
    const OperandType& type = program_.operands[node.operand];
    require(type.is_output == is_effect(node), "it loads an output, or writes an input");
    require(type.is_column_sum() == (node.kind == Kind::column_sum),
            "a shared output takes a column sum, and no other does");
    if (type.addressing == Addressing::indexed) {
      check_index(node, type);
    }
    if (type.block.columns > 0) {
      check_field(node, type.block);
    } else {
      ++uses_[node.operand];
      require(
          node.dtype == type.dtype &&
              node.shape == (node.kind == Kind::lookup ? Shape::element : shape_of(type.layout)),
          "its type or its shape is not its operand's");
    }
    if (is_effect(node)) {
      require(of_args == (node.kind == Kind::store ? node.shape : Shape::element),
              "it writes a value of the wrong shape");
    } else {
      require(node.shape != Shape::group && is_plain(node.dtype),
              "it loads a group's value or a quantized one");
      require((node.kind == Kind::lookup) == type.has_extent(),
              "a table takes a lookup, and no other input does");
    }
  }

  void check_index(const Node& node, const OperandType& type) {
    require(type.index < program_.operands.size() && is_index(program_.operands[type.index].dtype),
            "its operand's index is not an integer operand");
    require(node.plane >= 0 && node.plane < program_.operands[type.index].width,
            "its index has no such plane");
    ++uses_[type.index];
  }

  // The fields of a block must fill it, so a block operand's uses count bytes.
  void check_field(const Node& node, const Block& block) {
    require(node.shape == Shape::element || (node.group > 0 && node.group <= block.columns),
            "a block has no place for its values");
    const int64_t bytes = bytes_of(node.dtype, block.columns / std::max<int64_t>(node.group, 1));
    require(node.offset >= 0 && node.offset + bytes <= block.bytes, "its field leaves the block");
    uses_[node.operand] += bytes;
  }

  void check_pairing(const Node& node) const {
    const auto& [width, distance] = node.pairing;
    const bool is_legal = width > 0 && width <= program_.width && width % 2 == 0 &&
                          (distance == 1 || 2 * distance == width) && node.shape == Shape::element;
    require(node.kind == Kind::turn || node.kind == Kind::lookup ? is_legal : width == 0,
            "its pairs are wrong");
    require(node.kind != Kind::lookup || program_.operands[node.operand].width == width,
            "its table has another width");
  }

  void check_details(const Node& node) const {
    const int64_t of_loads = node.kind == Kind::load ? parts_of(node.dtype) : 1;
    const int64_t parts = node.kind == Kind::lookup ? 2 : of_loads;
    require(node.part >= 0 && node.part < (node.kind == Kind::epsilon ? kMaxEpsilons : parts),
            "it has no such part");
    const bool is_exact =
        program_.arithmetic == DType::f64 || static_cast<float>(node.constant) == node.constant;
    require(std::isfinite(node.constant) && is_exact, "the arithmetic type does not hold it");
    require(node.kind != Kind::round ||
                (is_real(node.dtype) && size_of(node.dtype) < size_of(program_.arithmetic)),
            "it rounds to a type that is not a narrower real one");
    require(node.kind != Kind::power_of_two ||
                (program_.arithmetic == DType::f32 && node.constant > 1 && node.constant <= 2),
            "it is not in f32, or its threshold is no significand");
    if (node.kind == Kind::column_number) {
      require(
          node.columns > 0 && (program_.has_pairs() || node.columns == program_.largest_group()),
          "its period is neither that of pairs nor the largest group");
      return;
    }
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
      require(type.is_output ? uses_[operand] == std::max<int64_t>(type.block.bytes, 1)
                             : uses_[operand] > 0,
              "an input is not loaded, or an output is not written exactly once");
      const bool has_own_width = type.layout == Layout::group || type.block.columns > 0 ||
                                 (type.has_extent() && !type.is_output);
      require(has_own_width || type.width == (type.is_wide() ? program_.width : 1),
              "an operand's width does not suit its layout");
      if (type.is_column_sum()) {
        summed.insert(type.layout);
      }
    }
    require(summed.size() <= 1, "its column sums are over different sets of rows");
  }

  const Program& program_;
  std::vector<int64_t> uses_;  // Of each operand.
  std::string subject_;
};

}  // namespace

void verify(const Program& program) {
  Verifier(program).run();
}

}  // namespace nj::ir
