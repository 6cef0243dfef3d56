// One batch of a kernel as calls of the primitives in templates/ascend/, on numbered temporaries.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/targets/ascend/chip.h"

namespace nj::ascend {

// How much of a row stays in the Unified Buffer.
enum class Residence : uint8_t {
  whole,     // Everything: a batch takes one or more whole rows.
  staged,    // The weights, and the values that a later sweep needs. The rest goes by in chunks.
  streamed,  // Nothing: each sweep loads and computes its chunks anew.
};

// The kinds of scratch buffer. All of one kind have the same size and layout.
enum class Storage : uint8_t {
  tile,      // The batch's rows, or one chunk of its row.
  line,      // A whole row, which all rows of the batch share.
  values,    // One float for each row, or for each group.
  blocks,    // One data block for each of those, filled with its value.
  partials,  // The inner levels of a sum's tree.
  pending,   // The results of the chunks so far.
};

using Temporary = size_t;

// Printed as callee(result, inputs, work, rest).
struct Call {
  std::string callee;
  std::optional<Temporary> result = {};  // May take the buffer of an input that ends here.
  std::vector<Temporary> inputs = {};
  std::optional<Temporary> work = {};
  std::string rest = {};
};

struct Section {
  enum class Kind : uint8_t {
    weights,  // Passes over the columns when the weights change. Its lines outlive the batch.
    values,   // Works on row values.
    sweep,    // Passes over the columns of the batch's rows.
  };
  Kind kind;
  std::vector<Call> calls = {};
};

struct Plan {
  std::vector<Storage> temporaries;
  std::vector<Section> sections;
};

// The program has no `moments` nodes.
Plan make_plan(const ir::Program& program, const Chip& chip, Residence residence);

// What generated code calls one of the kernel's eps arguments.
std::string eps_name(int index);

// The name of a type in Ascend C.
std::string_view type_name(DType dtype);

}  // namespace nj::ascend
