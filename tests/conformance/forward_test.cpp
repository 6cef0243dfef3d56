// The forward ops against the reference.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "runtime/core/text.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

TEST_CASE("the target is an architecture that kernels can be made for, and any that is expected") {
  CHECK(target().is_resolved());
  if (const std::string wanted = environment("NORMJIT_TEST_EXPECTED_TARGET"); !wanted.empty()) {
    CHECK(target().name() == wanted);
  }
}

void check_members(int64_t hidden, std::string_view members, const DataOptions& data = {}) {
  const Op op = make_op(hidden, members);
  check_op(op, rows_for(op), data);
}

TEST_CASE("RMSNorm and LayerNorm meet the contract in every dtype") {
  for (const char* dtype : {"f16", "bf16", "f32", "f64"}) {
    for (const char* norm : {R"("norm": "rms")", R"("norm": "layer", "bias": true)"}) {
      const Op op = make_op(4096, fmt::format(R"({}, "dtype": "{}")", norm, dtype));
      check_op(op, rows_for(op, kContractSampleSize));
    }
  }
}

TEST_CASE("every width works, primes and very wide rows among them") {
  for (const int64_t hidden :
       {1, 2, 7, 31, 111, 128, 257, 768, 3584, 4097, 12288, 16411, 100'000}) {
    check_members(hidden, R"("norm": "rms", "dtype": "bf16", "residual": true, "stats": "output")");
    check_members(hidden, R"("norm": "layer", "dtype": "f16", "bias": true, "stats": "output")");
  }
  check_members(100'003, R"("norm": "layer", "dtype": "f32")");
  check_op(make_op(262'144, R"("norm": "rms", "dtype": "f32")"), 2);
}

TEST_CASE("rows far from zero, and rows with a huge outlier, keep their accuracy") {
  for (const Distribution distribution : {Distribution::offset, Distribution::outlier}) {
    for (const int64_t hidden : {111, 4096, 100'000}) {
      const DataOptions data{.distribution = distribution};
      check_members(hidden, R"("norm": "layer", "dtype": "f32", "stats": "output")", data);
      check_members(hidden, R"("norm": "rms", "dtype": "f32")", data);
      check_members(hidden, R"("norm": "layer", "dtype": "f64")", data);
    }
  }
}

TEST_CASE("each rounding rule gives its own bits") {
  for (const char* members : {
           R"("rounding": "before_weight")",
           R"("rounding": "before_weight", "bias": true)",
           R"("rounding": "before_weight", "dtypes": {"x": "f32", "n": "f16"})",
           R"("rounding": "before_weight", "dtypes": {"weight": "f32", "y": "f32"})",
           R"("residual": true, "sum_rounding": "exact")",
           R"("residual": true, "x_scale": 0.22)",
           R"("residual": true, "sum_rounding": "input", "dtypes": {"residual": "f32"})",
           R"("residual": true, "pre_bias": true)",
           R"("weight_offset": 1)",
           R"("weight_offset": 1, "offset_rounding": "stored")",
       }) {
    check_members(1024, fmt::format(R"("norm": "rms", "dtype": "f16", {})", members));
  }
  check_members(1024, R"("norm": "rms", "dtype": "bf16", "rounding": "before_weight")");
}

TEST_CASE("gates, the L2 norm, and statistics that are supplied or partial") {
  for (const char* members : {
           R"("norm": "rms", "dtype": "f32", "gate": "before")",
           R"("norm": "rms", "dtype": "f64", "gate": "after")",
           R"("norm": "rms", "dtype": "bf16", "gate": "after", "rounding": "before_weight")",
           R"("norm": "l2", "dtype": "f16", "weight": false)",
           R"("norm": "layer", "dtype": "f16", "stats": "input", "residual": true)",
           R"("norm": "layer", "dtype": "f32", "stats": "partial", "residual": true)",
           R"("norm": "rms", "dtype": "f16", "stats": "partial")",
       }) {
    check_members(640, members);
  }
}

TEST_CASE("each quantized type works with each kind of scale") {
  for (const char* dtype : {"f8e4m3", "f8e5m2", "i8"}) {
    for (const char* scale : {R"("static")", R"("row", "keep_y": true)", R"("group")"}) {
      check_members(1152, fmt::format(R"("norm": "rms", "dtype": "bf16", "residual": true,
                                         "quant": {{"dtype": "{}", "scale": {}}})",
                                      dtype, scale));
    }
  }
  check_members(111, R"("norm": "layer", "dtype": "f16", "bias": true,
                        "quant": {"dtype": "i8", "scale": "row"})");
  check_members(102'400, R"("norm": "rms", "dtype": "f32",
                            "quant": {"dtype": "i8", "scale": "group", "group": 64})");
  check_members(100'003, R"("norm": "rms", "dtype": "bf16", "residual": true,
                            "quant": {"dtype": "f8e4m3", "scale": "row"})");
}

TEST_CASE("complex rows use the complex square") {
  check_members(111, R"("norm": "rms", "dtype": "c64")");
  check_members(1, R"("norm": "rms", "dtype": "c64", "weight": false)");
  check_members(2048, R"("norm": "rms", "dtype": "c128", "dtypes": {"weight": "f32"})");
}

TEST_CASE("any mix of options meets the contract") {
  std::mt19937_64 engine(2026);
  const uint64_t count = target().family == Family::cpu ? 300 : 40;
  for (uint64_t seed = 0; seed < count; ++seed) {
    const Op op = random_op_for(target(), engine);
    check_op(op, rows_for(op), {.seed = seed});
  }
}

}  // namespace
}  // namespace nj::testing
