#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "compiler/targets/ascend/body.h"
#include "compiler/targets/ascend/emit.h"
#include "compiler/targets/ascend/preamble.h"
#include "compiler/targets/template.h"
#include "embedded/templates/ascend/kernel.asc.h"
#include "runtime/core/ascend_abi.h"
#include "runtime/core/text.h"

namespace nj::ascend {
namespace {

struct Parameter {
  std::string_view type;
  std::string name;
};

class KernelEmitter {
 public:
  KernelEmitter(const ir::Program& program, const Chip& chip, const Tiling& tiling)
      : program_(program),
        chip_(chip),
        tiling_(tiling),
        body_(program, tiling),
        sinks_(sinks_of(program, chip, tiling)) {
    for (size_t operand = 0; operand < program.operands.size(); ++operand) {
      if (program.operands[operand].is_column_sum()) {
        sums_.push_back(operand);
      }
    }
  }

  std::string source() const {
    Json::Array entries{Json::Object{{"entry", kEntryName}, {"function", "run_rows"}}};
    if (!sums_.empty()) {
      entries.emplace_back(Json::Object{{"entry", kFinishName}, {"function", "finish_sums"}});
    }
    return render(embedded::templates_ascend_kernel_asc,
                  Json::Object{{"chip", chip_.name},
                               {"tiling", describe_tiling(program_, chip_, tiling_)},
                               {"primitives", primitives_for(program_, chip_, tiling_)},
                               {"parameters", list_parameters(true)},
                               {"arguments", list_parameters(false)},
                               {"operands", join(operands(), "\n")},
                               {"body", join(run_rows(), "\n")},
                               {"has_sums", !sums_.empty()},
                               {"finish_sums", join(finish_sums(), "\n")},
                               {"entries", std::move(entries)},
                               {"qualifier", chip_.has_vector_cores ? "__vector__" : "__aicore__"},
                               {"declares_task_type", !chip_.has_vector_cores}});
  }

 private:
  std::string name(size_t operand) const { return program_.operand_name(operand); }
  std::string_view type(size_t operand) const {
    return type_name(program_.operands[operand].dtype);
  }

  // One list for each struct of the ABI.
  std::vector<std::vector<Parameter>> parameters() const {
    std::vector<std::vector<Parameter>> structs;
    structs.reserve(program_.operands.size());
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      structs.push_back({{"GM_ADDR", name(operand) + "_data"},
                         {"int64_t", name(operand) + "_outer"},
                         {"int64_t", name(operand) + "_inner"}});
    }
    structs.push_back({{"int64_t", "outer"}, {"int64_t", "inner"}});
    for (const std::string& eps : eps_names(program_)) {
      structs.back().push_back({"float", eps});
    }
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      if (program_.operands[operand].has_extent()) {
        structs.emplace_back();
        for (const char* field : {"_count", "_stride", "_page_size", "_page_stride"}) {
          structs.back().push_back({"int64_t", name(operand) + field});
        }
      }
    }
    if (!sums_.empty()) {
      structs.push_back({{"GM_ADDR", "workspace"}, {"int64_t", "groups"}, {"int64_t", "splits"}});
    }
    return structs;
  }

  std::string list_parameters(bool with_types) const {
    Lines lines;
    for (const std::vector<Parameter>& fields : parameters()) {
      Lines items;
      for (const Parameter& field : fields) {
        items.push_back(with_types ? fmt::format("{} {}", field.type, field.name) : field.name);
      }
      lines.push_back(join(items));
    }
    return join(lines, ",\n");
  }

