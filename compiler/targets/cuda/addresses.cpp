#include "compiler/targets/cuda/addresses.h"

#include <algorithm>
#include <cstddef>

#include "runtime/core/cuda_abi.h"

namespace nj::cuda {
namespace {

using Extent = KernelArguments::Extent;

// The product with the reciprocal is the quotient, or one less.
Term quotient(const Term& dividend, const Term& divisor, const Term& reciprocal) {
  Writer& writer = *dividend.writer;
  const Term guess =
      writer.let("guess", writer.integer_op(IntegerOp::mul_high, dividend, reciprocal));
  return writer.select(dividend - (guess * divisor) < divisor, guess, guess + 1);
}

}  // namespace

RowAddresses::RowAddresses(const Term& row)
    : writer_(*row.writer), program_(writer_.program()), row_(row) {
  if (program_.sums_one_axis()) {
    outer_ = writer_.segment_index();
    inner_ = row;
    return;
  }
  const Term count = writer_.argument(Argument::inner);
  outer_ = writer_.let("outer", quotient(row, count, writer_.argument(Argument::inner_reciprocal)));
  inner_ = writer_.let("inner", row - (outer_ * count));
}

Term RowAddresses::extent_field(size_t operand, size_t offset) const {
  const auto earlier = static_cast<size_t>(
      std::ranges::count_if(std::span(program_.operands).first(operand), &OperandType::has_extent));
  return writer_.tail(offsetof(KernelArguments::Tail, extents) + (earlier * sizeof(Extent)) +
                      offset);
}

Term RowAddresses::strided(size_t operand) const {
  const Term offset = (outer_ * writer_.field(operand, Field::outer_stride)) +
                      (inner_ * writer_.field(operand, Field::inner_stride));
  return writer_.field(operand, Field::data) +
         (offset * parts_of(program_.operands[operand].dtype));
}

Term RowAddresses::arranged(size_t operand) const {
  const OperandType& type = program_.operands[operand];
  const Term data = writer_.field(operand, Field::data);
  if (type.addressing != Addressing::tiles) {
    return data + (row_ * type.run_scales());
  }
  return data + (row_ / kTileRows * (type.runs() * kTileBytes)) +
         (row_ % kTileRunRows * (kTileBytes / kTileRunRows)) +
         (row_ % kTileRows / kTileRunRows * kScalesInWord);
}

Address RowAddresses::start(size_t operand, int plane) {
  const std::pair key(operand, plane);
  if (!starts_.contains(key)) {
    const Term pointer =
        program_.operands[operand].is_arranged() ? arranged(operand) : strided(operand);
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
      indices_[{operand, plane}] = writer_.let(program_.operand_name(operand) + "_bits",
                                               writer_.load(pointer, access, is_active));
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
  Term pointer = strided(operand);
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

Term RowAddresses::scale_at(size_t operand, const Term& group) {
  const OperandType& type = program_.operands[operand];
  const Term pointer = start(operand).pointer;
  if (!type.is_arranged()) {
    return pointer + group;
  }
  const Term stride = type.addressing == Addressing::tiles
                          ? writer_.offset(kTileBytes)
                          : extent_field(operand, offsetof(Extent, stride));
  return pointer + (writer_.to_offset(group / type.run_scales()) * stride) +
         (group % type.run_scales());
}

Term RowAddresses::target(const ir::Node& store, const Term& column) {
  const Block& block = program_.operands[store.operand].block;
  if (block.columns == 0) {
    return store.group > 0 ? scale_at(store.operand, column / store.group)
                           : start(store.operand).pointer + (column * parts_of(store.dtype));
  }
  Term pointer =
      start(store.operand).pointer + (column / block.columns * block.bytes) + store.offset;
  if (block.has_scales() && store.group < block.columns) {
    pointer = pointer +
              (column % block.columns / std::max<int64_t>(store.group, 1) * size_of(store.dtype));
  }
  pointer.dtype = store.dtype;  // Only the store itself sees this.
  return pointer;
}

void RowAddresses::clear_padding(size_t operand, const Term& lane, int64_t threads) {
  const OperandType& type = program_.operands[operand];
  const Term first = writer_.select(row_ < writer_.argument(Argument::rows),
                                    writer_.index(type.width), writer_.index(0));
  start(operand);
  writer_.when(row_ < extent_field(operand, offsetof(Extent, count)), [&] {
    writer_.loop(
        "padding", writer_.let("first_padding", first) + lane,
        writer_.index(type.runs() * type.run_scales()), writer_.index(threads),
        [&](const Term& group) { writer_.store_one(scale_at(operand, group), writer_.real(0)); });
  });
}

}  // namespace nj::cuda
