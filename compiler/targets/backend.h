// What each target gives the compiler: from a row program to source, and from source to a binary.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/program.h"
#include "runtime/core/sections.h"
#include "runtime/core/settings.h"
#include "runtime/core/target.h"

namespace nj {

// A request, as a target sees it.
struct Job {
  ir::Program program;
  std::string arch;
  std::string toolchain;  // One of toolchains_of(family), or empty to let the target choose.
  Settings schedule;      // The user's overrides; their names are among `schedule_keys()`.
  // For a family that joins parts: the programs that run before `program`, in the same launch.
  std::vector<ir::Program> earlier_parts = {};
};

struct Compiled {
  Sections sections;  // "source", "binary", and any more that the launcher needs.
  Settings launch_rules;
  std::string toolchain;
  std::string toolchain_version;
  std::vector<Settings> earlier_rules = {};  // For each of the job's earlier parts.
};

// Stands for an operand of the program in an error's message, until the plug-in puts its name
// there.
inline std::string operand_in_message(size_t operand) {
  return "<operand " + std::to_string(operand) + ">";
}

// Each call fails with NORMJIT_UNSUPPORTED for a program that the target cannot compute, and with
// NORMJIT_UNAVAILABLE if it needs a toolchain that is missing. Calls may come from many threads.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::span<const std::string_view> schedule_keys() const = 0;

  // The overrides that tuning tries, each legal and each another kernel; the first are none.
  virtual std::vector<Settings> candidates(const Job& /*job*/) const { return {Settings()}; }
  // Whether the job's overrides leave every bit of the result as it is. Rejects illegal ones.
  virtual bool keeps_order(const Job& job) const { return job.schedule.empty(); }

  // Needs no toolchain.
  virtual std::string source(const Job& job) const = 0;
  virtual std::string assembly(const Job& job) const = 0;
  // A forward program as one device function, for kernels that users write.
  virtual std::string header(const Job& job) const;
  virtual Compiled compile(const Job& job) const = 0;

  // The version of one of toolchains_of(family), and where it was found if that can vary.
  virtual std::string describe_toolchain(std::string_view toolchain) const = 0;
};

const Backend& backend_for(Family family);

}  // namespace nj