  Lines operands() const {
    Lines lines;
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      lines.push_back(fmt::format("Operand<{1}> {0}({0}_data, {0}_outer, {0}_inner);",
                                  name(operand), type(operand)));
      if (program_.operands[operand].has_extent()) {
        lines.push_back(fmt::format(
            "const Axis {0}_axis{{{0}_count, {0}_stride, {0}_page_size, {0}_page_stride}};",
            name(operand)));
      }
    }
    // A slot of the workspace has a row of floats for each sum.
    int64_t offset = 0;
    for (const size_t operand : sums_) {
      lines.push_back(
          fmt::format("const Sum<{1}> {0}_sum{{{0}, Operand<float>(workspace + {2}, 0, {3})}};",
                      name(operand), type(operand), offset, std::ssize(sums_) * program_.width));
      offset += program_.width * size_of(DType::f32);
    }
    lines.emplace_back("TPipe pipe;");
    return lines;
  }

  Lines run_rows() const {
    Lines lines = buffers();
    lines.emplace_back();
    append(lines, body_.start());
    lines.emplace_back();
    append(lines, most_rows());
    if (sums_.empty()) {
      append(lines, batches("share_of(outer * inner, GetBlockIdx(), GetBlockNum())"));
    } else {
      append(lines, runs());
    }
    for (const Sink& sink : sinks_) {
      if (sink.kind != Sink::Kind::queue) {
        lines.push_back(name(sink.operand) + "_sink.finish();");
      }
    }
    return lines;
  }

  Lines buffers() const {
    Lines lines;
    for (const Queue& queue : queues_of(program_, chip_, tiling_)) {
      lines.push_back(fmt::format("{} {};", queue.type, queue.name));
      lines.push_back(
          fmt::format("pipe.InitBuffer({}, {}, {});", queue.name, queue.buffers, queue.bytes));
    }
    for (const Sink& sink : sinks_) {
      lines.push_back(declare(sink));
    }
    lines.emplace_back("TBuf<TPosition::VECCALC> scratch_buffer;");
    lines.push_back(
        fmt::format("pipe.InitBuffer(scratch_buffer, {});", scratch_bytes_of(program_, tiling_)));
    lines.emplace_back("const LocalTensor<float> scratch = scratch_buffer.Get<float>();");
    return lines;
  }

  std::string declare(const Sink& sink) const {
    const size_t operand = sink.operand;
    if (sink.kind == Sink::Kind::gatherer) {
      return fmt::format("Gatherer<{}> {}_sink(pipe, {}, {});", type(operand), name(operand),
                         sink.batches, sink.pitch);
    }
    if (sink.kind == Sink::Kind::block_writer) {
      return fmt::format("BlockWriter<{}> {}_sink(pipe, outer * inner, {});", type(operand),
                         name(operand), program_.operands[operand].width);
    }
    return fmt::format("OutputQueue& {}_sink = value_outputs;", name(operand));
  }

  Lines most_rows() const {
    Lines conditions;
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      const OperandType& spec = program_.operands[operand];
      if (is_weight(spec)) {
        conditions.push_back(name(operand) + "_inner == 0");
      } else if (spec.is_output && !spec.is_wide()) {
        conditions.push_back(fmt::format("{}_inner == {}", name(operand), spec.width));
        if (spec.has_extent()) {
          conditions.push_back(name(spec.index) + "_inner == 0");
        }
      }
    }
    if (tiling_.rows == 1 || conditions.empty()) {
      return {fmt::format("const uint32_t most_rows = {};", tiling_.rows)};
    }
    return {
        "// Rows go together if they share their weights and their statistics lie side by side.",
        fmt::format("const uint32_t most_rows = {} ? {} : 1;", join(conditions, " && "),
                    tiling_.rows)};
  }

  Lines batches(std::string_view range) const {
    Lines lines{fmt::format("Batch batch({}, inner, most_rows);", range)};
    append(lines, braced("while (batch.advance())", body_.batch()));
    return lines;
  }

  Lines runs() const {
    // The floats that a buffer of either queue can hold.
    const std::vector<Queue> queues = queues_of(program_, chip_, tiling_);
    const int64_t piece = std::min(queues[0].bytes, queues[1].bytes) / size_of(DType::f32);
    Lines lines{fmt::format("constexpr uint32_t kPiece = {};", piece),
                fmt::format("Run run(outer * inner, groups, splits, {});",
                            tiling_.residence != Residence::spilled)};
    Lines run = body_.section(Section::Kind::clear);
    append(run, batches("run.rows"));
    append(run, body_.section(Section::Kind::save));
    append(lines, braced("while (run.advance())", run));
    return lines;
  }

  Lines finish_sums() const {
    Lines lines{fmt::format("Finisher finisher(pipe, groups, splits, {});", program_.width)};
    for (const size_t operand : sums_) {
      lines.push_back(fmt::format("finisher.finish({}_sum);", name(operand)));
    }
    return lines;
  }

  const ir::Program& program_;
  const Chip& chip_;
  const Tiling& tiling_;
  Body body_;
  std::vector<Sink> sinks_;
  std::vector<size_t> sums_;  // The operands that are column sums.
};

}  // namespace

std::string emit_kernel(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  return KernelEmitter(program, chip, tiling).source();
}

}  // namespace nj::ascend
