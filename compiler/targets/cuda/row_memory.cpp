#include "compiler/targets/cuda/row_memory.h"

#include <algorithm>
#include <utility>

#include "compiler/targets/cuda/gpus.h"
#include "compiler/targets/cuda/pairs.h"
#include "runtime/core/cuda_access.h"

namespace nj::cuda {
namespace {

using ir::Kind;
using ir::Value;

bool moves_chunks(const ir::Node& node) {
  return (node.kind == Kind::load || node.kind == Kind::store) && !is_uniform(node) &&
         node.shape != ir::Shape::group;
}

}  // namespace

RowMemory::RowMemory(KernelState& kernel, const Term& row, Term is_active)
    : kernel_(kernel),
      writer_(kernel.writer),
      program_(writer_.program()),
      is_active_(std::move(is_active)),
      addresses_(row),
      windows_(kernel, addresses_, is_active_) {
  find_own_chunks(false);
  for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
    const OperandType& type = program_.operands[operand];
    if (!type.is_column_sum() && type.addressing != Addressing::indexed &&
        (!own_.contains(operand) || type.block.has_scales())) {
      addresses_.start(operand);
    }
  }
}

void RowMemory::find_own_chunks(bool of_indexed) {
  for (const ir::Node& node : program_.nodes) {
    if (moves_chunks(node) && !windows_.has(node.operand) && !own_.contains(node.operand) &&
        program_.operands[node.operand].has_extent() == of_indexed) {
      own_[node.operand] = writer_.let(
          program_.operand_name(node.operand) + "_own",
          addresses_.within(node.operand, elements_before(node, kernel_.position.own_column)));
    }
  }
}

// ptxas moves arithmetic down past the wait unless an instruction before it needs the result, and
// moves loads down to their first use unless the release follows them.
void RowMemory::start(std::span<Chunk> resident) {
  const Schedule& schedule = kernel_.schedule;
  if (!schedule.is_persistent()) {
    prefetch_inputs();
    await_predecessor(writer_);
  }
  addresses_.load_indices(is_active_);
  for (const Value value : program_.all(Kind::load)) {
    if (is_uniform(program_[value])) {
      const Term pointer = addresses_.start(program_[value].operand).pointer;
      uniforms_[value] = writer_.let(program_.operand_name(program_[value].operand) + "_bits",
                                     load(pointer, whole_access(pointer, 1), is_active_));
    }
  }
  std::span<const ir::Sweep> early = schedule.sweeps;
  if (schedule.loads_early) {
    writer_.comment("Every load is on its way before the first is needed.");
  } else {
    early = early.first(std::ssize(resident) == schedule.stretch_chunks &&
                                schedule.staging == Staging::registers
                            ? 1
                            : 0);
  }
  issue_loads(early, resident);
  if (!schedule.is_persistent()) {
    release_successor(writer_);
  }
  addresses_.follow_indices();
  find_own_chunks(true);
  issue_lookups(early, resident);
  collect_windows(resident);
}

// Only the first blocks can start before the predecessor has ended. They fetch what rows share,
// which may have to come from memory. The L2 cache is coherent, so touching a row's own inputs is
// harmless.
void RowMemory::prefetch_inputs() {
  if (writer_.capability() < kDependentLaunchCapability) {
    return;
  }
  const bool is_resident = kernel_.schedule.staging == Staging::registers;
  const int64_t multiprocessors = gpu_of(writer_.capability()).multiprocessors;
  writer_.when(both(is_active_, writer_.block_index() < multiprocessors), [&] {
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      const OperandType& type = program_.operands[operand];
      if (type.is_output || type.addressing == Addressing::indexed) {
        continue;
      }
      if (!own_.contains(operand)) {
        prefetch(addresses_.start(operand).pointer, writer_.always());
        continue;
      }
      const int64_t chunks = type.is_shared() && is_resident ? kernel_.schedule.thread_chunks : 1;
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        const Place place = place_of_chunk(kernel_, chunk);
        prefetch(own_.at(operand) + (place.offset * parts_of(type.dtype)), place.is_in_row);
      }
    }
  });
}

void RowMemory::load_stretch(std::span<const ir::Sweep> sweeps, std::span<Chunk> stretch) {
  issue_loads(sweeps, stretch);
  issue_lookups(sweeps, stretch);
  collect_windows(stretch);
}

