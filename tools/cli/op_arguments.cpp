#include "tools/cli/op_arguments.h"

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/core/text.h"
#include "runtime/devices/device.h"

namespace nj::cli {
namespace {

using Need = Arguments::Need;

enum class Form : uint8_t { word, number, list, json, flag };

struct Key {
  const char* name;
  Form form;
  const char* help;
};

const std::vector<Key> kKeys = {
    {"norm", Form::word, "rms, layer or l2"},
    {"hidden", Form::number, "The width of a row"},
    {"dtype", Form::word, "f16, bf16, f32, f64, c64 or c128"},
    {"dtypes", Form::json, R"(Types of single operands, such as {"weight": "f32"})"},
    {"eps", Form::number, "Added under the root"},
    {"bias", Form::flag, "Add a bias"},
    {"residual", Form::flag, "Add a residual first, and store the sum"},
    {"pre_bias", Form::flag, "Add a bias to x first"},
    {"x_scale", Form::number, "Multiply x by this first"},
    {"weight_offset", Form::number, "Added to the weight"},
    {"gate", Form::word, "none, before or after"},
    {"rounding", Form::word, "once or before_weight"},
    {"sum_rounding", Form::word, "stored, exact or input"},
    {"offset_rounding", Form::word, "exact or stored"},
    {"stats", Form::word, "none, output, input or partial"},
    {"quant", Form::json, R"(A quantized output, such as {"dtype": "i8", "scale": "row"})"},
    {"backward", Form::list, "The gradients wanted, such as x,weight,bias"},
};

std::string flag_of(std::string key) {
  std::ranges::replace(key, '_', '-');
  return "--" + key;
}

Json value_of(const Key& key, const std::string& text) {
  if (key.form == Form::json) {
    return Json::parse(text, flag_of(key.name));
  }
  if (key.form == Form::list) {
    const std::vector<std::string> items = split_list({text});
    return Json::Array(items.begin(), items.end());
  }
  if (key.form == Form::number) {
    double number = 0;
    if (!parse_number(text, number)) {
      reject("{} must be a number, not {}", flag_of(key.name), quote(text));
    }
    return number;
  }
  return text;
}

bool is_inline_json(const std::string& source) {
  const std::string_view text = trim(source);
  return text.starts_with('{') || text.starts_with('[');
}

}  // namespace

Json unless_empty(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

std::vector<std::string> split_list(const std::vector<std::string>& values) {
  std::vector<std::string> items;
  for (const std::string& item : split(join(values, ","), ',')) {
    items.emplace_back(trim(item));
  }
  return items;
}

bool names_a_file(const std::string& source) {
  return source != "-" && !is_inline_json(source);
}

Json read_json_argument(const std::string& source) {
  if (is_inline_json(source)) {
    return Json::parse(source, "the inline description");
  }
  return Json::parse(read_file(source == "-" ? "/dev/stdin" : source), source);
}

void OpArguments::declare(Arguments& arguments) {
  arguments.text("OP", source_, Need::optional,
                 "The op description: a JSON file, or inline JSON. The flags override its keys");
  for (const Key& key : kKeys) {
    if (key.form == Form::flag) {
      arguments.flag(flag_of(key.name), flags_[key.name], key.help);
    } else {
      arguments.text(flag_of(key.name), texts_[key.name], Need::optional, key.help);
    }
  }
  arguments.flag("--no-weight", no_weight_, "Apply no weight");
}

Json OpArguments::with_flags(Json description) const {
  if (!description.is_null()) {
    description.as_object("the op description");
  }
  if (description.find("model_type") != nullptr) {
    reject("OP is a model's config, not an op description; `normjit model` lists and runs its ops");
  }
  for (const Key& key : kKeys) {
    if (key.form == Form::flag && flags_.at(key.name)) {
      description.set(key.name, true);
    } else if (key.form != Form::flag && !texts_.at(key.name).empty()) {
      description.set(key.name, value_of(key, texts_.at(key.name)));
    }
  }
  if (no_weight_) {
    description.set("weight", false);
  }
  return description;
}

Op OpArguments::op() const {
  const Json description = with_flags(source_.empty() ? Json() : read_json_argument(source_));
  if (description.is_null() && source_.empty()) {
    reject(
        "give an op: a JSON file, inline JSON, or flags such as --norm rms --hidden 4096 --dtype "
        "bf16");
  }
  return parse_op(description);
}

void TargetArguments::declare(Arguments& arguments) {
  arguments.text("--target", target_, Need::optional,
                 "cpu, cuda or ascend, or an architecture such as cpu:aarch64 or cuda:sm_90");
  arguments.text("--toolchain", toolchain_, Need::optional, "For CUDA: nvrtc or mlir");
  arguments.text("--schedule", schedule_, Need::optional,
                 "Overrides of the target's schedule, as a JSON object");
}

std::string TargetArguments::toolchain() const {
  if (toolchain_.empty()) {
    return "";
  }
  const std::vector<std::string_view> known = toolchains_of(target().family);
  return std::string(known[Json(toolchain_).as_choice("the toolchain for " + target_, known)]);
}

Settings TargetArguments::schedule() const {
  return schedule_.empty() ? Settings()
                           : parse_settings(Json::parse(schedule_, "--schedule"), "--schedule");
}

Request TargetArguments::request(const Op& op) const {
  return {.op = op, .target = resolve(target()), .toolchain = toolchain(), .schedule = schedule()};
}

Json TargetArguments::context_options() const {
  Json options = Json::Object();
  if (const std::string chosen = toolchain(); !chosen.empty() && target().family == Family::cuda) {
    options.set("toolchain", chosen);
  }
  return options;
}

}  // namespace nj::cli
