// The arguments that several subcommands share.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/core/request.h"
#include "runtime/model/input.h"
#include "tools/cli/command.h"

namespace nj::cli {

// OP, as a file or inline JSON, and the flags that make a description or override its keys.
class OpArguments {
 public:
  void declare(Arguments& arguments);
  Op op() const;

  // The two parts of op(), for a command whose OP may also be something else.
  const std::string& source() const { return source_; }
  Json with_flags(Json description) const;

 private:
  std::string source_;
  std::map<std::string, std::string> texts_;  // By key.
  std::map<std::string, bool> flags_;
};

// An option as JSON: null if it was not given.
Json unless_empty(const std::string& text);

// The items of an option that may be repeated, and whose values may be lists such as "a, b".
std::vector<std::string> split_list(const std::vector<std::string>& values);

// Whether an argument is neither inline JSON nor "-".
bool names_a_file(const std::string& source);

// Inline JSON, or the content of the file that `source` names ("-" is standard input).
Json read_json_argument(const std::string& source);

// The same where it may also be a model's folder, or a GGUF file.
model::Input read_model_argument(const std::string& source);

// --target, --toolchain and --schedule.
class TargetArguments {
 public:
  void declare(Arguments& arguments);

  // As the user named it: perhaps without an architecture.
  Target target() const { return parse_target(target_); }
  // Checked against the target; empty if the user named none.
  std::string toolchain() const;
  Settings schedule() const;

  // With the target resolved, which needs the device if it names no architecture.
  Request request(const Op& op) const;
  // The options of a context that compiles with the chosen toolchain.
  Json context_options() const;

 private:
  std::string target_ = "cpu";
  std::string toolchain_;
  std::string schedule_;
};

}  // namespace nj::cli
