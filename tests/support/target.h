// Runs ops on the target under test, through the public API, and holds them to the contract.
//
// NORMJIT_TEST_TARGET names the target (by default, cpu), and NORMJIT_TEST_TOOLCHAIN the toolchain.
#pragma once

#include <random>
#include <string>
#include <string_view>

#include "normjit/normjit.hpp"
#include "tests/support/random_op.h"
#include "tools/harness/contract.h"
#include "tools/harness/placed_launch.h"

namespace nj::testing {

// Stricter than the contract, which takes its 99.5% over ten times as many elements.
inline constexpr int64_t kSampleSize = 10'000;

// Resolved.
const Target& target();
Session& session();

// Whether its arithmetic gives the largest number for an infinity, and zero for a NaN.
bool saturates();

// A description, given as the members of its JSON object: R"("norm": "rms", "dtype": "f32")".
Op make_op(int64_t hidden, std::string_view members);

Operand slot_of(const Op& op, std::string_view name);

// Every operand lies one element past an aligned address.
Placement misaligned(const Op& op);

// `options` may choose the threads and the schedule.
normjit::Kernel make_kernel(const Op& op, normjit::KernelOptions options = {});

// Whether the target's documented limits admit the op. If they do not, this checks that the op is
// refused as unsupported.
bool supported(const Op& op);

// A random op that is within the documented limits of a resolved target.
Op random_op_for(const Target& limited, std::mt19937_64& engine,
                 Op (*draw)(std::mt19937_64&) = random_op);

Data launch(const normjit::Kernel& kernel, int64_t rows, const Data& inputs,
            const Placement& placement = {});
Data launch(const Op& op, int64_t rows, const Data& inputs, const Placement& placement = {});

// Fails the test if the outputs break the contract, with kSampleSize as its sample size.
void expect_contract(const Op& op, int64_t rows, const Data& inputs, const Data& outputs);

// Launches a supported op on random data, and expects the contract to hold.
void check_op(const Op& op, int64_t rows, const DataOptions& data = {},
              const Placement& placement = {});

// The rows of the op that hold at least `elements` elements, and no fewer than three.
int64_t rows_for(const Op& op, int64_t elements = kSampleSize);

// Equality of every bit, except that any NaN equals any other.
bool same_bits(std::span<const double> a, std::span<const double> b);
bool same_bits(const Data& a, const Data& b);

// One row of each input.
Data take_row(const Data& data, int64_t row);

}  // namespace nj::testing
