#include "compiler/targets/cpu/slices.h"

#include <algorithm>

#include "compiler/targets/cpu/effects.h"
#include "compiler/targets/cpu/reductions.h"
#include "compiler/targets/cpu/row_access.h"
#include "runtime/core/cpu_abi.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"

namespace nj::cpu {
namespace {

using mlir_text::named_index;

// A slice's total is one number.
constexpr int64_t kTotalBytes = 8;

class SliceSteps {
 public:
  SliceSteps(Emission& emission, ColumnSums& column_sums)
      : emission_(emission),
        writer_(emission.writer),
        column_sums_(column_sums),
        access_(emission, column_sums),
        sweeps_(access_.sweeps()) {}

  int64_t write() {
    access_.write_setup([&](int64_t bytes) { return allocate(bytes); });
    access_.write_first_row();
    size_t most_totals = 0;
    for (const ir::Sweep& sweep : sweeps_) {
      most_totals = std::max(most_totals, total_types(emission_, sweep).size());
    }
    slice_bytes_ = static_cast<int64_t>(most_totals) * kTotalBytes;
    totals_ = allocate(emission_.slice_count() * slice_bytes_);

    for (size_t index = 0; index + 1 < sweeps_.size(); ++index) {
      write_step([&] { write_sums(index); });
      write_step([&] { write_row_values(index); });
    }
    write_step([&] { write_stores(); });
    return steps_;
  }

 private:
  Val allocate(int64_t bytes) {
    const int64_t offset = state_bytes_;
    state_bytes_ += round_up(bytes, kTotalBytes);
    if (state_bytes_ > kSliceStateBytes) {
      fail(NORMJIT_INTERNAL_ERROR, "a row's values take more than {} bytes", kSliceStateBytes);
    }
    return writer_.advance(mlir_text::named_pointer("%state"), offset);
  }

  void write_step(const std::function<void()>& body) {
    writer_.when(writer_.compare("eq", named_index("%step"), writer_.index(steps_++)), body);
  }

  Val total_at(const Val& slice, size_t total) {
    return writer_.advance(writer_.advance(totals_, slice, slice_bytes_),
                           static_cast<int64_t>(total) * kTotalBytes);
  }

  Row open_slice(size_t index) {
    Row row = access_.open_row(zero_, zero_, index, Source::memory);
    writer_.when(writer_.compare("eq", slice_, zero_),
                 [&] { access_.values().store_outputs(row, index); });
    return row;
  }

  void write_sums(size_t index) {
    const Vals totals = sum_slice(emission_, open_slice(index), sweeps_[index], slice_);
    for (size_t total = 0; total < totals.size(); ++total) {
      writer_.store(total_at(slice_, total), totals[total], kTotalBytes);
    }
  }

  void write_row_values(size_t index) {
    const std::vector<mlir_text::Type> types = total_types(emission_, sweeps_[index]);
    const auto load_totals = [&](const Val& slice) {
      Vals totals;
      for (size_t total = 0; total < types.size(); ++total) {
        totals.push_back(writer_.load(total_at(slice, total), types[total], kTotalBytes));
      }
      return totals;
    };
    const Row row = access_.open_row(zero_, zero_, index, Source::cache);
    access_.values().keep_totals(row, zero_, index, add_slices(emission_, load_totals, types));
    access_.values().finish_sweep(index, named_index("%one"), [&](const Val& position) {
      return access_.row_at(zero_, position);
    });
  }

  void write_stores() {
    const Row row = open_slice(sweeps_.size() - 1);
    const Columns columns = emission_.slice_columns(slice_);
    column_sums_.write_lone_or_usual(
        [&] { write_all_effects(emission_, column_sums_.as_lone(row), sweeps_.back(), columns); },
        [&] { write_all_effects(emission_, row, sweeps_.back(), columns); });
  }

  Emission& emission_;
  mlir_text::Writer& writer_;
  ColumnSums& column_sums_;
  RowAccess access_;
  const std::vector<ir::Sweep>& sweeps_;
  const Val zero_ = named_index("%zero");
  const Val slice_ = named_index("%slice");

  int64_t steps_ = 0;
  int64_t state_bytes_ = 0;
  Val totals_;  // Of each slice, in the sweep that is under way.
  int64_t slice_bytes_ = 0;
};

}  // namespace

int64_t write_slice_steps(Emission& emission, ColumnSums& column_sums) {
  return SliceSteps(emission, column_sums).write();
}

}  // namespace nj::cpu
