// An operand with an extent, in device memory and between guard bytes.
#pragma once

#include <memory>

#include "tools/harness/mapping.h"
#include "tools/harness/session.h"

namespace nj {

// Every byte that holds no input starts as this, which makes a NaN of any floating type.
inline constexpr char kFiller = '\xFF';
inline constexpr int64_t kGuardBytes = 256;

class MappedBuffer {
 public:
  // Its data lies `offset` bytes past an aligned address. `values` are null for an output.
  MappedBuffer(Session& session, OperandSpec spec, Mapping mapping, int64_t offset,
               const Matrix* values);

  const OperandSpec& spec() const { return spec_; }
  const Mapping& mapping() const { return mapping_; }
  void* data() const { return static_cast<char*>(memory_.get()) + start_; }

  // An output's matrix. Throws if any other byte has changed, or if padding is not zero.
  Matrix download() const;

 private:
  // Negative for a row that is skipped.
  int64_t byte_offset(int64_t row, int64_t column) const;

  Session* session_;
  OperandSpec spec_;
  Mapping mapping_;
  int64_t start_;
  std::vector<char> written_;
  std::shared_ptr<void> memory_;
};

}  // namespace nj
