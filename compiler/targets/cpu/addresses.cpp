#include "compiler/targets/cpu/addresses.h"

#include <cstddef>

#include "runtime/core/cpu_abi.h"

namespace nj::cpu {
namespace {

using Extent = KernelArguments::Extent;

class Addresses {
 public:
  Addresses(Emission& emission, Row& row)
      : emission_(emission), writer_(emission.writer), row_(row) {}

  void find_table_rows(size_t operand) {
    const size_t index = type_of(operand).index;
    const Val nans = emission_.load_argument(offsetof(KernelArguments, row_of_nans), {"!llvm.ptr"});
    for (int64_t plane = 0; plane < type_of(index).width; ++plane) {
      const Val value = load_index(index, plane);
      const Val offset = times(value, field(operand, offsetof(Extent, stride)));
      row_.table_rows[operand].push_back(writer_.select(
          is_in_range(value, operand), writer_.advance(row_.pointers.at(operand), offset), nans));
    }
  }

  void find_slot(size_t operand) {
    const Val slot = load_index(type_of(operand).index, 0);
    const Val page_size = field(operand, offsetof(Extent, page_size));
    const Val page = divide(slot, page_size, field(operand, offsetof(Extent, page_reciprocal)));
    const Val within = writer_.apply("arith.subi", {slot, times(page, page_size)});
    row_.has_place[operand] = is_in_range(slot, operand);
    move(operand, times(page, field(operand, offsetof(Extent, page_stride))), 1);
    move(operand, times(within, field(operand, offsetof(Extent, stride))), 1);
  }

  void find_scales(size_t operand, const Val& number) {
    const OperandType& type = type_of(operand);
    if (type.addressing != Addressing::tiles) {
      row_.run_strides[operand] = field(operand, offsetof(Extent, stride));
      move(operand, number, type.run_bytes());
      return;
    }
    const auto by = [&](const char* operation, const Val& a, int64_t b) {
      return writer_.apply(operation, {a, writer_.index(b)});
    };
    row_.run_strides[operand] = writer_.index(kTileBytes);
    move(operand, by("arith.divui", number, kTileRows), type.runs() * kTileBytes);
    move(operand, by("arith.remui", number, kTileRunRows), kTileBytes / kTileRunRows);
    move(operand, by("arith.divui", by("arith.remui", number, kTileRows), kTileRunRows),
         kScalesInWord);
  }

 private:
  const OperandType& type_of(size_t operand) const { return emission_.program.operands[operand]; }

  Val field(size_t operand, size_t offset) {
    return emission_.load_argument(offset_of_extent(operand) + offset, {"i64"});
  }

  Val times(const Val& a, const Val& b) { return writer_.apply("arith.muli", {a, b}); }

  void move(size_t operand, const Val& count, int64_t size) {
    row_.pointers[operand] = writer_.advance(row_.pointers.at(operand), count, size);
  }

  Val load_index(size_t operand, int64_t plane) {
    const DType dtype = type_of(operand).dtype;
    Val pointer = row_.pointers.at(operand);
    if (plane > 0) {
      pointer = writer_.advance(pointer, field(operand, offsetof(Extent, stride)), plane);
    }
    const Val stored = writer_.load(pointer, {std::string(name_of(dtype))}, size_of(dtype));
    return writer_.cast("arith.extsi", stored, {"i64"});
  }

  // Without its sign, a negative index is larger than any count.
  Val is_in_range(const Val& index, size_t operand) {
    return writer_.compare("ult", index, field(operand, offsetof(Extent, count)));
  }

  // The product with the reciprocal is the quotient, or one less.
  Val divide(const Val& dividend, const Val& divisor, const Val& reciprocal) {
    const auto widen = [&](const Val& a) { return writer_.cast("arith.extui", a, {"i128"}); };
    const Val shift = writer_.define({"i128"}, "arith.constant 64 : i128");
    const Val high =
        writer_.apply("arith.shrui", {times(widen(dividend), widen(reciprocal)), shift});
    const Val guess = writer_.cast("arith.trunci", high, {"i64"});
    const Val rest = writer_.apply("arith.subi", {dividend, times(guess, divisor)});
    return writer_.select(writer_.compare("ult", rest, divisor), guess,
                          writer_.apply("arith.addi", {guess, writer_.index(1)}));
  }

  Emission& emission_;
  mlir_text::Writer& writer_;
  Row& row_;
};

}  // namespace

void follow_extents(Emission& emission, const Val& number, Row& row) {
  Addresses addresses(emission, row);
  for (size_t operand = 0; operand < emission.program.operands.size(); ++operand) {
    const OperandType& type = emission.program.operands[operand];
    if (type.is_arranged()) {
      addresses.find_scales(operand, number);
    } else if (type.addressing == Addressing::indexed) {
      type.is_output ? addresses.find_slot(operand) : addresses.find_table_rows(operand);
    }
  }
}

}  // namespace nj::cpu
