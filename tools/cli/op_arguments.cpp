#include "tools/cli/op_arguments.h"

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/core/text.h"
#include "runtime/devices/device.h"

namespace nj::cli {
namespace {

using Need = Arguments::Need;

// A flag sets a key that is false by default, and a "no" flag clears one that is true.
enum class Form : uint8_t { word, number, list, json, flag, no_flag };

struct Key {
  std::string name;
  Form form;
  std::string help;
};

template <typename Value>
Key key_for(const normjit::detail::Key<Op, Value>& field) {
  Key key{.name = std::string(field.name), .form = Form::json, .help = std::string(field.help)};
  if constexpr (std::is_same_v<Value, bool>) {
    key.form = Op().*field.field ? Form::no_flag : Form::flag;
  } else if constexpr (std::is_arithmetic_v<Value>) {
    key.form = Form::number;
  } else if constexpr (std::is_same_v<Value, Gradients>) {
    key.form = Form::list;
  } else if constexpr (std::is_same_v<Value, DType>) {
    key.form = Form::word;
    key.help += ": " + join(dtype_names(is_plain));
  } else if constexpr (std::is_enum_v<Value>) {
    key.form = Form::word;
    key.help += ": " + join(normjit::detail::kNames<Value>);
  }
  return key;
}

std::vector<Key> all_keys() {
  std::vector<Key> keys;
  normjit::detail::for_each_key<Op>([&](const auto& field) { keys.push_back(key_for(field)); });
  return keys;
}

bool takes_no_value(const Key& key) {
  return key.form == Form::flag || key.form == Form::no_flag;
}

std::string flag_of(const Key& key) {
  std::string flag = (key.form == Form::no_flag ? "--no-" : "--") + key.name;
  std::ranges::replace(flag, '_', '-');
  return flag;
}

Json value_of(const Key& key, const std::string& text) {
  if (key.form == Form::json) {
    return Json::parse(text, flag_of(key));
  }
  if (key.form == Form::list) {
    const std::vector<std::string> items = split_list({text});
    return Json::Array(items.begin(), items.end());
  }
  if (key.form == Form::number) {
    double number = 0;
    if (!parse_number(text, number)) {
      reject("{} must be a number, not {}", flag_of(key), quote(text));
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

model::Input read_model_argument(const std::string& source) {
  if (is_inline_json(source)) {
    return {.json = Json::parse(source, "the inline JSON")};
  }
  return model::read_input(source == "-" ? "/dev/stdin" : source);
}

void OpArguments::declare(Arguments& arguments) {
  arguments.text("OP", source_, Need::optional,
                 "The op description: a JSON file, or inline JSON. The flags override its keys");
  for (const Key& key : all_keys()) {
    if (takes_no_value(key)) {
      arguments.flag(flag_of(key), flags_[key.name], key.help);
    } else {
      arguments.text(flag_of(key), texts_[key.name], Need::optional, key.help);
    }
  }
}

Json OpArguments::with_flags(Json description) const {
  if (!description.is_null()) {
    description.as_object("the op description");
  }
  if (description.find("model_type") != nullptr) {
    reject("OP is a model's config, not an op description; `normjit model` lists and runs its ops");
  }
  for (const Key& key : all_keys()) {
    if (takes_no_value(key) && flags_.at(key.name)) {
      description.set(key.name, key.form == Form::flag);
    } else if (!takes_no_value(key) && !texts_.at(key.name).empty()) {
      description.set(key.name, value_of(key, texts_.at(key.name)));
    }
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
  if (const std::string chosen = toolchain();
      !chosen.empty() && has_several_toolchains(target().family)) {
    options.set("toolchain", chosen);
  }
  return options;
}

}  // namespace nj::cli
