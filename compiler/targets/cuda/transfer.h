// Moves elements between memory and registers. This is PTX in both languages: left to themselves,
// their optimizers make a conditional load a branch and wait for the data inside it.
#pragma once

#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

// Elements that move between memory and registers, at most `bytes` at a time.
struct Access {
  int64_t count;
  int64_t bytes;
  bool defaults_to_nan = false;  // A load that is not wanted gives NaNs in place of zeros.
};

// For so many elements at a pointer that is aligned to their size, or to the widest access.
Access whole_access(const Term& pointer, int64_t count);

// Gives packed elements. Unless `wanted`, they are zeros and no memory is touched.
Term load(const Term& pointer, Access access, const Term& wanted);
Term load_one(const Term& pointer, const Term& wanted);

// Takes packed elements, or reals that it rounds or saturates to the pointer's type.
void store(const Term& pointer, Access access, const Term& elements);
void store_one(const Term& pointer, const Term& real);

// Stores reals at the same place in the shared memory of another block of the cluster.
void store_in_block(const Term& rank, const Term& pointer, const Term& reals);

// Moves the widest access's bytes from global to shared memory. They arrive by finish_copies().
void start_copy(const Term& to, const Term& from, const Term& wanted);
void finish_copies(Writer& writer);

// Asks for the sector at a pointer to be brought into the L2 cache.
void prefetch(const Term& pointer, const Term& wanted);

// A global pointer as one value. The optimizers would otherwise take its sum apart, and add up 64
// bits again for each constant offset from it.
Term fixed(const Term& pointer);

// These do nothing unless a launch is a programmatic dependent of the one before it. The first must
// come before any load or store in global memory, and the second lets the next kernel start.
void await_predecessor(Writer& writer);
void release_successor(Writer& writer);

}  // namespace nj::cuda
