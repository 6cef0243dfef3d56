#include "runtime/core/json_mistakes.h"

#include <fmt/core.h>
#include <rapidjson/error/en.h>

#include <algorithm>
#include <array>

#include "runtime/core/text.h"

namespace nj {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNumberStarts = "0123456789+-.";
constexpr std::string_view kWordLetters =
    "0123456789+-._abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

constexpr auto kCurlyQuotes =
    std::to_array<std::string_view>({"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"});

constexpr std::string_view kCutOff =
    "The text ends too early: it is cut off, or lacks a closing bracket or quote.";
constexpr std::string_view kCurly = "Curly quotes must be straight double quotes (\").";
constexpr std::string_view kComment = "JSON has no comments.";
constexpr std::string_view kInvisible =
    "An invisible character, such as a no-break space, stands here; remove it.";

struct Hint {
  std::string_view text;
  std::string_view advice;
};

// By how the text goes on where the parser stopped.
constexpr auto kStrayText = std::to_array<Hint>({
    {"//", kComment},
    {"/*", kComment},
    {"#", kComment},
    {"'", "Single quotes must be double quotes (\")."},
    {"\\\"", "A quote around a key or a string takes no backslash."},
    {"```", "Remove the Markdown fence (```) around the JSON."},
    {"(", "A list takes square brackets, not parentheses."},
    {";", "JSON has no semicolons; commas separate its items."},
    {"=", "A colon, not an equals sign, follows a key."},
    {"\u00a0", kInvisible},
    {"\u202f", kInvisible},
    {"\u200b", kInvisible},
    {"\ufeff", kInvisible},
    {"\u2212", "A minus sign must be the plain hyphen (-)."},
    {"\u2013", "A minus sign must be the plain hyphen (-)."},
});

// What a failed download leaves in a config's place.
constexpr auto kOtherFiles = std::to_array<Hint>({
    {"<", "It looks like a web page or XML; download the raw file."},
    {"version https://git-lfs", "It is a Git LFS pointer; fetch the file with git lfs pull."},
});

// Other languages' words, in lower case, and JSON's for them.
constexpr auto kSpellings = std::to_array<Hint>({
    {"true", "true"},
    {"false", "false"},
    {"null", "null"},
    {"none", "null"},
    {"nil", "null"},
    {"undefined", "null"},
    {"nan", "NaN"},
    {"inf", "Infinity"},
    {"-inf", "-Infinity"},
});

bool starts_with_any(std::string_view text, std::string_view letters) {
  return !text.empty() && letters.find(text.front()) != std::string_view::npos;
}

bool ends_with_any(std::string_view text, std::string_view letters) {
  return !text.empty() && letters.find(text.back()) != std::string_view::npos;
}

// The place where the parser stopped.
struct Place {
  rapidjson::ParseErrorCode code;
  std::string_view before;
  std::string_view word;  // The bare word or number that it stopped in, if any.
  std::string_view after;
};

Place find_place(std::string_view text, const rapidjson::ParseResult& failure) {
  const size_t offset = std::min(failure.Offset(), text.size());
  const size_t start = text.substr(0, offset).find_last_not_of(kWordLetters) + 1;
  const size_t end = std::min(text.find_first_not_of(kWordLetters, offset), text.size());
  // A word that ends at the place was read well, unless it is what the parser complains of.
  const bool is_blamed = end > offset || failure.Code() == rapidjson::kParseErrorValueInvalid ||
                         failure.Code() == rapidjson::kParseErrorNumberMissFraction ||
                         failure.Code() == rapidjson::kParseErrorNumberMissExponent;
  const size_t first = is_blamed ? start : offset;
  return {.code = failure.Code(),
          .before = text.substr(0, first),
          .word = text.substr(first, end - first),
          .after = text.substr(end)};
}

// Each of these gives an empty text if the mistake is not of its kind.

std::string_view name_in_string(std::string_view rest, rapidjson::ParseErrorCode code) {
  if (code == rapidjson::kParseErrorStringMissQuotationMark) {
    return kCutOff;
  }
  if (code != rapidjson::kParseErrorStringEscapeInvalid &&
      code != rapidjson::kParseErrorStringUnicodeEscapeInvalidHex &&
      code != rapidjson::kParseErrorStringInvalidEncoding) {
    return {};
  }
  if (rest.find('"') == std::string_view::npos && trim(rest) == rest) {
    return kCutOff;
  }
  if (starts_with_any(rest, "\r\n")) {
    return "A string lacks its closing quote, or holds a line break that must be written \\n.";
  }
  if (rest.starts_with('\\')) {
    return "A backslash in a string must be doubled (\\\\).";
  }
  return static_cast<unsigned char>(rest.front()) < ' '
             ? "A tab or another control character in a string must be escaped, as in \\t."
             : "The text is not UTF-8; save it as UTF-8.";
}

std::string_view name_stray_text(const Place& place) {
  for (const auto& [start, advice] : kStrayText) {
    if (place.after.starts_with(start) && (place.word.empty() || start.size() > 2)) {
      return advice;
    }
  }
  return {};
}

// A curly closing quote leaves its string open, so the parser stops later: at the end of the line,
// or just after the next straight quote.
bool blames_curly_quote(const Place& place) {
  std::string_view string = place.before.substr(place.before.rfind('\n') + 1);
  const bool is_after_string = string.ends_with('"') && !place.word.empty();
  const bool is_in_string = std::ranges::count(string, '"') % 2 == 1;
  string.remove_suffix(is_after_string ? 1 : 0);
  string.remove_prefix(string.rfind('"') + 1);
  return std::ranges::any_of(kCurlyQuotes, [&](std::string_view curly) {
    return place.after.starts_with(curly) ||
           ((is_after_string || is_in_string) && string.find(curly) != std::string_view::npos);
  });
}

std::string_view name_punctuation(const Place& place) {
  const std::string_view previous = trim(place.before);
  const std::string_view next = place.word.empty() ? place.after : place.word;
  if (previous.ends_with(',') && starts_with_any(next, "}]")) {
    return "A trailing comma stands before this bracket; remove it.";
  }
  if (ends_with_any(previous, ",[{") && next.starts_with(',')) {
    return "There is a comma too many.";
  }
  if (previous.ends_with(':') && starts_with_any(next, ",}]")) {
    return "A value is missing after the colon.";
  }
  if (place.code == rapidjson::kParseErrorObjectMissColon) {
    return "A colon is missing after the key.";
  }
  if (place.code != rapidjson::kParseErrorObjectMissCommaOrCurlyBracket &&
      place.code != rapidjson::kParseErrorArrayMissCommaOrSquareBracket) {
    return {};
  }
  if (starts_with_any(next, "}]") || next.starts_with(':')) {
    return "The brackets do not match: one is missing, or is of the wrong kind.";
  }
  if (place.word.empty()) {
    return starts_with_any(next, "\"{[") ? "A comma is missing before this item." : "";
  }
  if (place.before.ends_with('"')) {
    return "A string before this lacks its closing quote, or holds a quote without a backslash.";
  }
  return ends_with_any(previous, ":,[") ? "" : "A comma is missing before this item.";
}

std::string name_word(const Place& place) {
  const std::string shown = quote(place.word);
  if (place.code == rapidjson::kParseErrorObjectMissName) {
    const bool splits_number =
        place.before.ends_with(',') && starts_with_any(place.word, kDigits) &&
        ends_with_any(place.before.substr(0, place.before.size() - 1), kDigits);
    return splits_number ? "A number holds no comma; write it as 4096 or 0.5."
                         : fmt::format("The key {} needs double quotes around it.", shown);
  }
  const auto* spelling = std::ranges::find(kSpellings, to_lower(place.word), &Hint::text);
  if (spelling != kSpellings.end()) {
    return fmt::format("Write {} in place of {}.", spelling->advice, place.word);
  }
  if (starts_with_any(place.word, kNumberStarts)) {
    return fmt::format("{} is not a number as JSON writes them, such as 4096, 0.5 or 1e-5.", shown);
  }
  if (trim(place.before).empty()) {
    return fmt::format("It starts with {}, where JSON has an opening bracket.", shown);
  }
  return fmt::format("The string {} needs double quotes around it.", shown);
}

}  // namespace

std::string name_json_mistake(std::string_view text, const rapidjson::ParseResult& failure) {
  if (trim(text).empty()) {
    return "It is empty.";
  }
  for (const auto& [start, advice] : kOtherFiles) {
    if (trim(text).starts_with(start)) {
      return std::string(advice);
    }
  }
  const Place place = find_place(text, failure);
  if (blames_curly_quote(place)) {
    return std::string(kCurly);
  }
  const std::string_view rest = text.substr(std::min(failure.Offset(), text.size()));
  for (const std::string_view advice : {name_in_string(rest, place.code), name_stray_text(place)}) {
    if (!advice.empty()) {
      return std::string(advice);
    }
  }
  if (place.code == rapidjson::kParseErrorDocumentRootNotSingular) {
    return "More text follows the end of the JSON: a second value, or a bracket or comma too many.";
  }
  if (trim(place.after).empty() && !trim(place.before).empty()) {
    return std::string(kCutOff);
  }
  if (const std::string_view advice = name_punctuation(place); !advice.empty()) {
    return std::string(advice);
  }
  return place.word.empty() ? rapidjson::GetParseError_En(place.code) : name_word(place);
}

}  // namespace nj
