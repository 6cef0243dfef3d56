#include "runtime/core/text.h"

#include <fmt/core.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace nj {
namespace {

constexpr size_t kLongestShown = 80;

// An edit adds, drops or changes a letter, or swaps two neighbours.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> costs(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(costs[0].begin(), costs[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    costs[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      const size_t changed = costs[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      costs[i][j] = std::min({changed, costs[i - 1][j] + 1, costs[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        costs[i][j] = std::min(costs[i][j], costs[i - 2][j - 2] + 1);
      }
    }
  }
  return costs.back().back();
}

// Whether a word of `name` starts with `part`, as in "rms_norm_eps" or "epsilon" for "eps".
bool has_word(std::string_view name, std::string_view part) {
  return part.size() > 2 &&
         (name.starts_with(part) || name.find("_" + std::string(part)) != std::string_view::npos);
}

// Unicode's controls, its separators of lines, and its controls of direction.
bool acts_on_terminal(unsigned code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || code == 0x61C || code == 0x200E ||
         code == 0x200F || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

std::string escape_controls(std::string_view text, bool keeps_lines) {
  std::string shown;
  while (!text.empty()) {
    rapidjson::MemoryStream stream(text.data(), text.size());
    unsigned code = 0;
    const bool is_valid = rapidjson::UTF8<>::Decode(stream, &code);
    const size_t length = is_valid ? stream.Tell() : 1;
    if (!is_valid) {
      shown += "\\ufffd";
    } else if (code == '\n') {
      shown += keeps_lines ? "\n" : "\\n";
    } else if (acts_on_terminal(code)) {
      shown += fmt::format("\\u{:04x}", code);
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return shown;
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

std::string printable(std::string_view text) {
  return escape_controls(text, false);
}

std::string printable_lines(std::string_view text) {
  return escape_controls(text, true);
}

std::string quote(std::string_view text) {
  size_t length = std::min(text.size(), kLongestShown);
  while (length > 0 && length < text.size() && continues_utf8_character(text[length])) {
    --length;
  }
  return '"' + printable(text.substr(0, length)) + (length < text.size() ? "...\"" : "\"");
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  const std::string lower = to_lower(trim(word).substr(0, kLongestShown));
  std::string_view best;
  std::pair<bool, size_t> best_rank;
  for (const std::string_view candidate : candidates) {
    const size_t edits = edit_distance(lower, candidate);
    const bool is_slip = edits <= std::max(lower.size(), candidate.size()) / 3;
    const bool is_near = is_slip || has_word(lower, candidate) || has_word(candidate, lower);
    const std::pair rank(!is_slip, edits);
    if (is_near && (best.empty() || rank < best_rank)) {
      best = candidate;
      best_rank = rank;
    }
  }
  return best;
}

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace nj
