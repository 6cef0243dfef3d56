// What the tests of the cache share: small kernels, files, and child processes.
#pragma once

#include <doctest/doctest.h>
#include <sys/types.h>

#include <cstdio>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "normjit/normjit.hpp"
#include "runtime/core/artifact.h"
#include "runtime/core/error.h"
#include "tests/support/contains.h"
#include "tests/support/temp_folder.h"

namespace nj::testing {

// ---- Kernels ----

// An f32 RMSNorm without a weight. Each width is another kernel.
Json small_op(int hidden = 8);
Request small_request(int hidden = 8, std::string_view target = "cpu");

// The bytes of that kernel's artifact, compiled once in a process.
const std::string& small_artifact(int hidden = 8, std::string_view target = "cpu");

// A context that the environment has no say in, without a disk cache unless `options` names one.
normjit::Context make_context(const Json::Object& options = {});

// Launches a kernel of small_op(), and throws unless the result is right.
void check_launch(const normjit::Kernel& kernel, int64_t rows = 2);

// Creates and checks small_op(hidden), and returns where it came from, such as "cache".
std::string serve(const normjit::Context& context, int hidden = 8,
                  const std::string& target = "cpu");

// A member of a kernel's description.
std::string described(const normjit::Kernel& kernel, std::string_view key);

// Adds ops to a bundle.
void make_bundle(const std::string& folder, const Json::Array& ops, const Json::Array& targets);

// The error that `action` throws; its status is NORMJIT_OK if there is none.
normjit::Error error_of(const std::function<void()>& action);

size_t count_lines(std::string_view text);

// ---- Files ----

void write_file(const std::string& path, std::string_view bytes);

// All that a folder holds, by name. Empty if there is no such folder.
std::map<std::string, std::string> files_in(const std::string& folder);

// The path that small_op(hidden) has in a cache, and in a bundle.
std::string cache_path(const std::string& folder, int hidden = 8);
std::string bundle_path(const std::string& folder, int hidden = 8, std::string_view target = "cpu");

// ---- Processes ----

// Sets a variable, or unsets it for no value, until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::optional<std::string>& value);
  ~ScopedVariable();
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> original_;
};

// What `action` writes to standard error.
std::string stderr_of(const std::function<void()>& action);

// A forked process, which runs `body` and exits: with 0, or with 1 if it throws. It is killed if it
// hangs. doctest does not see a child's assertions, so a body uses expect().
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  void kill() const;

  // The exit code, or minus the signal that ended it.
  int wait();

 private:
  pid_t pid_;
};

void expect(bool holds, std::string_view what);

// For a child: leaves root, whom permissions do not bind, for a user who owns no file.
void drop_root();

struct Outcome {
  int exit_code = 0;
  std::string out;
  std::string err;
};

// Runs a program to its end, with `variables` (NAME=VALUE) added to the environment.
Outcome run_program(const std::vector<std::string>& command,
                    const std::vector<std::string>& variables = {});

}  // namespace nj::testing
