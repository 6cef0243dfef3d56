// Lays an op's data out in device memory, ready to launch, and reads the results back.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "normjit/normjit.hpp"
#include "tools/harness/mapped_buffer.h"

namespace nj {

struct Placement {
  int64_t inner = 1;  // Divides the row count. It is 1 for an op with parts.
  // Unused elements after each row, and after each run of `inner` rows. Gaps may be of any size.
  int64_t row_gap = 0;
  int64_t outer_gap = 0;
  std::map<Operand, int64_t> offsets = {};   // Elements between an aligned address and the data.
  std::map<Operand, Operand> in_place = {};  // Outputs, and the inputs that they overwrite.
  Paging paging = {};
};

class PlacedLaunch {
 public:
  PlacedLaunch(Session& session, const normjit::Kernel& kernel, int64_t rows, const Data& inputs,
               const Placement& placement = {});
  // It is never copied, since its arguments point at its extents.
  PlacedLaunch(PlacedLaunch&&) = default;

  normjit::Launch& args() { return args_; }

  // The bytes that a launch has to read and write.
  int64_t bytes_moved() const;

  // Throws if a byte around an output, or any byte of an input, has changed.
  Data read_outputs() const;

 private:
  struct Buffer {
    OperandSpec spec;
    int64_t rows = 0;  // Those that are stored.
    int64_t inner = 1;
    int64_t run = 1;    // The rows of its matrix that each stored one stands for.
    int64_t start = 0;  // In bytes, as the strides are.
    int64_t outer_stride = 0;
    int64_t inner_stride = 0;
    int64_t size = 0;
    std::shared_ptr<void> memory = {};
    std::vector<char> written = {};  // The pieces as they were uploaded, one after another.

    int64_t offset_of(int64_t row) const;
  };

  // A part of a buffer that is copied: some rows, with the guard bytes around and between them.
  struct Piece {
    int64_t begin;
    int64_t end;
    int64_t first_row;
    int64_t end_row;
  };

  void add_mapped(const OperandSpec& spec, const Matrix* values, const Placement& placement);
  void add_strided(const OperandSpec& spec, const Data& inputs, const Placement& placement);
  Buffer lay_out(const OperandSpec& spec, int64_t stored_rows, const Placement& placement) const;
  Buffer lay_out_along_axis(const OperandSpec& spec, Placement placement) const;
  static std::vector<Piece> pieces_of(const Buffer& buffer);
  void upload(Buffer& buffer, const Matrix* values);
  Matrix download(const Buffer& buffer) const;
  void bind(const Buffer& buffer);

  Session& session_;
  normjit::Launch args_;
  std::map<Operand, Buffer> buffers_;
  std::vector<MappedBuffer> mapped_;
  std::vector<normjit_extent> extents_;
  std::vector<Operand> overwritten_;
  std::shared_ptr<void> workspace_;
};

}  // namespace nj
