// Floating-point formats narrower than f32, and rounding modes. This shares no code with the
// product's own conversions, which it is there to check.
#pragma once

#include <cstdint>

#include "tests/support/cuda/ptx/statement.h"

namespace nj::cuda_double {

/// Takes .rn, .rz, .rm or .rp, and returns the matching FE_* mode; to nearest if there is none.
int take_rounding(Statement& statement);

/// Runs `operation` with the host's arithmetic in an FE_* rounding mode.
OperationPtr with_rounding(int mode, OperationPtr operation);

class SmallFloat {
 public:
  /// `type` is f16, bf16, e4m3, e5m2 or e2m1, or a pair of them.
  explicit SmallFloat(const Type& type);

  /// Bits above the format's own are ignored.
  double decode(uint32_t bits) const;
  /// `saturates` turns overflow and infinity into the largest finite value.
  uint32_t encode(double value, int rounding, bool saturates = false) const;
  double smallest_normal() const;

 private:
  int mantissa_bits_;
  int bias_;
  uint32_t sign_bit_;
  uint32_t largest_;  // the bits of the largest finite value
  bool has_infinity_;
};

}  // namespace nj::cuda_double
