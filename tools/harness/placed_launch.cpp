#include "tools/harness/placed_launch.h"

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/op_operands.h"
#include "tools/harness/numbers.h"

namespace nj {
namespace {

bool follows_outer(const OperandSpec& spec) {
  return spec.layout == Layout::outer || spec.role == Role::index;
}

// Of so many elements, or of blocks' alignments.
int64_t bytes_for(const OperandSpec& spec, int64_t elements) {
  return elements * std::max(size_of(spec.dtype), spec.alignment());
}

int64_t offset_bytes(const OperandSpec& spec, const Placement& placement) {
  const auto offset = placement.offsets.find(spec.slot);
  return offset == placement.offsets.end() ? 0 : bytes_for(spec, offset->second);
}

}  // namespace

PlacedLaunch::PlacedLaunch(Session& session, const normjit::Kernel& kernel, int64_t rows,
                           const Data& inputs, const Placement& placement)
    : session_(session), args_(rows / placement.inner, placement.inner) {
  const std::vector<OperandSpec> specs =
      operands_of(parse_op(Json::parse(kernel.describe(), "the kernel").at("op")));
  for (const OperandSpec& spec : specs) {
    Placement own = placement;
    own.inner = rows_of(spec, placement.inner);
    if (!spec.has_extent()) {
      add_strided(spec, inputs, own);
    } else if (spec.is_arranged()) {
      add_mapped(spec, nullptr, own);
    } else {
      const Operand slot = spec.is_output ? find_operand(specs, spec.indexed_by)->slot : spec.slot;
      add_mapped(spec, &inputs.at(slot), own);
    }
  }
  args_.set_extents(extents_);
  args_.stream = session.stream();
  args_.workspace_size = kernel.workspace_size(rows);
  if (args_.workspace_size > 0) {
    workspace_ = session.allocate(args_.workspace_size);
    args_.workspace = workspace_.get();
    const std::vector<char> filler(args_.workspace_size, kFiller);
    session.upload(args_.workspace, filler.data(), filler.size());
  }
}

void PlacedLaunch::add_mapped(const OperandSpec& spec, const Matrix* values,
                              const Placement& placement) {
  const MappedRows rows{.outer = args_.outer,
                        .inner = placement.inner,
                        .gap = bytes_for(spec, placement.row_gap) / size_of(spec.dtype),
                        .paging = placement.paging};
  const MappedBuffer& buffer =
      mapped_.emplace_back(session_, spec, map_operand(spec, rows, values),
                           offset_bytes(spec, placement), spec.is_output ? nullptr : values);
  const Mapping& mapping = buffer.mapping();
  args_.set(spec.slot, buffer.data(), mapping.outer_stride, mapping.inner_stride);
  if (mapping.extent) {
    extents_.push_back(*mapping.extent);
  }
}

void PlacedLaunch::add_strided(const OperandSpec& spec, const Data& inputs,
                               const Placement& placement) {
  const int64_t rows = args_.outer * placement.inner;
  Buffer& buffer = buffers_[spec.slot];
  if (const auto input = placement.in_place.find(spec.slot); input != placement.in_place.end()) {
    buffer = buffers_.at(input->second);
    buffer.spec = spec;
    overwritten_.push_back(input->second);
  } else if (follows_outer(spec) || spec.layout == Layout::inner) {
    buffer = lay_out_along_axis(spec, placement);
    upload(buffer, spec.is_output ? nullptr : &inputs.at(spec.slot));
  } else if (spec.is_output) {
    buffer = lay_out(spec, spec.is_column_sum() ? 1 : rows, placement);
    upload(buffer, nullptr);
  } else {
    const Matrix& values = inputs.at(spec.slot);
    const bool repeats =
        spec.layout != Layout::element && (values.rows() == 1 || values.rows() == placement.inner);
    buffer = lay_out(spec, repeats ? values.rows() : rows, placement);
    upload(buffer, &values);
  }
  bind(buffer);
}

int64_t PlacedLaunch::Buffer::offset_of(int64_t row) const {
  return start + ((row / inner) * outer_stride) + ((row % inner) * inner_stride);
}

PlacedLaunch::Buffer PlacedLaunch::lay_out(const OperandSpec& spec, int64_t stored_rows,
                                           const Placement& placement) const {
  const int64_t rows = args_.outer * placement.inner;
  Buffer buffer{.spec = spec, .rows = stored_rows, .inner = placement.inner};
  buffer.start = kGuardBytes + offset_bytes(spec, placement);
  if (stored_rows > 1 || (stored_rows == rows && spec.layout == Layout::element)) {
    buffer.inner_stride = spec.row_bytes() + bytes_for(spec, placement.row_gap);
  }
  if (stored_rows == rows) {
    buffer.outer_stride =
        (buffer.inner * buffer.inner_stride) + bytes_for(spec, placement.outer_gap);
  }
  buffer.size =
      buffer.offset_of(std::max<int64_t>(stored_rows, 1) - 1) + spec.row_bytes() + kGuardBytes;
  return buffer;
}

// As a matrix with a row for each index of its axis.
PlacedLaunch::Buffer PlacedLaunch::lay_out_along_axis(const OperandSpec& spec,
                                                      Placement placement) const {
  const int64_t count = follows_outer(spec) ? args_.outer : placement.inner;
  const int64_t run = follows_outer(spec) ? placement.inner : 1;
  placement.inner = std::max<int64_t>(count, 1);
  Buffer buffer = lay_out(spec, count, placement);
  buffer.outer_stride = 0;
  buffer.run = run;
  return buffer;
}

// Gaps too large to be guards are left out, so that sparse buffers stay sparse.
std::vector<PlacedLaunch::Piece> PlacedLaunch::pieces_of(const Buffer& buffer) {
  std::vector<Piece> pieces;
  for (int64_t row = 0; row < buffer.rows; ++row) {
    const int64_t begin = buffer.offset_of(row) - kGuardBytes;
    if (pieces.empty() || begin > pieces.back().end) {
      pieces.push_back({.begin = begin, .end = 0, .first_row = row, .end_row = 0});
    }
    pieces.back().end = begin + buffer.spec.row_bytes() + (2 * kGuardBytes);
    pieces.back().end_row = row + 1;
  }
  return pieces;
}

void PlacedLaunch::upload(Buffer& buffer, const Matrix* values) {
  buffer.memory = session_.allocate(static_cast<size_t>(buffer.size));
  const DType dtype = real_type(buffer.spec.dtype);
  for (const Piece& piece : pieces_of(buffer)) {
    // A store past a row's end is often of the filler that was read past it, which must show.
    std::vector<char> bytes(static_cast<size_t>(piece.end - piece.begin),
                            values != nullptr ? kFiller : '\x5A');
    for (int64_t row = piece.first_row; values == nullptr && row < piece.end_row; ++row) {
      std::fill_n(bytes.data() + buffer.offset_of(row) - piece.begin, buffer.spec.row_bytes(),
                  kFiller);
    }
    for (int64_t row = piece.first_row; values != nullptr && row < piece.end_row; ++row) {
      char* next = bytes.data() + (buffer.offset_of(row) - piece.begin);
      for (const double value : values->row(row * buffer.run)) {
        write_number(dtype, value, next);
        next += size_of(dtype);
      }
    }
    session_.upload(static_cast<char*>(buffer.memory.get()) + piece.begin, bytes.data(),
                    bytes.size());
    buffer.written.insert(buffer.written.end(), bytes.begin(), bytes.end());
  }
}

Matrix PlacedLaunch::download(const Buffer& buffer) const {
  const OperandSpec& spec = buffer.spec;
  Matrix values(spec.is_output ? buffer.rows : 0, columns_of(spec));
  const char* written = buffer.written.data();
  for (const Piece& piece : pieces_of(buffer)) {
    std::vector<char> bytes(static_cast<size_t>(piece.end - piece.begin));
    session_.download(bytes.data(), static_cast<char*>(buffer.memory.get()) + piece.begin,
                      bytes.size());
    for (int64_t row = piece.first_row; spec.is_output && row < piece.end_row; ++row) {
      const int64_t offset = buffer.offset_of(row) - piece.begin;
      read_row(spec, bytes.data() + offset, values.row(row));
      // With the rows put back as they were, any difference that is left is a stray write.
      std::copy_n(written + offset, spec.row_bytes(), bytes.data() + offset);
    }
    if (!std::equal(bytes.begin(), bytes.end(), written)) {
      fail(NORMJIT_INTERNAL_ERROR, "the kernel wrote {} {}",
           spec.is_output ? "outside the rows of" : "to its input", spec.name);
    }
    written += bytes.size();
  }
  return values;
}

void PlacedLaunch::bind(const Buffer& buffer) {
  const int64_t size = size_of(buffer.spec.dtype);
  int64_t outer_stride = buffer.outer_stride / size;
  int64_t inner_stride = buffer.inner == 1 ? 0 : buffer.inner_stride / size;
  if (follows_outer(buffer.spec)) {
    std::swap(outer_stride, inner_stride);
  }
  args_.set(buffer.spec.slot, static_cast<char*>(buffer.memory.get()) + buffer.start, outer_stride,
            inner_stride);
}

int64_t PlacedLaunch::bytes_moved() const {
  int64_t bytes = 0;
  for (const auto& [operand, buffer] : buffers_) {
    bytes += buffer.rows * buffer.spec.row_bytes();
  }
  for (const MappedBuffer& buffer : mapped_) {
    bytes += buffer.mapping().rows * buffer.spec().row_bytes();
  }
  return bytes;
}

Data PlacedLaunch::read_outputs() const {
  Data outputs;
  for (const auto& [operand, buffer] : buffers_) {
    if (std::ranges::count(overwritten_, operand) > 0) {
      continue;
    }
    Matrix values = download(buffer);
    if (buffer.spec.is_output) {
      outputs[operand] = std::move(values);
    }
  }
  for (const MappedBuffer& buffer : mapped_) {
    Matrix values = buffer.download();
    if (buffer.spec().is_output) {
      outputs[buffer.spec().slot] = std::move(values);
    }
  }
  return outputs;
}

}  // namespace nj
