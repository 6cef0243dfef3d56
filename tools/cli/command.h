// A subcommand of `normjit`. Only main.cpp sees the command-line library, which is slow to build.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace nj::cli {

// Binds arguments to variables, which keep their values as defaults. A name such as "--rows" is an
// option, and one such as "OP" is positional.
class Arguments {
 public:
  enum class Need : uint8_t { optional, required };

  virtual ~Arguments() = default;

  virtual void flag(const std::string& name, bool& value, const std::string& help) = 0;
  virtual void number(const std::string& name, int64_t& value, int64_t lowest, int64_t highest,
                      const std::string& help) = 0;
  virtual void text(const std::string& name, std::string& value, Need need,
                    const std::string& help) = 0;
  // An option takes one value each time that it is given; a positional takes all that are left.
  virtual void texts(const std::string& name, std::vector<std::string>& values, Need need,
                     const std::string& help) = 0;
};

class Command {
 public:
  virtual ~Command() = default;

  virtual void declare(Arguments& arguments) = 0;

  // Returns the exit status: 0, or 1 if a check failed. An Error that it throws is printed, and
  // gives 2 for bad input and 1 otherwise.
  virtual int run() = 0;
};

std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_emit_command();
std::unique_ptr<Command> make_model_command();
std::unique_ptr<Command> make_precompile_command();
std::unique_ptr<Command> make_cache_command();
std::unique_ptr<Command> make_tune_command();
std::unique_ptr<Command> make_doctor_command();
std::unique_ptr<Command> make_paths_command();

}  // namespace nj::cli
