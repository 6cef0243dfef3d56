// normjit model
#include "runtime/model/model.h"

#include <fmt/core.h>

#include <cstdio>

#include "runtime/core/text.h"
#include "tools/cli/op_arguments.h"
#include "tools/cli/trial.h"

namespace nj::cli {
namespace {

void print_sites(const model::ModelOp& entry) {
  const char* label = "sites";
  for (const std::string& site : entry.sites) {
    fmt::print("  {:<7} {}\n", label, printable(site));
    label = "";
  }
}

class ModelCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    using Need = Arguments::Need;
    arguments.text("CONFIG", config_, Need::required,
                   "A config.json, params.json or GGUF file; a model's folder; or inline JSON");
    arguments.text("--dtype", dtype_, Need::optional,
                   "The model's type; by default the config's, or f32 if it names none");
    arguments.text("--families", families_, Need::optional,
                   "A JSON file of further model families");
    arguments.flag("--fusions", fusions_,
                   "Also list chains of steps, and the norms with quantized outputs");
    arguments.flag("--json", json_, "Print the result as JSON");
    arguments.flag("--run", run_, "Also compile or load each kernel, check it and time it");
    trial_.declare(arguments);
  }

  int run() override {
    const model::Model model =
        model::describe(read_model_argument(config_),
                        model::parse_options(Json::Object{{"dtype", unless_empty(dtype_)},
                                                          {"families", unless_empty(families_)},
                                                          {"fusions", fusions_}}));
    if (model.dtype_is_default) {
      fmt::print(stderr, "normjit: the config names no dtype, so this is for {}; see --dtype\n",
                 name_of(model.dtype));
    }
    for (const std::string& note : model.notes) {
      fmt::print(stderr, "normjit: {}\n", note);
    }
    return (json_ ? print_json(model) : print_text(model)) ? 0 : 1;
  }

 private:
  // Both return whether every kernel that they ran passed its check.
  bool print_json(const model::Model& model) const {
    bool passed = true;
    Json::Array items = to_json(model).as_array("ops");
    for (size_t index = 0; run_ && index < items.size(); ++index) {
      const Trial trial = trial_.run(model.ops[index].op);
      items[index].set("run", to_json(trial));
      passed = passed && trial.verdict.passed();
    }
    fmt::print("{}\n", Json(items).dump_indented());
    return passed;
  }

  bool print_text(const model::Model& model) const {
    bool passed = true;
    fmt::print("{} in {}: {} ops\n", printable(model.family), name_of(model.dtype),
               model.ops.size());
    for (const model::ModelOp& entry : model.ops) {
      fmt::print("\n");
      if (run_) {
        const Trial trial = trial_.run(entry.op);
        print_trial(trial);
        passed = passed && trial.verdict.passed();
      } else {
        fmt::print("{}\n", nj::to_json(entry.op).dump());
      }
      print_sites(entry);
    }
    return passed;
  }

  std::string config_;
  std::string dtype_;
  std::string families_;
  bool fusions_ = false;
  bool json_ = false;
  bool run_ = false;
  TrialArguments trial_;
};

}  // namespace

std::unique_ptr<Command> make_model_command() {
  return std::make_unique<ModelCommand>();
}

}  // namespace nj::cli
