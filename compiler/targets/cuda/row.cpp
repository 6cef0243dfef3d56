#include "compiler/targets/cuda/row.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/targets/cuda/exchange.h"
#include "compiler/targets/cuda/groups.h"
#include "compiler/targets/cuda/row_memory.h"
#include "compiler/targets/cuda/values.h"

namespace nj::cuda {
namespace {

using ir::Kind;
using ir::Value;

class RowWriter {
 public:
  RowWriter(KernelState& kernel, const Term& row, Term is_active, ColumnSums* column_sums)
      : kernel_(kernel),
        writer_(kernel.writer),
        schedule_(kernel.schedule),
        program_(kernel.writer.program()),
        is_active_(std::move(is_active)),
        column_sums_(column_sums),
        exchange_(kernel),
        memory_(kernel, row, is_active_),
        values_(kernel),
        unrolled_(make_chunks(schedule_.looped_chunks, schedule_.thread_chunks)) {}

  void write() {
    if (schedule_.staging == Staging::shared) {
      allocate_stages();
    }
    memory_.start(unrolled_);
    for (const ir::Sweep& sweep : schedule_.sweeps) {
      write_sweep(sweep);
      std::ranges::for_each(unrolled_, [&](Chunk& chunk) { end_sweep(chunk); });
    }
  }

 private:
  using StretchBody = std::function<void(std::span<Chunk>)>;

  // Each thread reads back only what it wrote itself, so staging needs no barrier.
  void allocate_stages() {
    const int64_t columns = schedule_.staged_columns();
    const Position& position = kernel_.position;
    for (const Value value : schedule_.kept) {
      const Term all = kernel_.shared.allocate(writer_, "stages", schedule_.block_rows * columns,
                                               staged_dtype(program_, value));
      stages_[value] = writer_.let(
          fmt::format("stage{}", value),
          all + ((position.block_row * columns) + (position.lane * schedule_.chunk_columns)));
    }
  }

  bool is_resident(const Chunk& chunk) const {
    return chunk.number >= schedule_.thread_chunks - schedule_.resident_chunks;
  }

  // A chunk stays in registers simply because its values outlive the sweep.
  void end_sweep(Chunk& chunk) const {
    chunk.packed.clear();
    if (schedule_.staging != Staging::registers) {
      chunk.loaded.clear();
      chunk.dealt.clear();
      std::erase_if(chunk.values, [&](const auto& entry) {
        return !is_resident(chunk) || !stages_.contains(entry.first);
      });
    }
  }

  void write_sweep(const ir::Sweep& sweep) {
    writer_.comment(fmt::format("Sweep {} of {}.", &sweep - schedule_.sweeps.data() + 1,
                                schedule_.sweeps.size()));
    for (const Value value : sweep.before) {
      write_uniform(value);
    }
    if (sweep.reductions.empty() && sweep.effects.empty()) {
      return;
    }
    std::vector<std::unique_ptr<Reduction>> reductions;
    for (const Value value : sweep.reductions) {
      reductions.push_back(start_reduction(writer_, schedule_, program_[value].kind));
    }
    for_each_stretch(reductions.empty(), [&](std::span<Chunk> stretch) {
      writer_.when(reductions.empty() ? fence_for(stretch) : writer_.always(),
                   [&] { write_stretch(sweep, stretch); });
      for (size_t index = 0; index < reductions.size(); ++index) {
        reductions[index]->add_stretch(contributions(sweep.reductions[index], stretch));
      }
    });
    if (!reductions.empty()) {
      const auto results = exchange_.finish(reductions);
      for (size_t index = 0; index < results.size(); ++index) {
        values_.set_reduced(sweep.reductions[index], results[index]);
      }
    }
  }

  // ptxas would put off every addition to the column sums until the last stretch, and spill them to
  // hold the terms. It moves nothing out of a branch, even one that is always taken.
  Term fence_for(std::span<const Chunk> stretch) const {
    if (!schedule_.sums_in_registers || schedule_.stretch_chunks == schedule_.thread_chunks) {
      return writer_.always();
    }
    const Term workers = word_of(writer_.argument(Argument::workers), 0);
    return writer_.index(stretch.front().number - schedule_.thread_chunks) < workers;
  }

  void write_uniform(Value value) {
    const ir::Node& node = program_[value];
    if (node.kind == Kind::store) {
      memory_.store_uniform(node, values_.uniform(node.args[0]));
    } else if (node.kind == Kind::load) {
      values_.set_uniform(value, memory_.uniform(value));
    } else {
      values_.evaluate_uniform(value);
    }
  }

  std::vector<Chunk> make_chunks(int64_t begin, int64_t end) const {
    std::vector<Chunk> chunks;
    for (int64_t number = begin; number < end; ++number) {
      const Place place = place_of_chunk(kernel_, number);
      chunks.push_back(
          {.number = number, .place = place, .is_wanted = both(place.is_in_row, is_active_)});
    }
    return chunks;
  }

  // Where the order does not matter, the chunks in registers go first and so make room.
  void for_each_stretch(bool in_any_order, const StretchBody& body) {
    const bool stores_late = in_any_order && schedule_.sweeps.size() > 1;
    const int64_t chunks =
        stores_late ? late_chunks(program_, schedule_) : schedule_.stretch_chunks;
    if (!in_any_order) {
      write_loop(body);
    }
    for (std::span<Chunk> rest = unrolled_; !rest.empty();) {
      const auto size = std::min(rest.size(), static_cast<size_t>(chunks));
      body(rest.first(size));
      rest = rest.subspan(size);
    }
    if (in_any_order) {
      write_loop(body);
    }
  }

