// Json to and from text, through RapidJSON.
#include <rapidjson/memorystream.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "runtime/core/error.h"
#include "runtime/core/json.h"
#include "runtime/core/json_mistakes.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

// Builds a Json from the reader's events. When it stops the reader, `problem` says why.
class Builder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Builder> {
 public:
  Json result;
  std::string problem;

  // NOLINTBEGIN(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)
  bool Null() { return add(Json()); }
  bool Bool(bool value) { return add(value); }
  bool String(const char* text, size_t size, bool /*copy*/) { return add(std::string(text, size)); }
  bool StartObject() { return open(true); }
  bool StartArray() { return open(false); }
  bool EndObject(size_t /*count*/) { return close(); }
  bool EndArray(size_t /*count*/) { return close(); }

  bool Key(const char* text, size_t size, bool /*copy*/) {
    open_.back().key.assign(text, size);
    return true;
  }

  // RapidJSON's own conversion misrounds some numbers and overruns a table on others.
  bool RawNumber(const char* text, size_t size, bool /*copy*/) {
    double value = 0;
    if (std::from_chars(text, text + size, value).ec != std::errc()) {
      problem = "The number is out of range.";
      return false;
    }
    return add(value);
  }
  // NOLINTEND(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)

 private:
  struct Container {
    bool is_object = false;
    Json::Array items;
    Json::Object members;
    std::map<std::string, size_t> positions;
    std::string key;
  };

  bool open(bool is_object) {
    if (open_.size() == Json::kMaxDepth) {
      problem = fmt::format("It is nested more than {} deep.", Json::kMaxDepth);
      return false;
    }
    open_.emplace_back().is_object = is_object;
    return true;
  }

  bool close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    return add(done.is_object ? Json(std::move(done.members)) : Json(std::move(done.items)));
  }

  bool add(Json value) {
    if (open_.empty()) {
      result = std::move(value);
      return true;
    }
    Container& parent = open_.back();
    if (!parent.is_object) {
      parent.items.push_back(std::move(value));
      return true;
    }
    const auto [entry, is_new] = parent.positions.emplace(parent.key, parent.members.size());
    if (is_new) {
      parent.members.emplace_back(parent.key, std::move(value));
    } else if (parent.members[entry->second].second != value) {
      problem = fmt::format("The key {} is given twice, with different values.", quote(parent.key));
      return false;
    }
    return true;
  }

  std::vector<Container> open_;
};

// The shortest text that reads back as `value`. Cache keys are hashed from it.
std::string number_text(double value) {
  if (std::isnan(value)) {
    return "NaN";
  }
  if (std::isinf(value)) {
    return value > 0 ? "Infinity" : "-Infinity";
  }
  return fmt::format("{}", value);
}

template <typename Writer>
void write(const Json& value, Writer& writer) {
  if (value.is_null()) {
    writer.Null();
  } else if (value.is_bool()) {
    writer.Bool(value.as_bool(""));
  } else if (value.is_number()) {
    const std::string text = number_text(value.as_number(""));
    writer.RawValue(text.data(), text.size(), rapidjson::kNumberType);
  } else if (value.is_string()) {
    const std::string& text = value.as_string("");
    writer.String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
  } else if (value.is_array()) {
    writer.StartArray();
    for (const Json& item : value.as_array("")) {
      write(item, writer);
    }
    writer.EndArray();
  } else {
    writer.StartObject();
    for (const auto& [key, member] : value.as_object("")) {
      writer.Key(key.data(), static_cast<rapidjson::SizeType>(key.size()));
      write(member, writer);
    }
    writer.EndObject();
  }
}

}  // namespace

Json Json::parse(std::string_view text, std::string_view what) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  if (text.find('\0') != std::string_view::npos) {
    reject("{} holds a zero byte, so it is not JSON in UTF-8; if it is UTF-16, save it as UTF-8",
           what);
  }
  constexpr unsigned kFlags = rapidjson::kParseNanAndInfFlag |
                              rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseValidateEncodingFlag;
  rapidjson::MemoryStream stream(text.data(), text.size());
  Builder builder;
  const rapidjson::ParseResult outcome = rapidjson::Reader().Parse<kFlags>(stream, builder);
  if (outcome.IsError()) {
    const std::string_view before = text.substr(0, outcome.Offset());
    const size_t line_start = before.rfind('\n') + 1;
    reject("{} is not valid JSON at line {}, column {}: {}", what,
           std::ranges::count(before, '\n') + 1, before.size() - line_start + 1,
           builder.problem.empty() ? name_json_mistake(text, outcome) : builder.problem);
  }
  return std::move(builder.result);
}

std::string Json::dump() const {
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer> writer(buffer);
  write(*this, writer);
  return {buffer.GetString(), buffer.GetSize()};
}

std::string Json::dump_indented() const {
  rapidjson::StringBuffer buffer;
  rapidjson::PrettyWriter<rapidjson::StringBuffer> writer(buffer);
  writer.SetIndent(' ', 2);
  write(*this, writer);
  return printable_lines({buffer.GetString(), buffer.GetSize()});
}

}  // namespace nj
