#include "runtime/core/dtype.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"f16", "bf16", "f32", "f64", "c64", "c128", "f8e4m3", "f8e5m2", "i8"});

struct Spelling {
  std::string_view text;
  DType dtype;
};

constexpr auto kOtherSpellings = std::to_array<Spelling>({
    {"fp16", DType::f16},      {"float16", DType::f16},     {"half", DType::f16},
    {"bfloat16", DType::bf16}, {"fp32", DType::f32},        {"float32", DType::f32},
    {"float", DType::f32},     {"fp64", DType::f64},        {"float64", DType::f64},
    {"double", DType::f64},    {"complex64", DType::c64},   {"complex128", DType::c128},
    {"e4m3", DType::f8e4m3},   {"fp8_e4m3", DType::f8e4m3}, {"float8_e4m3fn", DType::f8e4m3},
    {"e5m2", DType::f8e5m2},   {"fp8_e5m2", DType::f8e5m2}, {"float8_e5m2", DType::f8e5m2},
    {"int8", DType::i8},
});

}  // namespace

std::string_view name_of(DType dtype) {
  return kNames.at(static_cast<size_t>(dtype));
}

DType parse_dtype(std::string_view text, std::string_view what, bool (*is_listed)(DType)) {
  constexpr std::string_view kTorchPrefix = "torch.";
  std::string name = to_lower(text);
  if (name.starts_with(kTorchPrefix)) {
    name.erase(0, kTorchPrefix.size());
  }
  if (const auto* found = std::ranges::find(kNames, name); found != kNames.end()) {
    return static_cast<DType>(found - kNames.begin());
  }
  for (const Spelling& spelling : kOtherSpellings) {
    if (spelling.text == name) {
      return spelling.dtype;
    }
  }
  std::vector<std::string_view> listed;
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (is_listed == nullptr || is_listed(static_cast<DType>(index))) {
      listed.push_back(kNames.at(index));
    }
  }
  reject("{} must be one of {}, not {}", what, join(listed), quote(text));
}

}  // namespace nj