  void write_loop(const StretchBody& body) {
    if (schedule_.looped_chunks == 0) {
      return;
    }
    writer_.loop(
        "start", writer_.index(0), writer_.index(schedule_.looped_chunks * schedule_.span()),
        writer_.index(schedule_.stretch_chunks * schedule_.span()), [&](const Term& start) {
          std::vector<Chunk> stretch = make_chunks(0, schedule_.stretch_chunks);
          for (Chunk& chunk : stretch) {
            chunk.place.turn = start;
            chunk.place.column = start + chunk.place.column;
          }
          body(stretch);
        });
  }

  // Chunks are finished one after another, as far as their groups allow: ptxas keeps close to this
  // order, and any other needs more registers.
  void write_stretch(const ir::Sweep& sweep, std::span<Chunk> stretch) {
    memory_.load_stretch({&sweep, 1}, stretch);
    memory_.begin_stores(sweep, stretch);
    values_.enter(stretch);
    for (const Value value : sweep.body) {
      if (program_[value].shape == ir::Shape::group) {
        std::ranges::for_each(stretch, [&](Chunk& chunk) { restore(sweep, chunk); });
        values_.evaluate_for_groups(value);
      }
    }
    store_groups(sweep, stretch);
    for (Chunk& chunk : stretch) {
      restore(sweep, chunk);
      for (const Value value : sweep.body) {
        if (program_[value].shape != ir::Shape::group) {
          values_.of(value, chunk);
        }
      }
      save(sweep, chunk);
      write_effects(sweep, chunk);
    }
    memory_.end_stores();
  }

  Term stage_of(Value value, const Chunk& chunk) const {
    return stages_.at(value) + chunk.place.turn + chunk.place.offset;
  }

  void restore(const ir::Sweep& sweep, Chunk& chunk) {
    for (const Value value : sweep.restored) {
      if (!chunk.values.contains(value)) {
        const Term stage = stage_of(value, chunk);
        values_.set_packed(
            value, chunk,
            load(stage, whole_access(stage, schedule_.chunk_columns), chunk.place.is_in_row));
      }
    }
  }

  void save(const ir::Sweep& sweep, const Chunk& chunk) {
    for (const Value value : sweep.saved) {
      if (!is_resident(chunk)) {
        writer_.when(chunk.place.is_in_row, [&] {
          const Term stage = stage_of(value, chunk);
          store(stage, whole_access(stage, schedule_.chunk_columns),
                elements_of(value, stage.dtype, chunk));
        });
      }
    }
  }

  // What a store takes: the value as it is, if it is at hand in that type.
  static Term elements_of(Value value, DType dtype, const Chunk& chunk) {
    const bool is_packed = chunk.packed.contains(value) && chunk.packed.at(value).dtype == dtype;
    return is_packed ? chunk.packed.at(value) : chunk.values.at(value);
  }

  void write_effects(const ir::Sweep& sweep, Chunk& chunk) {
    if (sweep.effects.empty()) {
      return;
    }
    writer_.when(chunk.is_wanted, [&] {
      for (const Value value : sweep.effects) {
        const ir::Node& node = program_[value];
        if (node.kind == Kind::column_sum) {
          column_sums_->add(value, chunk.number, chunk.place.column,
                            factors_of(node.args[0], sweep, chunk));
        } else if (node.args.size() == 2) {
          const std::vector<Term> parts = values_.args_of(node, chunk);
          memory_.store_chunk(node, chunk, writer_.interleave(parts[0], parts[1]));
        } else if (node.shape != ir::Shape::group) {
          memory_.store_chunk(node, chunk, elements_of(node.args[0], node.dtype, chunk));
        }
      }
    });
  }

  // A sum may take in the product that it adds, if the factors are still at hand.
  std::vector<Term> factors_of(Value value, const ir::Sweep& sweep, Chunk& chunk) {
    const bool is_product =
        program_[value].kind == Kind::mul && std::ranges::count(sweep.body, value) > 0;
    return is_product ? values_.args_of(program_[value], chunk)
                      : std::vector{chunk.values.at(value)};
  }

  void store_groups(const ir::Sweep& sweep, std::span<Chunk> chunks) {
    for (const Value value : sweep.effects) {
      const ir::Node& node = program_[value];
      if (node.shape != ir::Shape::group) {
        continue;
      }
      for (const std::span<Chunk> bundle : bundles_of(kernel_, node, chunks)) {
        memory_.store_group(node, store_for_bundle(kernel_, node, bundle),
                            values_.args_of(node, bundle.front())[0]);
      }
    }
  }

  std::vector<Contribution> contributions(Value reduction, std::span<Chunk> stretch) {
    std::vector<Contribution> all;
    for (Chunk& chunk : stretch) {
      all.push_back({.args = values_.args_of(program_[reduction], chunk),
                     .is_in_row = chunk.place.is_in_row});
    }
    return all;
  }

  KernelState& kernel_;
  Writer& writer_;
  const Schedule& schedule_;
  const ir::Program& program_;
  Term is_active_;
  ColumnSums* column_sums_;
  Exchange exchange_;
  RowMemory memory_;
  RowValues values_;
  std::vector<Chunk> unrolled_;
  std::map<Value, Term> stages_;  // The thread's first chunk in each.
};

}  // namespace

void write_row(KernelState& kernel, const Term& row, const Term& is_active,
               ColumnSums* column_sums) {
  RowWriter(kernel, row, is_active, column_sums).write();
}

}  // namespace nj::cuda
