#include "runtime/core/text.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace nj {
namespace {

constexpr size_t kLongestShown = 80;

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    size_t diagonal = costs[0]++;
    for (size_t i = 1; i < costs.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = costs[i];
      costs[i] = std::min({replaced, costs[i] + 1, costs[i - 1] + 1});
    }
  }
  return costs.back();
}

bool continues_utf8_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) {
      pieces.emplace_back(text.substr(0, end));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') {
      letter = static_cast<char>(letter - 'A' + 'a');
    }
  }
  return lower;
}

std::string quote(std::string_view text) {
  size_t length = std::min(text.size(), kLongestShown);
  while (length > 0 && length < text.size() && continues_utf8_character(text[length])) {
    --length;
  }
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' '; }, '?');
  return '"' + shown + (length < text.size() ? "...\"" : "\"");
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  const std::string lower = to_lower(word.substr(0, kLongestShown));
  return *std::ranges::min_element(candidates, {}, [&](std::string_view candidate) {
    // "hidden_size" is nearer to "hidden" than its edit distance says.
    const bool contains = candidate.size() > 2 && lower.find(candidate) != std::string::npos;
    return std::pair(!contains, edit_distance(lower, candidate));
  });
}

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace nj
