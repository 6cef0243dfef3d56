#include "runtime/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "runtime/core/text.h"

namespace nj {
namespace {

// A logger for one message. It is never registered with spdlog, whose registry is the host's, and
// shares no state that a fork or the host's exit could leave broken. Messages are rare.
spdlog::logger make_logger() {
  spdlog::logger logger("normjit", std::make_shared<spdlog::sinks::stderr_sink_st>());
  logger.set_pattern("normjit: %l: %v");
  logger.set_level(spdlog::level::trace);
  return logger;
}

spdlog::level::level_enum read_threshold() {
  const std::string name = to_lower(environment("NORMJIT_LOG"));
  if (name.empty()) {
    return spdlog::level::warn;
  }
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  if (level == spdlog::level::off && name != "off") {
    make_logger().warn("NORMJIT_LOG must be debug, info, warn or off, not {}", quote(name));
    return spdlog::level::warn;
  }
  return level;
}

spdlog::level::level_enum to_spdlog(LogLevel level) {
  if (level == LogLevel::debug) {
    return spdlog::level::debug;
  }
  return level == LogLevel::info ? spdlog::level::info : spdlog::level::warn;
}

}  // namespace

void write_log(LogLevel level, fmt::string_view format, fmt::format_args args) {
  static const spdlog::level::level_enum kThreshold = read_threshold();
  if (to_spdlog(level) >= kThreshold) {
    make_logger().log(to_spdlog(level), printable(fmt::vformat(format, args)));
  }
}

}  // namespace nj
