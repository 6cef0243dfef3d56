// A kernel's work as calls of the primitives in templates/ascend/, on numbered temporaries.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/targets/ascend/chip.h"

namespace nj::ascend {

// Where the operands lie: a kernel's in global memory, a device function's in the Unified Buffer.
enum class Memory : uint8_t { global, local };

// How much of a row stays in the Unified Buffer.
enum class Residence : uint8_t {
  whole,     // Everything: a batch takes one or more whole rows.
  staged,    // The weights, and the values that a later sweep needs. The rest goes by in chunks.
  streamed,  // Only the column sums: each sweep loads and computes its chunks anew.
  spilled,   // Not even those: each chunk is added to the workspace.
};

// The kinds of scratch buffer. All of one kind have the same size and layout.
enum class Storage : uint8_t {
  tile,      // The batch's rows, or one chunk of its row.
  line,      // A whole row, which all rows of the batch share.
  values,    // One float for each row, or for each group.
  blocks,    // One data block for each of those, filled with its value.
  partials,  // The inner levels of a sum's tree.
  pending,   // The results of the chunks so far.
  incoming,  // A tile that borrows a buffer of the input queue.
  outgoing,  // Likewise of the output queue.
};

using Temporary = size_t;

// Which queue a call takes a buffer from, until it returns.
enum class Transfer : uint8_t { none, in, out };

// Printed as callee(result, inputs, work, rest).
struct Call {
  std::string callee;
  std::optional<Temporary> result = {};
  std::vector<Temporary> inputs = {};
  std::optional<Temporary> work = {};
  std::string rest = {};
  bool in_place = true;  // Whether the result may take the buffer of an input that ends here.
  Transfer transfer = Transfer::none;
  bool only_copies = false;  // A transfer of floats as they are.
};

struct Section {
  enum class Kind : uint8_t {
    setup,    // Once a core. Its lines and values last.
    clear,    // Before each run of rows. Its lines are the column sums.
    weights,  // Passes over the columns when the weights change. Its lines outlive the batch.
    values,   // Works on row values.
    sweep,    // Passes over the columns of the batch's rows.
    save,     // After each run of rows.
  };
  Kind kind;
  std::vector<Call> calls = {};
};

struct Plan {
  std::vector<Storage> temporaries;
  std::vector<Section> sections;  // In the order of their kinds; values and sweeps take turns.
  // The most buffers of each queue that are in use at once.
  int64_t busy_inputs = 1;
  int64_t busy_outputs = 1;
};

// The program has no `moments` nodes. One with pairs must be whole.
Plan make_plan(const ir::Program& program, const Chip& chip, Memory memory, Residence residence);

inline bool keeps_rows(Residence residence) {
  return residence == Residence::whole || residence == Residence::staged;
}

inline bool runs_in_chunks(const Section& section, Residence residence) {
  return residence != Residence::whole &&
         (section.kind == Section::Kind::weights || section.kind == Section::Kind::sweep);
}

// Whether it is an input that several rows share, and that the kernel keeps while they do.
inline bool is_weight(const OperandType& type) {
  return type.is_shared() && !type.is_output && !type.has_extent();
}

// What generated code calls one of the kernel's eps arguments.
std::string eps_name(int index);

// The name of a type in Ascend C.
std::string_view type_name(DType dtype);

}  // namespace nj::ascend
