#include "compiler/toolchains/cann/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "runtime/core/error.h"
#include "runtime/core/file.h"

namespace nj::cann {
namespace {

pid_t start(const std::vector<std::string>& arguments, const std::string& log_path) {
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) {
    pointers.push_back(const_cast<char*>(argument.c_str()));
  }
  pointers.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_path.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // The calling thread may have every signal blocked, and Ctrl-C should still stop the child.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, pointers[0], &actions, &attributes, pointers.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    fail(NORMJIT_UNAVAILABLE, "cannot start {}: {}", arguments[0], error_text(error));
  }
  return child;
}

}  // namespace

WorkFolder::WorkFolder() {
  std::error_code error;
  path_ = std::filesystem::temp_directory_path(error) / "normjit-XXXXXX";
  if (error || mkdtemp(path_.data()) == nullptr) {
    fail(NORMJIT_IO_ERROR, "cannot make a folder to compile in; check TMPDIR: {}",
         error_text(error ? error.value() : errno));
  }
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string WorkFolder::path(std::string_view name) const {
  return fmt::format("{}/{}", path_, name);
}

std::string WorkFolder::write(std::string_view name, std::string_view content) const {
  std::ofstream file(path(name), std::ios::binary);
  if (!(file << content).flush()) {
    fail(NORMJIT_IO_ERROR, "cannot write {}: {}", path(name), error_text(errno));
  }
  return path(name);
}

std::string WorkFolder::read(std::string_view name) const {
  return read_file(path(name));
}

ProcessResult WorkFolder::run(const std::vector<std::string>& arguments) const {
  const pid_t child = start(arguments, path("log"));
  // A host that ignores SIGCHLD leaves no status to wait for. A failure then shows as a missing
  // file.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0, .log = read("log")};
}

}  // namespace nj::cann
