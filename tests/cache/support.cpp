#include "tests/cache/support.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "runtime/cache/artifact_files.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/core/file.h"
#include "runtime/core/fingerprint.h"
#include "runtime/devices/device.h"

namespace nj::testing {
namespace {

constexpr unsigned kHangSeconds = 300;
constexpr uid_t kNobody = 65534;

void set_variable(const char* name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name, value->c_str(), 1);
  } else {
    unsetenv(name);
  }
}

void redirect(int stream, const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  expect(dup2(file.get(), stream) == stream, "a stream is redirected");
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) {
    pointers.push_back(text.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Json small_op(int hidden) {
  return Json::Object{{"norm", "rms"}, {"hidden", hidden}, {"dtype", "f32"}, {"weight", false}};
}

Request small_request(int hidden, std::string_view target) {
  return {.op = parse_op(small_op(hidden)),
          .target = resolve(parse_target(target)),
          .toolchain = "mlir"};
}

const std::string& small_artifact(int hidden, std::string_view target) {
  static std::map<std::string, std::string> artifacts;
  const Request request = small_request(hidden, target);
  std::string& bytes = artifacts[key_of(request)];
  if (bytes.empty()) {
    bytes = compile(request);
  }
  return bytes;
}

normjit::Context make_context(const Json::Object& options) {
  Json all = Json::Object{
      {"cache_dir", ""}, {"cache_max_size", "1GB"}, {"bundle_path", ""}, {"no_compile", false}};
  for (const auto& [key, value] : options) {
    all.set(key, value);
  }
  return normjit::Context(all.dump());
}

void check_launch(const normjit::Kernel& kernel, int64_t rows) {
  // Rows of 3 and -3 in turn, whose root mean square is 3.
  const int64_t hidden = kernel.operands().front().width;
  std::vector<float> x(static_cast<size_t>(rows * hidden), 3);
  for (size_t index = 1; index < x.size(); index += 2) {
    x[index] = -3;
  }
  std::vector<float> y(x.size());
  kernel.launch(normjit::Launch(rows)
                    .set(normjit::Operand::x, x.data(), hidden)
                    .set(normjit::Operand::y, y.data(), hidden));
  const auto is_right = [](float in, float out) { return std::abs(out - (in / 3)) < 1e-5F; };
  expect(std::ranges::equal(x, y, is_right), "the kernel normalizes its rows");
}

std::string serve(const normjit::Context& context, int hidden, const std::string& target) {
  const normjit::Kernel kernel(small_op(hidden).dump(), {.target = target, .context = &context});
  expect(kernel.operands().front().width == hidden, "the kernel is the one that was asked for");
  check_launch(kernel);
  return described(kernel, "origin");
}

std::string described(const normjit::Kernel& kernel, std::string_view key) {
  return Json::parse(kernel.describe(), "the description").at(key).as_string(key);
}

void make_bundle(const std::string& folder, const Json::Array& ops, const Json::Array& targets) {
  make_context().precompile(
      Json(Json::Object{{"inputs", ops}, {"targets", targets}, {"output", folder}}).dump());
}

normjit::Error error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const normjit::Error& error) {
    return error;
  } catch (const Error& error) {
    return {error.status(), error.what()};
  }
  return {NORMJIT_OK, ""};
}

size_t count_lines(std::string_view text) {
  return static_cast<size_t>(std::ranges::count(text, '\n'));
}

void write_file(const std::string& path, std::string_view bytes) {
  // Cutting a file to nothing first would make some file systems write it through to the disk.
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT, 0644));
  expect(pwrite(file.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes) &&
             ftruncate(file.get(), std::ssize(bytes)) == 0,
         path + " is written");
}

std::map<std::string, std::string> files_in(const std::string& folder) {
  std::map<std::string, std::string> files;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    files[entry.path().filename()] = entry.is_regular_file() ? read_file(entry.path()) : "";
  }
  return files;
}

std::string cache_path(const std::string& folder, int hidden) {
  return folder + "/" + cache_file_name(small_request(hidden), generator_fingerprint());
}

std::string bundle_path(const std::string& folder, int hidden, std::string_view target) {
  return folder + "/" + bundle_file_name(small_request(hidden, target));
}

ScopedVariable::ScopedVariable(const char* name, const std::optional<std::string>& value)
    : name_(name) {
  if (const char* original = std::getenv(name)) {
    original_ = original;
  }
  set_variable(name, value);
}

ScopedVariable::~ScopedVariable() {
  set_variable(name_, original_);
}

std::string stderr_of(const std::function<void()>& action) {
  const TempFolder folder;
  const std::string path = folder.path() + "/stderr";
  const FileDescriptor original(dup(STDERR_FILENO));
  redirect(STDERR_FILENO, path);
  try {
    action();
  } catch (...) {
    dup2(original.get(), STDERR_FILENO);
    throw;
  }
  dup2(original.get(), STDERR_FILENO);
  return read_file(path);
}

Child::Child(const std::function<void()>& body) {
  std::fflush(nullptr);
  pid_ = fork();
  expect(pid_ >= 0, "a process starts");
  if (pid_ > 0) {
    return;
  }
  alarm(kHangSeconds);
  try {
    body();
  } catch (const std::exception& error) {
    fmt::print("a child failed: {}\n", error.what());
    std::fflush(stdout);
    _exit(1);
  }
  _exit(0);
}

Child::~Child() {
  if (pid_ > 0) {
    ::kill(pid_, SIGKILL);
    wait();
  }
}

void Child::kill() const {
  expect(pid_ > 0, "the child has not been waited for");
  ::kill(pid_, SIGKILL);
}

int Child::wait() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

void expect(bool holds, std::string_view what) {
  if (!holds) {
    throw std::runtime_error(fmt::format("expected that {}", what));
  }
}

void drop_root() {
  if (geteuid() == 0) {
    expect(setgroups(0, nullptr) == 0 && setgid(kNobody) == 0 && setuid(kNobody) == 0,
           "root can become another user");
  }
}

Outcome run_program(const std::vector<std::string>& command,
                    const std::vector<std::string>& variables) {
  const TempFolder folder;
  std::vector<std::string> words = {"env"};
  words.insert(words.end(), variables.begin(), variables.end());
  words.insert(words.end(), command.begin(), command.end());
  Child child([&] {
    redirect(STDOUT_FILENO, folder.path() + "/out");
    redirect(STDERR_FILENO, folder.path() + "/err");
    execvp("env", c_strings(words).data());
    expect(false, "the program starts");
  });
  return {.exit_code = child.wait(),
          .out = read_file(folder.path() + "/out"),
          .err = read_file(folder.path() + "/err")};
}

}  // namespace nj::testing
