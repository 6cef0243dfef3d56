// Moves rows that are not aligned to their chunks by the widest accesses all the same.
//
// A stretch of such a row passes through a window in shared memory, where it lies at the same
// distance from a multiple of 16 bytes as in global memory. So only the elements at its two edges
// move singly between the two. Each thread has its usual chunks, and the row its usual bits.
#pragma once

#include <span>

#include "compiler/targets/cuda/addresses.h"
#include "compiler/targets/cuda/chunks.h"

namespace nj::cuda {

// For one row. All of the row's threads must take part in each function.
class Windows {
 public:
  Windows(KernelState& kernel, RowAddresses& addresses, Term is_active);

  bool has(size_t operand) const;

  // Gives windows to the operands of these loads, or of these stores, in place of any earlier ones.
  void open(const std::vector<const ir::Node*>& nodes, std::span<const Chunk> stretch);
  // Copying in has two halves, so that other loads can start between them.
  void start_filling();
  void finish_filling();
  void drain();

  // Where a chunk of the stretch lies in the operand's window.
  Term at(const ir::Node& node, const Chunk& chunk) const;

 private:
  // Its places count elements, from the multiple of 16 bytes at or before the stretch.
  struct Window {
    Term global;
    Term shared;
    Term begin;
    Term end;
    Term exists;
    Term own;  // The thread's first chunk of the stretch.
    // What `end - begin` can be.
    int64_t least;
    int64_t most;
  };

  using Move = std::function<void(const Term& shared, const Term& global, const Term& wanted)>;

  Term hidden_zero();
  void for_each_vector(const Window& window, const Move& move) const;
  void for_each_edge(const Window& window, const Move& move) const;
  void meet() const;

  KernelState& kernel_;
  Writer& writer_;
  RowAddresses& addresses_;
  Term is_active_;
  int64_t first_byte_ = 0;
  bool is_in_use_;
  int64_t hidden_zeros_ = 0;
  int64_t first_chunk_ = 0;
  Term lane_;
  std::map<size_t, Window> open_;
  // The edges' elements, between the two halves of filling.
  std::vector<std::function<void()>> pending_;
};

}  // namespace nj::cuda
