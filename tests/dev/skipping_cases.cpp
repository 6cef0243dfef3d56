// A suite for test_skips.py to run, with a case of each outcome.
#include <doctest/doctest.h>

TEST_CASE("passes") {
  CHECK(true);
}

TEST_CASE("is left to another run") {
  FAIL("the filter did not apply");
}

TEST_CASE("is marked" * doctest::skip()) {
  FAIL("the mark did not apply");
}

TEST_CASE("returns early") {}
