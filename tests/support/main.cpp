// The main() of every doctest suite. It names the cases that were skipped, for `./dev test` to
// list.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

namespace {

class SkipListener final : public doctest::IReporter {
 public:
  explicit SkipListener(const doctest::ContextOptions& options) : out_(*options.cout) {}

  // doctest also calls this for the cases that a filter leaves to another run.
  void test_case_skipped(const doctest::TestCaseData& test) override {
    if (test.m_skip) {
      report(test, "it cannot run here");
    }
  }

  void test_case_start(const doctest::TestCaseData& test) override { current_ = &test; }

  // A case that finds at run time that it does not apply returns before its first check.
  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    if (stats.numAssertsCurrentTest == 0 && stats.failure_flags == 0) {
      report(*current_, "it checked nothing here");
    }
  }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}

 private:
  // It flushes, or a case that forks would print the line again.
  void report(const doctest::TestCaseData& test, const char* reason) {
    out_ << "SKIPPED " << test.m_name << " - " << reason << '\n' << std::flush;
  }

  std::ostream& out_;
  const doctest::TestCaseData* current_ = nullptr;
};

}  // namespace

REGISTER_LISTENER("skips", 0, SkipListener);
