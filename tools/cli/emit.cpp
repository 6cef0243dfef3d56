// normjit emit
#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "runtime/cache/compiler_client.h"
#include "runtime/core/short_form.h"
#include "runtime/core/text.h"
#include "tools/cli/op_arguments.h"

namespace nj::cli {
namespace {

constexpr auto kStages =
    std::to_array<std::string_view>({"steps", "ir", "source", "asm", "header"});

// The op as a description with steps, one to a line.
std::string print_steps(const Op& op) {
  const Json description = to_json(in_steps(op));
  std::vector<std::string> members;
  for (const auto& [key, value] : description.as_object("the op")) {
    std::string text = value.dump();
    if (key == "steps" || key == "parts") {
      std::vector<std::string> lines;
      std::ranges::transform(value.as_array(key), std::back_inserter(lines), &Json::dump);
      text = fmt::format("[\n  {}]", join(lines, ",\n  "));
    }
    members.push_back(fmt::format(R"("{}": {})", key, text));
  }
  return fmt::format("{{{}}}\n", join(members));
}

class EmitCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    op_.declare(arguments);
    target_.declare(arguments);
    arguments.text("--stage", stage_, Arguments::Need::optional,
                   "steps, ir, source, asm or header");
  }

  int run() override {
    const std::string_view stage = kStages.at(Json(stage_).as_choice("--stage", kStages));
    const Op op = op_.op();
    fmt::print("{}", stage == "steps" ? print_steps(op) : emit(target_.request(op), stage));
    return 0;
  }

 private:
  OpArguments op_;
  TargetArguments target_;
  std::string stage_ = "source";
};

}  // namespace

std::unique_ptr<Command> make_emit_command() {
  return std::make_unique<EmitCommand>();
}

}  // namespace nj::cli
