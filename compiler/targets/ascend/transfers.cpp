#include "compiler/targets/ascend/transfers.h"

#include <fmt/core.h>

#include <utility>

namespace nj::ascend {

using ir::Kind;
using ir::Node;
using ir::Shape;

// Neither chip casts float to int8. Adding 1.5 * 2^23 rounds to an integer instead.
Temporary Transfers::to_int8_range(Temporary a) {
  constexpr double kShift = 0x1.8p23;
  a = b_.unary("at_least", kElements, a, literal(-128));
  a = b_.unary("at_most", kElements, a, literal(127));
  a = b_.unary("add_scalar", kElements, a, literal(kShift));
  return b_.unary("add_scalar", kElements, a, literal(-kShift));
}

Temporary Transfers::load(const Node& node) {
  if (has_columns(node.shape)) {
    return b_.emit(Storage::tile, call("load", node, "part"));
  }
  return b_.emit(Storage::values, {.callee = "load_values",
                                   .work = b_.temporary(Storage::values),
                                   .rest = place_of(node) + ", batch.rows"});
}

void Transfers::store(const Node& node, Temporary a) {
  if (!has_columns(node.shape)) {
    const std::string sink =
        memory_ == Memory::global ? program_.operand_name(node.operand) + "_sink, " : "";
    b_.add(
        {.callee = "store_values",
         .inputs = {a},
         .work = b_.temporary(Storage::values),
         .rest = fmt::format("{}, {}{}.width", place_of(node), sink, extent_of(count_of(node)))});
    return;
  }
  Call moving = call("store", node, "part");
  moving.inputs = {a};
  if (node.dtype == DType::i8) {
    moving.callee = "store_int8";
    moving.inputs = {to_int8_range(a)};
    moving.work = b_.temporary(Storage::tile);
  }
  b_.add(std::move(moving));
}

Temporary Transfers::round_and_store(const Node& node, Temporary a) {
  Call moving = call("round_and_store", node, "part");
  moving.inputs = {a};
  return b_.emit(Storage::tile, std::move(moving));
}

void Transfers::sum_columns(const Node& node, Temporary a) {
  const auto save = [&](Temporary sum, std::string_view column, std::string_view extent) {
    return Call{.callee = "save_sum",
                .inputs = {sum},
                .rest = fmt::format("{}_sum, run, {}, inputs, outputs, kPiece, {}",
                                    program_.operand_name(node.operand), column, extent)};
  };
  if (residence_ == Residence::spilled) {
    b_.add(save(b_.unary("copy_masked", kElements, a), "column", "part"));
    return;
  }
  const Temporary sum = b_.temporary(Storage::line);
  b_.add_to(Section::Kind::clear, {.callee = "fill", .result = sum, .rest = "0.0f, {1, kWidth}"});
  b_.add({.callee = "add_rows", .inputs = {sum, a}, .rest = "part"});
  b_.add_to(Section::Kind::save, save(sum, "0", "{1, kWidth}"));
}

Call Transfers::call(const std::string& callee, const Node& node, const std::string& rest) const {
  if (memory_ == Memory::local) {
    return {.callee = callee, .rest = place_of(node) + ", " + rest};
  }
  const bool is_store = node.kind == Kind::store;
  return {.callee = callee,
          .rest = fmt::format("{}, {}, {}", place_of(node), is_store ? "outputs" : "inputs", rest),
          .transfer = is_store ? Transfer::out : Transfer::in,
          .only_copies = node.dtype == DType::f32 && node.kind != Kind::lookup};
}

std::string Transfers::place_of(const Node& node) const {
  std::string column = node.shape == Shape::row ? "0" : first_column(residence_);
  if (node.kind == Kind::lookup) {
    column = std::to_string(node.part * node.pairing.width / 2);
  } else if (node.shape == Shape::group && residence_ != Residence::whole) {
    column = fmt::format("column / {}", node.group);
  }
  const std::string name = program_.operand_name(node.operand);
  std::string place = fmt::format("{}.at(batch, {})", name, column);
  const OperandType& type = program_.operands[node.operand];
  if (type.addressing != Addressing::indexed) {
    return place;
  }
  const std::string index = program_.operand_name(type.index);
  const std::string plane =
      node.plane == 0 ? "0" : fmt::format("{} * {}_axis.stride", node.plane, index);
  return fmt::format("indexed({}, {}.at(batch, {}), {}_axis)", place, index, plane, name);
}

}  // namespace nj::ascend
