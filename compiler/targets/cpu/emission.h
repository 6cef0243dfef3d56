// What the parts of the CPU emitter share while they write one kernel.
#pragma once

#include <map>
#include <optional>

#include "compiler/targets/cpu/chunks.h"

namespace nj::cpu {

// Some of a row's columns. They begin where a stretch does, and end there or with the row.
struct Columns {
  Val begin;
  Val end;
};

class Emission {
 public:
  Emission(const ir::Program& row_program, const Processor& target, const Schedule& chosen,
           mlir_text::Conversions conversions)
      : program(row_program),
        processor(target),
        schedule(chosen),
        expressions(writer, program.arithmetic, conversions),
        chunks(writer, expressions, processor, schedule) {}

  Emission(const Emission&) = delete;
  Emission& operator=(const Emission&) = delete;

  // The width in whole chunks: the length of a row in scratch memory.
  int64_t padded_width() const;

  // Zero unless the rows are very wide.
  int64_t slice_count() const;
  // Those of the slice that an i64 names.
  Columns slice_columns(const Val& slice);

  // Writes loops over the stretches of `columns`, or of the whole row, that carry `initial` through
  // `body`. It gets a stretch's first column and its length.
  using StretchBody = std::function<Vals(const Val& column, int64_t count, const Vals& carried)>;
  Vals for_each_stretch(const std::optional<Columns>& columns, Vals initial,
                        const StretchBody& body);

  // Has LLVM compute both halves of a chunk here, and into registers.
  void pin(const Val& chunk);

  // Space on the stack.
  Val allocate(int64_t bytes);

  // A whole chunk of a row in scratch memory, whose lanes are stored in their own order.
  Val load_scratch(const Val& row, const Chunk& chunk, DType dtype);
  void store_scratch(const Val& row, const Chunk& chunk, const Val& value);

  // Loads the field at `offset` of the KernelArguments in %arguments.
  Val load_argument(size_t offset, const mlir_text::Type& type);
  // The same for the field at `offset` of an operand's buffer.
  Val load_buffer_field(size_t operand, size_t offset, const mlir_text::Type& type);

  const ir::Program& program;
  const Processor& processor;
  const Schedule& schedule;
  mlir_text::Writer writer;
  mlir_text::Expressions expressions;
  ChunkAccess chunks;
};

// What a sweep needs to know about the row that it goes over.
struct Row {
  struct Upcoming {
    Val row;
    int64_t bytes_ahead;
  };

  std::map<size_t, Val> pointers;       // To column 0 of each operand.
  std::map<size_t, Vals> table_rows;    // The same for a table, by each plane of its index.
  std::map<size_t, Val> has_place;      // For an indexed output, whether its index is in range.
  std::map<size_t, Val> run_strides;    // For an arranged output, the bytes from run to run.
  std::map<size_t, Upcoming> upcoming;  // For the operands to prefetch.
  // From KernelArguments::stream_alignments, for the outputs that this code can stream.
  std::map<size_t, Val> stream_alignments;
  // The scratch row of each staged value and, unless this is the only row, of each column sum.
  std::map<ir::Value, Val> scratch;
  std::map<ir::Value, Val> uniforms;  // The scalar and row values that are known so far.
};

// Writes `stores` so that they are skipped if the row has no place in the output.
void when_stored(mlir_text::Writer& writer, const Row& row, size_t operand,
                 const std::function<void()>& stores);

}  // namespace nj::cpu
