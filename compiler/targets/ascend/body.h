// Prints a plan: what a kernel and a device function have in common.
#pragma once

#include <string>
#include <vector>

#include "compiler/targets/ascend/tiling.h"

namespace nj::ascend {

using Lines = std::vector<std::string>;

void append(Lines& lines, const Lines& more);
Lines braced(const std::string& head, const Lines& body);

class Body {
 public:
  Body(const ir::Program& program, const Tiling& tiling) : program_(program), tiling_(tiling) {}

  // The constants, the tiles in a LocalTensor<float> called `scratch`, and the setup.
  Lines start() const;

  // The work on the rows of a `batch`.
  Lines batch() const;

  // The calls of the section of this kind, if the plan has one.
  Lines section(Section::Kind kind) const;

 private:
  Lines tiles() const;
  std::string count_of_moved_weights() const;
  Lines pass(const std::string& head, const Section& section, std::string_view rows) const;
  Lines calls(const Section& section) const;
  std::string buffer_name(size_t buffer) const;

  const ir::Program& program_;
  const Tiling& tiling_;
};

}  // namespace nj::ascend
