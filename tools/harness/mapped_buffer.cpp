#include "tools/harness/mapped_buffer.h"

#include <algorithm>
#include <cmath>

#include "runtime/core/error.h"
#include "tools/harness/numbers.h"

namespace nj {

MappedBuffer::MappedBuffer(Session& session, OperandSpec spec, Mapping mapping, int64_t offset,
                           const Matrix* values)
    : session_(&session),
      spec_(std::move(spec)),
      mapping_(std::move(mapping)),
      start_(kGuardBytes + offset),
      written_(static_cast<size_t>(start_ + bytes_of(spec_.dtype, mapping_.size) + kGuardBytes),
               kFiller),
      memory_(session.allocate(written_.size())) {
  for (int64_t row = 0; values != nullptr && row < mapping_.rows; ++row) {
    for (int64_t column = 0; column < spec_.width; ++column) {
      write_number(spec_.dtype, values->row(row)[column], &written_[byte_offset(row, column)]);
    }
  }
  session.upload(memory_.get(), written_.data(), written_.size());
}

int64_t MappedBuffer::byte_offset(int64_t row, int64_t column) const {
  const int64_t offset = mapping_.offset(row, column);
  return offset < 0 ? offset : start_ + bytes_of(spec_.dtype, offset);
}

Matrix MappedBuffer::download() const {
  std::vector<char> bytes(written_.size());
  session_->download(bytes.data(), memory_.get(), bytes.size());
  std::vector<char> expected = written_;
  if (mapping_.has_zeros_between) {
    std::fill_n(&expected[start_], bytes_of(spec_.dtype, mapping_.size), 0);
  }
  Matrix values(spec_.is_output ? mapping_.rows : 0, columns_of(spec_));
  const int64_t size = size_of(spec_.dtype);
  std::vector<char> row_bytes(static_cast<size_t>(spec_.row_bytes()));
  for (int64_t row = 0; row < values.rows(); ++row) {
    if (byte_offset(row, 0) < 0) {
      std::ranges::fill(values.row(row), std::nan(""));
      continue;
    }
    for (int64_t column = 0; column < spec_.width; ++column) {
      const int64_t offset = byte_offset(row, column);
      std::copy_n(&bytes[offset], size, &row_bytes[column * size]);
      std::copy_n(&bytes[offset], size, &expected[offset]);
    }
    read_row(spec_, row_bytes.data(), values.row(row));
  }
  if (bytes != expected) {
    fail(NORMJIT_INTERNAL_ERROR, "the kernel wrote {} {}, or left out its padding",
         spec_.is_output ? "outside the rows of" : "to its input", spec_.name);
  }
  return values;
}

}  // namespace nj
