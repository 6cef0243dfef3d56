// The `normjit` command.
#include <CLI/CLI.hpp>

#include "normjit/normjit.hpp"
#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "tools/cli/command.h"
#include "tools/cli/commit.h"

namespace nj::cli {
namespace {

constexpr int kBadInput = 2;

struct Entry {
  const char* name;
  const char* summary;
  const char* example;
  std::unique_ptr<Command> (*make)();
};

const std::vector<Entry> kCommands = {
    {"run", "Compile or load a kernel, check it against float64, and time it",
     "normjit run --norm rms --hidden 4096 --dtype bf16 --residual --rows 64", make_run_command},
    {"emit", "Print a kernel's row program, source or assembly",
     "normjit emit --norm layer --hidden 768 --dtype f16 --target cuda:sm_90 --stage source",
     make_emit_command},
    {"model", "List the norms of a model as ops, from its config.json",
     "normjit model config.json --dtype bf16 --json", make_model_command},
    {"precompile", "Compile the kernels of models and ops into a bundle",
     "normjit precompile config.json --target cpu:x86-64-v3 --output bundle",
     make_precompile_command},
    {"cache", "List, verify, prune or clear stored kernels", "normjit cache prune --max-size 200MB",
     make_cache_command},
    {"tune", "Find and store the fastest schedule of an op, or of a model's ops",
     "normjit tune --norm rms --hidden 4096 --dtype bf16 --rows 1,64", make_tune_command},
    {"doctor", "Say which targets work here, and why the others do not",
     "normjit doctor --target cpu", make_doctor_command},
    {"paths", "Say where the headers, the library, the CMake package and the manual are",
     "normjit paths lib", make_paths_command},
};

std::string example_footer(const Entry& entry) {
  return fmt::format("Example:\n  {}", entry.example);
}

class SubcommandArguments final : public Arguments {
 public:
  explicit SubcommandArguments(CLI::App& app) : app_(app) {}

  void flag(const std::string& name, bool& value, const std::string& help) override {
    app_.add_flag(name, value, help);
  }

  void number(const std::string& name, int64_t& value, int64_t lowest, int64_t highest,
              const std::string& help) override {
    // The library would read a leading zero as the mark of an octal number.
    const auto without_leading_zeros = [](const std::string& text) {
      return text.substr(std::min(text.find_first_not_of('0'), text.empty() ? 0 : text.size() - 1));
    };
    app_.add_option(name, value, help)
        ->transform(without_leading_zeros)
        ->check(CLI::Range(lowest, highest).description(""));
  }

  void text(const std::string& name, std::string& value, Need need,
            const std::string& help) override {
    app_.add_option(name, value, help)->required(need == Need::required)->capture_default_str();
  }

  void texts(const std::string& name, std::vector<std::string>& values, Need need,
             const std::string& help) override {
    app_.add_option(name, values, help)
        ->required(need == Need::required)
        ->allow_extra_args(!name.starts_with('-'));
  }

 private:
  CLI::App& app_;
};

// The arguments as the library takes them: the last one first. It would cut an array of JSON
// objects at its commas, as a list of its own, unless something follows the closing bracket.
std::vector<std::string> prepare_words(int argc, char** argv) {
  std::vector<std::string> words;
  for (int index = argc - 1; index > 0; --index) {
    std::string& word = words.emplace_back(argv[index]);
    if (word.starts_with('[') && word.ends_with(']') && word.find('{') != std::string::npos) {
      word += ' ';
    }
  }
  return words;
}

int dispatch(int argc, char** argv) {
  CLI::App app("A JIT compiler for normalization kernels.", "normjit");
  app.set_version_flag("--version",
                       fmt::format("normjit {} (commit {})", normjit_version(), source_commit()));
  app.footer(example_footer(kCommands.front()));
  app.require_subcommand(0, 1);
  app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
    return CLI::FailureMessage::simple(failed,
                                       CLI::Error(error.get_name(), printable(error.what())));
  });
  std::map<const CLI::App*, std::unique_ptr<Command>> commands;
  for (const Entry& entry : kCommands) {
    CLI::App* subcommand = app.add_subcommand(entry.name, entry.summary);
    subcommand->footer(example_footer(entry));
    SubcommandArguments arguments(*subcommand);
    commands[subcommand] = entry.make();
    commands[subcommand]->declare(arguments);
  }
  try {
    app.parse(prepare_words(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadInput;
  }
  return commands.at(app.get_subcommands().front())->run();
}

// Output that was lost, as to a full disk, is a failure whatever else happened.
int finish(int status) {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) {
    return status;
  }
  std::fputs("normjit: cannot write to standard output\n", stderr);
  return 1;
}

int report(normjit_status status, const char* message) {
  if (std::ferror(stdout) != 0) {
    return finish(1);
  }
  std::fprintf(stderr, "normjit: %s\n", message);
  return status == NORMJIT_INVALID_ARGUMENT ? kBadInput : 1;
}

}  // namespace
}  // namespace nj::cli

int main(int argc, char** argv) {
  try {
    return nj::cli::finish(nj::cli::dispatch(argc, argv));
  } catch (const normjit::Error& error) {
    return nj::cli::report(error.status(), error.what());
  } catch (...) {
    std::string message;
    const normjit_status status = nj::describe_current_exception(message);
    return nj::cli::report(status, message.c_str());
  }
}
