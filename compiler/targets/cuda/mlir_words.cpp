#include "compiler/targets/cuda/mlir_words.h"

#include <fmt/core.h>

#include "runtime/core/text.h"

namespace nj::cuda {
namespace {

using mlir_text::Val;

// An operation that embeds PTX. It has `outputs` words as its first operands, and then `inputs`.
std::string inline_ptx(const std::vector<std::string>& lines, int64_t outputs,
                       const mlir_text::Vals& inputs, std::string_view result) {
  std::vector<std::string> constraints(static_cast<size_t>(outputs), "=r");
  for (const Val& input : inputs) {
    constraints.emplace_back(input.type.element == "i64" ? "l" : "r");
  }
  return fmt::format(
      R"(llvm.inline_asm has_side_effects "{{ {} }}", "{},~{{memory}}" {} : ({}) -> {})",
      join(lines, " "), join(constraints, ","), names_of(inputs), types_of(inputs), result);
}

}  // namespace

Val load_words(mlir_text::Writer& out, const std::vector<std::string>& lines,
               const mlir_text::Vals& inputs, int64_t count) {
  const std::vector<std::string> fields(static_cast<size_t>(count), "i32");
  const std::string type = count == 1 ? "i32" : fmt::format("!llvm.struct<({})>", join(fields));
  const Val loaded = out.define({type}, inline_ptx(lines, count, inputs, type));
  Val words = out.constant({"i32", count}, 0);
  for (int64_t index = 0; index < count; ++index) {
    const Val word = count == 1 ? loaded
                                : out.define({"i32"}, fmt::format("llvm.extractvalue {}[{}] : {}",
                                                                  loaded.name, index, type));
    words = out.define(words.type, fmt::format("vector.insert {}, {}[{}] : i32 into {}", word.name,
                                               words.name, index, words.type.text()));
  }
  return words;
}

void store_words(mlir_text::Writer& out, const std::vector<std::string>& lines, const Val& words,
                 const Val& address) {
  mlir_text::Vals inputs;
  for (int64_t index = 0; index < words.type.lanes; ++index) {
    inputs.push_back(out.define({"i32"}, fmt::format("vector.extract {}[{}] : i32 from {}",
                                                     words.name, index, words.type.text())));
  }
  inputs.push_back(address);
  out.line(inline_ptx(lines, 0, inputs, "()"));
}

}  // namespace nj::cuda
