// The C API's structs keep the layout of commit f6472b5, and a shorter one is written no further.
#include <doctest/doctest.h>

#include <cstddef>

#include "normjit/operators.h"

namespace {

static_assert(sizeof(normjit_buffer) == 24);
static_assert(offsetof(normjit_launch_args, outer) == 8);
static_assert(offsetof(normjit_launch_args, inner) == 16);
static_assert(offsetof(normjit_launch_args, operands) == 24);
static_assert(offsetof(normjit_launch_args, workspace) == 600);
static_assert(offsetof(normjit_launch_args, workspace_size) == 608);
static_assert(offsetof(normjit_launch_args, stream) == 616);
static_assert(offsetof(normjit_launch_args, parallel_for) == 624);
static_assert(offsetof(normjit_launch_args, parallel_for_data) == 632);
static_assert(offsetof(normjit_launch_args, flags) == 640);

// These two come in arrays, so they cannot grow.
static_assert(sizeof(normjit_operand_info) == 32);
static_assert(sizeof(normjit_tensor) == 272);

static_assert(offsetof(normjit_counters, compile_seconds) == 48);
static_assert(offsetof(normjit_call, output_mask) == 104);
static_assert(offsetof(normjit_run_options, parallel_for_data) == 56);

TEST_CASE("counters are written only as far as struct_size says") {
  normjit_counters counters = {};
  counters.struct_size = offsetof(normjit_counters, compilations);
  counters.misses = 77;
  counters.compilations = 77;
  REQUIRE(normjit_context_counters(nullptr, &counters) == NORMJIT_OK);
  CHECK(counters.struct_size == offsetof(normjit_counters, compilations));
  CHECK(counters.misses == 0);
  CHECK(counters.compilations == 77);
}

}  // namespace
