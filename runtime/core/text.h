// Small helpers for messages and generated text.
#pragma once

#include <charconv>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nj {

template <typename Strings>
std::string join(const Strings& parts, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& part : parts) {
    text += before;
    text += part;
    before = separator;
  }
  return text;
}

// The non-empty pieces of `text` between separators.
std::vector<std::string> split(std::string_view text, char separator);

// Without the white space at either end.
std::string_view trim(std::string_view text);

// Returns whether all of `text` is a number that fits the type.
template <typename Number>
bool parse_number(const std::string& text, Number& number) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  return result.ec == std::errc() && result.ptr == end;
}

std::string to_lower(std::string_view text);

// Text that a terminal only shows, on one line. Control characters, those that reorder a line and
// bytes that are not UTF-8 become JSON's escapes. A second call changes nothing.
std::string printable(std::string_view text);

// The same, but line feeds stay.
std::string printable_lines(std::string_view text);

// Users' text in quotes, shortened and printable, to show in a message.
std::string quote(std::string_view text);

// The candidate that `word` may be a slip for; empty if none is near.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

// An environment variable; empty if it is not set.
std::string environment(const char* name);

}  // namespace nj