// An output may be an input too, so no compiler could move these above an earlier chunk's stores.
void RowMemory::issue_loads(std::span<const ir::Sweep> sweeps, std::span<Chunk> stretch) {
  for (const ir::Sweep& sweep : sweeps) {
    for (const Value value : sweep.body) {
      const ir::Node& node = program_[value];
      if (node.kind != Kind::load || stretch.front().loaded.contains(node.operand) ||
          std::ranges::count(arriving_, node.operand, &ir::Node::operand) > 0) {
        continue;
      }
      if (windows_.has(node.operand)) {
        arriving_.push_back(&node);
        continue;
      }
      for (Chunk& chunk : stretch) {
        chunk.loaded[node.operand] =
            writer_.let(program_.operand_name(node.operand) + "_bits",
                        load(at(node, chunk), access_of(node), chunk.is_wanted));
      }
    }
  }
  windows_.open(arriving_, stretch);
  windows_.start_filling();
}

void RowMemory::issue_lookups(std::span<const ir::Sweep> sweeps, std::span<Chunk> stretch) {
  for (const ir::Sweep& sweep : sweeps) {
    for (const Value value : sweep.body) {
      const ir::Node& node = program_[value];
      for (Chunk& chunk : stretch) {
        if (node.kind != Kind::lookup || chunk.entries.contains(value)) {
          continue;
        }
        const std::optional<int64_t> twin = twin_of(kernel_.schedule, node.pairing, chunk.number);
        chunk.entries[value] =
            twin ? stretch[*twin].entries.at(value)
                 : writer_.let(
                       program_.operand_name(node.operand) + "_bits",
                       load_entries(kernel_, node, addresses_.start(node.operand, node.plane),
                                    chunk.place.column, chunk.is_wanted));
      }
    }
  }
}

void RowMemory::collect_windows(std::span<Chunk> stretch) {
  windows_.finish_filling();
  for (const ir::Node* node : std::exchange(arriving_, {})) {
    for (Chunk& chunk : stretch) {
      chunk.loaded[node->operand] =
          writer_.let(program_.operand_name(node->operand) + "_bits",
                      load(at(*node, chunk), access_of(*node), chunk.place.is_in_row));
    }
  }
}

Term RowMemory::uniform(Value load) const {
  return writer_.element(writer_.widen(uniforms_.at(load)), 0);
}

void RowMemory::store_uniform(const ir::Node& node, const Term& real) {
  const Address start = addresses_.start(node.operand);
  const Term is_first = both(kernel_.position.lane < 1, kernel_.position.rank < 1);
  writer_.when(both(both(is_first, is_active_), start.exists),
               [&] { store_one(start.pointer, real); });
}

void RowMemory::begin_stores(const ir::Sweep& sweep, std::span<const Chunk> stretch) {
  std::vector<const ir::Node*> windowed;
  for (const Value value : sweep.effects) {
    if (moves_chunks(program_[value]) && windows_.has(program_[value].operand)) {
      windowed.push_back(&program_[value]);
    }
  }
  windows_.open(windowed, stretch);
}

void RowMemory::end_stores() {
  windows_.drain();
}

void RowMemory::store_chunk(const ir::Node& node, const Chunk& chunk, const Term& elements) {
  writer_.when(addresses_.exists(node.operand),
               [&] { store(typed_for(node, at(node, chunk)), access_of(node), elements); });
}

void RowMemory::store_group(const ir::Node& node, const GroupStore& own, const Term& real) {
  writer_.when(both(both(own.is_due, is_active_), addresses_.exists(node.operand)),
               [&] { store_one(addresses_.group_target(node, own.column, own.offset), real); });
}

Term RowMemory::at(const ir::Node& node, const Chunk& chunk) const {
  return windows_.has(node.operand)
             ? windows_.at(node, chunk)
             : own_.at(node.operand) + elements_before(node, chunk.place.turn) +
                   elements_before(node, chunk.place.offset);
}

Access RowMemory::access_of(const ir::Node& node) const {
  const OperandType& type = program_.operands[node.operand];
  const int64_t columns = kernel_.schedule.chunk_columns;
  return {.count = columns * parts_of(node.dtype),
          .bytes = kernel_.is_aligned ? access_bytes(type, columns) : type.alignment()};
}

}  // namespace nj::cuda
