#include "compiler/targets/cuda/addresses.h"

#include <algorithm>
#include <cstddef>

#include "compiler/targets/cuda/transfer.h"
#include "runtime/core/cuda_abi.h"

namespace nj::cuda {
namespace {

using Extent = KernelArguments::Extent;

constexpr int64_t kLeastIndexWidth = 128;

// The product with the reciprocal is the quotient, or one less. For indices, its upper word is
// enough.
Term quotient(const Term& dividend, const Term& divisor, const Term& reciprocal) {
  Writer& writer = *dividend.writer;
  const bool is_wide = dividend.type == Type::offset;
  const Ptx product{.name = "mul_high",
                    .lines = {is_wide ? "mul.hi.u64 $0, $1, $2;" : "mul.hi.u32 $0, $1, $2;"}};
  const Term guess = writer.let(
      "guess", writer.embed(product, {dividend, is_wide ? reciprocal : word_of(reciprocal, 1)},
                            {.type = dividend.type}));
  return writer.select(dividend - (guess * divisor) < divisor, guess, guess + 1);
}

}  // namespace

Type row_type(const ir::Program& program) {
  return program.width >= kLeastIndexWidth ? Type::index : Type::offset;
}

Term as_offset(const Term& number) {
  return number.type == Type::offset ? number : number.writer->to_offset(number);
}

Term as_row(const Term& number) {
  if (row_type(number.writer->program()) == Type::offset) {
    return as_offset(number);
  }
  return number.type == Type::offset ? word_of(number, 0) : number;
}

Term elements_before(const ir::Node& node, const Term& column) {
  const Block& block = column.writer->program().operands[node.operand].block;
  if (block.columns == 0) {
    return column * parts_of(node.dtype);
  }
  Term blocks = column / block.columns * block.bytes;
  if (!block.has_scales() || node.group == block.columns) {
    return blocks;
  }
  return blocks + (column % block.columns / std::max<int64_t>(node.group, 1) * size_of(node.dtype));
}

Term typed_for(const ir::Node& store, Term pointer) {
  pointer = pointer + store.offset;
  pointer.dtype = real_type(store.dtype);
  return pointer;
}

RowAddresses::RowAddresses(const Term& row)
    : writer_(*row.writer), program_(writer_.program()), row_(row) {
  if (program_.sums_one_axis()) {
    outer_ = as_offset(writer_.segment_index());
    inner_ = as_offset(row);
    return;
  }
  const Term count = writer_.let("inner_rows", as_row(writer_.argument(Argument::inner)));
  const Term outer =
      writer_.let("outer", quotient(row, count, writer_.argument(Argument::inner_reciprocal)));
  outer_ = as_offset(outer);
  inner_ = as_offset(writer_.let("inner", row - (outer * count)));
}

Term RowAddresses::extent_field(size_t operand, size_t offset) const {
  const auto earlier = static_cast<size_t>(
      std::ranges::count_if(std::span(program_.operands).first(operand), &OperandType::has_extent));
  return writer_.tail(offsetof(KernelArguments::Tail, extents) + (earlier * sizeof(Extent)) +
                      offset);
}

Term RowAddresses::strided(size_t operand, const Term& elements) const {
  const int64_t parts = parts_of(program_.operands[operand].dtype);
  const Term offset = as_offset(elements) +
                      (outer_ * writer_.field(operand, Field::outer_stride) * parts) +
                      (inner_ * writer_.field(operand, Field::inner_stride) * parts);
  return writer_.field(operand, Field::data) + offset;
}

Term RowAddresses::exists(size_t operand) const {
  return program_.operands[operand].addressing == Addressing::indexed
             ? starts_.at({operand, 0}).exists
             : writer_.always();
}

Term RowAddresses::within(size_t operand, const Term& elements) {
  return fixed(program_.operands[operand].has_extent()
                   ? start(operand).pointer + as_offset(elements)
                   : strided(operand, elements));
}

Term RowAddresses::arranged(size_t operand) const {
  const OperandType& type = program_.operands[operand];
  const Term data = writer_.field(operand, Field::data);
  if (type.addressing != Addressing::tiles) {
    return data + (as_offset(row_) * type.run_scales());
  }
  return data + (as_offset(row_ / kTileRows) * (type.runs() * kTileBytes)) +
         (row_ % kTileRunRows * (kTileBytes / kTileRunRows)) +
         (row_ % kTileRows / kTileRunRows * kScalesInWord);
}

Address RowAddresses::start(size_t operand, int plane) {
  const std::pair key(operand, plane);
  if (!starts_.contains(key)) {
    const Term pointer = program_.operands[operand].is_arranged()
                             ? arranged(operand)
                             : strided(operand, writer_.index(0));
    starts_[key] = {.pointer = writer_.let(program_.operand_name(operand), pointer),
                    .exists = writer_.always()};
  }
  return starts_.at(key);
}

void RowAddresses::load_indices(const Term& is_active) {
  for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
    const OperandType& type = program_.operands[operand];
    for (int plane = 0; is_index(type.dtype) && plane < type.width; ++plane) {
      Term pointer = start(operand).pointer;
      if (plane > 0) {
        pointer = pointer + (extent_field(operand, offsetof(Extent, stride)) * plane);
      }
      const Access access{.count = 1, .bytes = size_of(type.dtype)};
      indices_[{operand, plane}] =
          writer_.let(program_.operand_name(operand) + "_bits", load(pointer, access, is_active));
    }
  }
}

