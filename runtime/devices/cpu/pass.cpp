#include "runtime/devices/cpu/pass.h"

#include <algorithm>

#include "runtime/devices/cpu/padding.h"
#include "runtime/devices/cpu/streaming.h"
#include "runtime/devices/extents.h"

namespace nj::cpu {
namespace {

// All ones is a NaN in every floating type.
constexpr auto kRowOfNans = [] {
  std::array<uint64_t, kMaxRopeHidden> words = {};
  words.fill(~uint64_t{0});
  return words;
}();

}  // namespace

Pass::Pass(const Artifact& artifact)
    : image_(section(artifact.sections, "binary")),
      operands_(artifact.operands),
      rows_function_(image_.function_at<RowsFunction>(artifact.rule(kRowsEntry))),
      lookahead_rows_(setting_or(artifact.launch_rules, kLookaheadRows, 1)),
      has_extents_(std::ranges::any_of(operands_, &OperandSpec::has_extent)) {
  for (const OperandSpec& spec : operands_) {
    if (spec.layout == Layout::element) {
      row_bytes_ += spec.row_bytes();
      row_work_ += spec.width;
    }
  }
  is_large(0);  // Its first call asks the system, which a launch must not.
}

void Pass::prepare(const normjit_launch_args& args, const KernelParameters& parameters,
                   double launch_bytes, KernelArguments& out) const {
  static_assert(kMaxOperands == KernelArguments::kFirstOperands + KernelArguments::kMoreOperands);
  static_assert(kMaxNorms == 1 + KernelArguments::kMoreEps);
  // The kernel's inner loop runs over `inner`, so a matrix goes there.
  const bool is_matrix = args.inner == 1;
  out.inner = is_matrix ? args.outer : args.inner;
  out.eps = parameters.eps[0];
  std::ranges::copy(std::span(parameters.eps).subspan(1), out.more_eps.begin());
  for (size_t index = 0; index < operands_.size(); ++index) {
    const OperandSpec& spec = operands_[index];
    const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
    // The stride of an axis of one row may be anything, and so may those of a column sum.
    const int64_t size = spec.is_column_sum() ? 0 : size_of(spec.dtype);
    const int64_t outer = args.outer > 1 && args.inner > 0 ? buffer.outer_stride * size : 0;
    const int64_t inner = args.inner > 1 && args.outer > 0 ? buffer.inner_stride * size : 0;
    out.operand(index) = {.data = buffer.data,
                          .outer_stride = is_matrix ? 0 : outer,
                          .inner_stride = is_matrix ? outer : inner};
  }
  if (has_extents_) {
    prepare_extents(args, out);
  }
  out.is_large = is_large(launch_bytes) ? 1 : 0;
  out.stream_stores = 0;
  out.stream_alignments = {};
  if (pays_to_stream(launch_bytes)) {
    choose_streams(operands_, lookahead_rows_, out);
  }
}

void Pass::prepare_extents(const normjit_launch_args& args, KernelArguments& out) const {
  out.row_of_nans = kRowOfNans.data();
  for (size_t index = 0; index < operands_.size(); ++index) {
    const OperandSpec& spec = operands_[index];
    if (spec.has_extent() && args.outer * args.inner > 0) {
      out.extents[index] = kernel_extent<KernelArguments::Extent>(spec, args, size_of(spec.dtype));
      if (spec.is_arranged()) {
        clear_padding(spec, args);
      }
    }
  }
}

}  // namespace nj::cpu
