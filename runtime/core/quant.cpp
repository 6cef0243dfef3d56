#include "runtime/core/quant.h"

namespace nj {
namespace {

struct BlockFormat {
  DType element;
  int64_t group;
  std::optional<DType> scale;  // None if the scales lie inside the blocks.
  Block block;
};

// In the order of QuantFormat.
// clang-format off
constexpr auto kBlockFormats = std::to_array<BlockFormat>({
    {DType::f8e4m3, 32,  DType::e8m0,   {}},
    {DType::f4e2m1, 32,  DType::e8m0,   {.columns = 2,   .bytes = 1}},
    {DType::f4e2m1, 16,  DType::f8e4m3, {.columns = 2,   .bytes = 1}},
    {DType::i8,     32,  std::nullopt,  {.columns = 32,  .bytes = 34}},
    {DType::i8,     32,  std::nullopt,  {.columns = 32,  .bytes = 36}},
    {DType::i8,     256, std::nullopt,  {.columns = 256, .bytes = 292}},
});
// clang-format on
static_assert(kBlockFormats.size() == normjit::detail::kNames<QuantFormat>.size());

const BlockFormat& block_format(const Quant& quant) {
  return kBlockFormats.at(static_cast<size_t>(*quant.format));
}

// The type of the scales, where the user has no say in it.
std::optional<DType> fixed_scale_dtype(const Quant& quant) {
  if (quant.format) {
    return block_format(quant).scale;
  }
  const bool has_bytes =
      quant.scale_layout == ScaleLayout::tiles || quant.scale_layout == ScaleLayout::packed;
  return has_bytes ? std::optional(DType::e8m0) : std::nullopt;
}

OperandSpec statistic(const std::string& name, Layout layout, int64_t hidden) {
  OperandSpec spec{{.layout = layout, .width = layout == Layout::row ? 1 : hidden}, name};
  spec.role = Role::statistic;
  return spec;
}

OperandSpec elements_of(const step::Quant& step, int64_t hidden) {
  OperandSpec spec{{.dtype = element_dtype(step.quant), .is_output = true, .width = hidden},
                   step.to};
  spec.role = Role::quantized;
  if (step.quant.format && block_format(step.quant).block.columns > 0) {
    spec.dtype = DType::u8;
    spec.block = block_format(step.quant).block;
    spec.width = hidden / spec.block.columns * spec.block.bytes;
  }
  return spec;
}

OperandSpec computed_scale(const Quant& quant, const std::string& name, int64_t hidden) {
  constexpr std::array kAddressings = {Addressing::strided, Addressing::tiles, Addressing::columns,
                                       Addressing::packed};
  OperandSpec spec = statistic(name, Layout::row, hidden);
  spec.is_output = true;
  spec.addressing = kAddressings.at(static_cast<size_t>(quant.scale_layout));
  if (const int64_t group = group_of(quant); group > 0) {
    spec.layout = Layout::group;
    spec.width = hidden / group;
  }
  if (const std::optional<DType> dtype = fixed_scale_dtype(quant)) {
    spec.dtype = *dtype;
    spec.role = Role::quantized;
  }
  return spec;
}

}  // namespace

DType element_dtype(const Quant& quant) {
  return quant.format ? block_format(quant).element : quant.dtype;
}

int64_t group_of(const Quant& quant) {
  if (quant.format) {
    return block_format(quant).group;
  }
  return quant.scale == QuantScale::group ? quant.group : 0;
}

ScaleRule scale_rule_of(const Quant& quant) {
  return quant.scale_rule.value_or(fixed_scale_dtype(quant) == DType::e8m0 ? ScaleRule::rceil
                                                                           : ScaleRule::exact);
}

std::vector<OperandSpec> quant_operands(const step::Quant& step, int64_t hidden) {
  const Quant& quant = step.quant;
  const QuantNames names(step.to);
  const Layout given = quant.scale == QuantScale::column ? Layout::column : Layout::row;
  std::vector<OperandSpec> specs = {elements_of(step, hidden)};
  if (is_static(quant)) {
    specs.push_back(statistic(names.scale, given, hidden));
  } else if (!specs[0].block.has_scales()) {
    specs.push_back(computed_scale(quant, names.scale, hidden));
  }
  if (quant.format == QuantFormat::nvfp4) {
    specs.push_back(statistic(names.global, Layout::row, hidden));
  }
  if (quant.scale_ub) {
    specs.push_back(statistic(names.cap, Layout::row, hidden));
  }
  if (quant.smooth) {
    specs.push_back(statistic(names.smooth, Layout::column, hidden));
  }
  if (quant.offset) {
    specs.push_back(statistic(names.offset, given, hidden));
  }
  return specs;
}

}  // namespace nj
