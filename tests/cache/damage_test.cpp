// Artifacts that are damaged, misplaced, or not to be trusted.
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/cache/artifact_files.h"
#include "runtime/cache/inventory.h"
#include "runtime/core/file.h"
#include "tests/cache/support.h"

namespace nj::testing {
namespace {

constexpr uid_t kOtherUser = 12345;

// Gives `check` each truncation of `bytes`, and each of its bytes changed. Returns how many of
// these it did not catch.
int count_uncaught(const std::string& bytes, const std::function<bool(std::string_view)>& catches) {
  int uncaught = 0;
  std::string changed = bytes;
  for (size_t position = 0; position < bytes.size(); ++position) {
    changed[position] =
        static_cast<char>(bytes[position] ^ static_cast<char>(1 + (position % 255)));
    uncaught += catches(changed) ? 0 : 1;
    uncaught += catches(std::string_view(bytes).substr(0, position)) ? 0 : 1;
    changed[position] = bytes[position];
  }
  return uncaught;
}

normjit::Error error_without_compiling(const char* option, const std::string& folder) {
  std::optional<normjit::Error> error;
  stderr_of([&] {
    error = error_of([&] { serve(make_context({{option, folder}, {"no_compile", true}})); });
  });
  return error.value();
}

mode_t mode_of(const std::string& path) {
  return static_cast<mode_t>(std::filesystem::status(path).permissions());
}

TEST_CASE("every truncation and every changed byte is a miss in the cache") {
  const TempFolder folder;
  const std::string path = cache_path(folder.path());
  const std::string op = small_op().dump();
  const normjit::Context context =
      make_context({{"cache_dir", folder.path()}, {"no_compile", true}});
  const auto misses = [&](std::string_view bytes) {
    write_file(path, bytes);
    normjit_kernel* kernel = nullptr;
    const normjit_status status =
        normjit_kernel_create(context.get(), op.c_str(), nullptr, &kernel);
    normjit_kernel_destroy(kernel);
    return status == NORMJIT_NOT_CACHED;
  };
  CHECK(count_uncaught(small_artifact(), misses) == 0);
  CHECK(misses(small_artifact() + '\0'));
  CHECK(!misses(small_artifact()));
}

TEST_CASE("every truncation and every changed byte is a named error of a bundle") {
  const TempFolder folder;
  const std::string path = bundle_path(folder.path());
  const Folder bundle = Folder::create(folder.path(), Folder::Kind::bundle);
  const auto names_file = [&](std::string_view bytes) {
    write_file(path, bytes);
    return contains(take_inventory(bundle).at(0).problem, path);
  };
  CHECK(count_uncaught(small_artifact(), names_file) == 0);
  CHECK(!names_file(small_artifact()));
}

TEST_CASE("no other value of any byte passes for a whole artifact") {
  // All 255 changes of each byte, on an artifact short enough for that.
  Artifact artifact = parse_artifact(small_artifact());
  artifact.operands.clear();
  artifact.launch_rules.clear();
  artifact.sections = {{"binary", "code"}};
  const std::string bytes = serialize(artifact);
  int accepted = 0;
  for (size_t position = 0; position < bytes.size(); ++position) {
    std::string changed = bytes;
    for (int value = 0; value < 256; ++value) {
      changed[position] = static_cast<char>(value);
      accepted += error_of([&] { parse_artifact(changed); }).status() == NORMJIT_OK ? 1 : 0;
    }
  }
  CHECK(accepted == bytes.size());  // The original value of each.
}

TEST_CASE("cache/truncated: whatever is in an entry's place is a miss, and is repaired") {
  const TempFolder folder;
  const std::string path = cache_path(folder.path());
  SUBCASE("half of it") {
    write_file(path, small_artifact().substr(0, small_artifact().size() / 2));
  }
  SUBCASE("zeros, as after a power cut") {
    write_file(path, std::string(small_artifact().size(), '\0'));
  }
  SUBCASE("another kernel") {
    write_file(path, small_artifact(9));
  }
  SUBCASE("a huge file") {
    write_file(path, small_artifact());
    std::filesystem::resize_file(path, size_t{1} << 36);
  }
  SUBCASE("a named pipe") {
    REQUIRE(mkfifo(path.c_str(), 0600) == 0);
  }
  SUBCASE("a file that any user can write") {
    write_file(path, small_artifact());
    REQUIRE(chmod(path.c_str(), 0666) == 0);
  }
  const Json::Object options = {{"cache_dir", folder.path()}};
  CHECK(stderr_of([&] { CHECK(serve(make_context(options)) == "compiled"); }).empty());
  CHECK(serve(make_context(options)) == "cache");
}

TEST_CASE("a damaged kernel in a bundle is named, and the next bundle serves") {
  const TempFolder first;
  const TempFolder second;
  write_file(bundle_path(first.path()), small_artifact().substr(0, 100));
  write_file(bundle_path(second.path()), small_artifact());

  const normjit::Error error = error_without_compiling("bundle_path", first.path());
  CHECK(error.status() == NORMJIT_NOT_CACHED);
  CHECK(contains(error.what(), bundle_path(first.path()) + " is not usable: its checksum"));

  const normjit::Context both = make_context({{"bundle_path", first.path() + ":" + second.path()}});
  CHECK(contains(stderr_of([&] { CHECK(serve(both) == "bundle"); }), bundle_path(first.path())));
}

TEST_CASE("an artifact of a later format is refused by its version") {
  std::string bytes = small_artifact();
  bytes[8] = 3;
  CHECK(contains(error_of([&] { parse_artifact(bytes); }).what(), "its format version is 3"));
}

TEST_CASE("the cache is private, and a bundle is writable by its maker alone, whatever the umask") {
  const TempFolder home;
  const mode_t original = umask(0);
  serve(make_context({{"cache_dir", home.path() + "/a/cache"}}));
  make_bundle(home.path() + "/b/bundle", {small_op()}, {"cpu"});
  umask(original);
  CHECK(mode_of(home.path() + "/a") == 0700);
  CHECK(mode_of(home.path() + "/a/cache") == 0700);
  CHECK(mode_of(cache_path(home.path() + "/a/cache")) == 0600);
  CHECK(mode_of(home.path() + "/b/bundle") == 0755);
  CHECK(mode_of(bundle_path(home.path() + "/b/bundle")) == 0644);
}

TEST_CASE("nothing is loaded from, or written to, a folder that any user can write") {
  const TempFolder folder;
  write_file(cache_path(folder.path()), small_artifact());
  write_file(bundle_path(folder.path()), small_artifact());
  const auto before = files_in(folder.path());
  for (const mode_t mode : {0777U, 01777U}) {
    REQUIRE(chmod(folder.path().c_str(), mode) == 0);
    for (const char* option : {"cache_dir", "bundle_path"}) {
      CHECK(contains(error_without_compiling(option, folder.path()).what(), "any user can write"));
      const normjit::Context context = make_context({{option, folder.path()}});
      const std::string warnings = stderr_of([&] {
        CHECK(serve(context, 8) == "compiled");
        CHECK(serve(context, 9) == "compiled");
      });
      CHECK(count_lines(warnings) == 1);
    }
    CHECK(contains(error_of([&] { make_bundle(folder.path(), {small_op(9)}, {"cpu"}); }).what(),
                   "any user can write"));
  }
  CHECK(files_in(folder.path()) == before);

  // As the message advises.
  const Json::Object inside = {{"cache_dir", folder.path() + "/normjit"}};
  CHECK(serve(make_context(inside)) == "compiled");
  CHECK(serve(make_context(inside)) == "cache");
}

// Only root can give a file away.
TEST_CASE("nothing is loaded that another user could have planted" *
          doctest::skip(geteuid() != 0)) {
  const TempFolder shared;
  REQUIRE(chmod(shared.path().c_str(), 01777) == 0);
  const std::string folder = shared.path() + "/normjit";
  REQUIRE(mkdir(folder.c_str(), 0755) == 0);
  write_file(cache_path(folder), small_artifact());
  write_file(bundle_path(folder), small_artifact());

  SUBCASE("a folder") {
    REQUIRE(chown(folder.c_str(), kOtherUser, kOtherUser) == 0);
    for (const char* option : {"cache_dir", "bundle_path"}) {
      CHECK(contains(error_without_compiling(option, folder).what(), "belongs to user 12345"));
    }
  }
  SUBCASE("an entry of the cache") {
    REQUIRE(chown(cache_path(folder).c_str(), kOtherUser, kOtherUser) == 0);
    CHECK(contains(error_without_compiling("cache_dir", folder).what(), "belongs to user 12345"));
  }
}

}  // namespace
}  // namespace nj::testing
