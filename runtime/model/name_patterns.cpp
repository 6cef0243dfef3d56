#include "runtime/model/name_patterns.h"

#include <fnmatch.h>

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj::model {
namespace {

constexpr size_t kMaxPatternBytes = 512;
constexpr size_t kMaxExpressions = 256;
// glibc copies what stands before each `+`, and its states multiply with each `.`.
constexpr ptrdiff_t kMaxPlusSigns = 4;
constexpr size_t kStepsOfSearch = 1000;

// Checkpoints put "model" and "language_model" before a path in either order, or not at all.
std::string_view without_wrappers(std::string_view path) {
  while (path.starts_with("model.") || path.starts_with("language_model.")) {
    path.remove_prefix(path.find('.') + 1);
  }
  return path;
}

// Empty if POSIX lacks part of the syntax, or could take long over it.
std::string in_posix_syntax(std::string_view python) {
  std::string posix;
  for (size_t index = 0; index < python.size(); ++index) {
    const std::string_view rest = python.substr(index);
    if (rest.starts_with("\\d")) {
      posix += "[0-9]";
      ++index;
    } else if (rest.starts_with("\\.") || rest.starts_with("\\w") || rest.starts_with("\\b")) {
      posix += rest.substr(0, 2);
      ++index;
    } else if (rest.starts_with("(?:")) {
      posix += '(';
      index += 2;
    } else if (rest.starts_with("(?") || rest.front() == '\\' || rest.front() == '{') {
      return "";
    } else {
      posix += rest.front();
    }
  }
  return std::ranges::count(posix, '+') > kMaxPlusSigns ? "" : "^(" + posix + ")";
}

std::shared_ptr<regex_t> compile(std::string_view python) {
  const std::string posix = in_posix_syntax(python);
  auto compiled = std::make_unique<regex_t>();
  if (posix.empty() || regcomp(compiled.get(), posix.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    reject("the regular expression {} is not understood", quote(python));
  }
  return {compiled.release(), [](regex_t* expression) {
            regfree(expression);
            delete expression;
          }};
}

}  // namespace

void NamePatterns::add(const std::string& pattern) {
  if (pattern.size() > kMaxPatternBytes || expressions_.size() == kMaxExpressions) {
    reject("its patterns pass the limit of {} bytes each, or of {} regular expressions",
           kMaxPatternBytes, kMaxExpressions);
  }
  const std::string name(without_wrappers(pattern));
  const size_t star = name.find('*');
  if (pattern.starts_with("re:")) {
    expressions_.push_back(compile(pattern.substr(3)));
  } else if (star == std::string::npos) {
    names_.insert(name);
  } else if (star + 1 == name.size()) {
    beginnings_.push_back(name.substr(0, star));
  } else {
    globs_.insert(globs_.end(), {name, name + ".*"});
  }
}

bool NamePatterns::matches(const std::string& path, Budget& budget) const {
  budget.take_steps(path.size() * (1 + beginnings_.size() / 8) +
                    kStepsOfSearch * expressions_.size() + path.size() * globs_.size());
  const std::string name(without_wrappers(path));
  const std::string_view view = name;
  for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (names_.contains(view.substr(0, dot)) || names_.contains(view.substr(dot + 1))) {
      return true;
    }
  }
  const auto begins = [&](const std::string& beginning) { return name.starts_with(beginning); };
  const auto fits = [&](const std::string& glob) {
    return fnmatch(glob.c_str(), name.c_str(), 0) == 0;
  };
  const auto is_found = [&](const std::shared_ptr<regex_t>& expression) {
    return regexec(expression.get(), path.c_str(), 0, nullptr, 0) == 0;
  };
  return names_.contains(name) || std::ranges::any_of(beginnings_, begins) ||
         std::ranges::any_of(globs_, fits) || std::ranges::any_of(expressions_, is_found);
}

}  // namespace nj::model