void RowAddresses::follow_indices() {
  for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
    const OperandType& type = program_.operands[operand];
    if (type.addressing != Addressing::indexed) {
      continue;
    }
    for (int plane = 0; plane < program_.operands[type.index].width; ++plane) {
      follow_index(operand, plane);
    }
  }
}

void RowAddresses::follow_index(size_t operand, int plane) {
  const OperandType& type = program_.operands[operand];
  const auto field = [&](size_t offset) { return extent_field(operand, offset); };
  const Term given = writer_.let("given", writer_.widen_index(indices_.at({type.index, plane})));
  const Term exists = writer_.let(
      "exists", both(writer_.offset(-1) < given, given < field(offsetof(Extent, count))));
  Term index = writer_.let("index", writer_.select(exists, given, writer_.offset(0)));
  Term pointer = strided(operand, writer_.index(0));
  if (type.is_output) {
    const Term page_size = field(offsetof(Extent, page_size));
    const Term page =
        writer_.let("page", quotient(index, page_size, field(offsetof(Extent, page_reciprocal))));
    pointer = pointer + (page * field(offsetof(Extent, page_stride)));
    index = index - (page * page_size);
  }
  pointer = pointer + (index * field(offsetof(Extent, stride)));
  starts_[{operand, plane}] = {.pointer = writer_.let(program_.operand_name(operand), pointer),
                               .exists = exists};
}

Term RowAddresses::scale_at(size_t operand, const Term& pointer, const Term& group) const {
  const OperandType& type = program_.operands[operand];
  if (!type.is_arranged()) {
    return pointer + group;
  }
  const Term stride = type.addressing == Addressing::tiles
                          ? writer_.offset(kTileBytes)
                          : extent_field(operand, offsetof(Extent, stride));
  return pointer + (writer_.to_offset(group / type.run_scales()) * stride) +
         (group % type.run_scales());
}

Term RowAddresses::group_target(const ir::Node& store, const Term& column, int64_t offset) {
  const OperandType& type = program_.operands[store.operand];
  const Term row = start(store.operand).pointer;
  if (type.block.columns > 0) {
    return typed_for(store, row + elements_before(store, column) +
                                elements_before(store, writer_.index(offset)));
  }
  // Whole runs are as far apart in every thread.
  const int64_t within_run = offset % (store.group * type.run_scales());
  const Term first = scale_at(store.operand, row, (column + within_run) / store.group);
  return scale_at(store.operand, first, writer_.index((offset - within_run) / store.group));
}

void RowAddresses::clear_padding(size_t operand, const Term& lane, int64_t threads) {
  const OperandType& type = program_.operands[operand];
  const Term first = writer_.select(row_ < as_row(writer_.argument(Argument::rows)),
                                    writer_.index(type.width), writer_.index(0));
  const Term pointer = start(operand).pointer;
  writer_.when(row_ < as_row(extent_field(operand, offsetof(Extent, count))), [&] {
    writer_.loop(
        "padding", writer_.let("first_padding", first) + lane,
        writer_.index(type.runs() * type.run_scales()), writer_.index(threads),
        [&](const Term& group) { store_one(scale_at(operand, pointer, group), writer_.real(0)); });
  });
}

}  // namespace nj::cuda
