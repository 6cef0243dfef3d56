// Short forms keep the canonical text, the key and the operands that commit f6472b5 gave them. The
// fixture has a line for each of that commit's random ops, with those three apart by tabs.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "runtime/core/file.h"
#include "runtime/core/request.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

std::string line_for(const Op& op) {
  std::vector<std::string> operands;
  for (const OperandSpec& spec : operands_of(op)) {
    operands.push_back(fmt::format("{}{}@{}:{}:{}:{}", spec.is_output ? ">" : "", spec.name,
                                   index_of(spec.slot), name_of(spec.dtype),
                                   static_cast<int>(spec.layout), spec.width));
  }
  const std::string key = key_of({.op = op, .target = parse_target("cpu:x86-64-v3")});
  return fmt::format("{}\t{}\t{}", to_json(op).dump(), key, join(operands, " "));
}

TEST_CASE("short forms have the keys and the operands of the release") {
  const std::vector<std::string> lines = split(read_file(NORMJIT_FIXTURES "/f6472b5.tsv"), '\n');
  REQUIRE(lines.size() == 400);
  for (const std::string& line : lines) {
    CHECK(line_for(parse_op_text(split(line, '\t').front())) == line);
  }
}

}  // namespace
}  // namespace nj
