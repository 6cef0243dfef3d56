#include "compiler/targets/cuda/conversions.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace nj::cuda {
namespace {

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;

// The PTX that fills one word. It gathers the elements in the register `w`, from the last down.
class WordCode {
 public:
  // `elements` are the operands that hold the word's f32 numbers.
  WordCode(std::vector<std::string>& lines, std::vector<std::string> elements)
      : lines_(lines), elements_(std::move(elements)) {}

  void integers(int bits) {
    for (size_t index = elements_.size(); index > 0; index -= 2) {
      add("cvt.rni.s32.f32 a, {}; cvt.rni.s32.f32 b, {};", elements_[index - 1],
          elements_[index - 2]);
      add("cvt.pack.sat.s{}.s32{};", bits, bits == 16 ? " w, a, b" : ".b32 w, a, b, w");
    }
  }

  void exponents() {
    for (size_t index = elements_.size(); index-- > 0;) {
      add("bfe.u32 a, {}, 23, 8; mad.lo.u32 w, w, 256, a;", elements_[index]);
    }
  }

  void floats_by_instruction(const Format& format) {
    const size_t pairs = elements_.size() / 2;
    add("{{ .reg .b{} t<{}>;", 2 * format.bits, pairs);
    for (size_t pair = 0; pair < pairs; ++pair) {
      add("cvt.rn.satfinite.e{}m{}x2.f32 t{}, {}, {};", format.bits - 1 - format.mantissa_bits,
          format.mantissa_bits, pair, elements_[(2 * pair) + 1], elements_[2 * pair]);
    }
    add("mov.b32 w, {{{}}}; }}", pairs == 2 ? "t0, t1" : "t0, t1, t2, t3");
  }

  // Adding a power of two that is 2^(23 - digits) times larger rounds away the other digits.
  void fp8_by_arithmetic(const Format& format) {
    const int digits = format.mantissa_bits;
    const int lowest_exponent = kF32Bias + 1 - format.exponent_bias;
    for (size_t index = elements_.size(); index-- > 0;) {
      const std::string& x = elements_[index];
      add("abs.f32 a, {}; min.f32 a, a, {};", x, ptx_literal(format.largest));
      add("shr.u32 b, a, 23; max.u32 b, b, {};", lowest_exponent);
      add("mad.lo.u32 c, b, {}, {}; add.rn.f32 a, a, c; and.b32 a, a, 255;", 1 << kF32MantissaBits,
          (kF32MantissaBits - digits) << kF32MantissaBits);
      add("sub.u32 b, b, {}; mad.lo.u32 a, b, {}, a;", lowest_exponent, 1 << digits);
      add("setp.nan.f32 p, {0}, {0}; selp.b32 a, 127, a, p;", x);
      append_signed(x, format.bits);
    }
  }

  // The code of a magnitude s is the least of 2s, s + 2, s / 2 + 4 and 7, rounded to an integer.
  // Adding 2^23 does that rounding. As integers, the bits of an infinity or a NaN are the greatest.
  void fp4_by_arithmetic() {
    constexpr double kShifter = 0x1p23;
    constexpr auto kShifterBits = std::bit_cast<uint32_t>(static_cast<float>(kShifter));
    for (size_t index = elements_.size(); index-- > 0;) {
      add("abs.f32 c, {}; fma.rn.f32 a, c, {}, {};", elements_[index], ptx_literal(2),
          ptx_literal(kShifter));
      add("add.rn.f32 b, c, {}; fma.rn.f32 c, c, {}, {};", ptx_literal(kShifter + 2),
          ptx_literal(0.5), ptx_literal(kShifter + 4));
      // The shifter's bits leave the word, but for those of the last two elements.
      const uint32_t left = index < 2 ? 0 : kShifterBits;
      add("min.u32 a, a, b; min.u32 a, a, c; sub.u32 a, a, {}; min.u32 a, a, {};",
          kShifterBits - left, left + 7);
      append_signed(elements_[index], 4);
    }
  }

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    lines_.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  // The sign of `x`, and then the magnitude in `a`.
  void append_signed(const std::string& x, int bits) {
    add("shf.l.wrap.b32 w, {}, w, 1; mad.lo.u32 w, w, {}, a;", x, 1 << (bits - 1));
  }

  std::vector<std::string>& lines_;
  std::vector<std::string> elements_;
};

void fill_word(WordCode code, DType dtype, const Schedule& schedule) {
  const Format& format = format_of(dtype);
  if (dtype == DType::e8m0) {
    code.exponents();
  } else if (!is_quantized_float(dtype)) {
    code.integers(format.bits);
  } else if (dtype == DType::f4e2m1 ? schedule.has_fp4_instruction()
                                    : schedule.has_fp8_instruction) {
    code.floats_by_instruction(format);
  } else if (dtype == DType::f4e2m1) {
    code.fp4_by_arithmetic();
  } else {
    code.fp8_by_arithmetic(format);
  }
}

bool stores(std::span<const Part> parts, DType dtype) {
  return std::ranges::any_of(parts, [&](const Part& part) {
    return std::ranges::count(part.program->nodes, dtype, &ir::Node::dtype) > 0;
  });
}

}  // namespace

Term convert(const Term& reals, DType dtype) {
  Writer& writer = *reals.writer;
  if (is_plain(dtype)) {
    return writer.narrow(reals, dtype);
  }
  const Term result = packed_type(dtype, reals.count);
  const int64_t words = words_of(result);
  const int64_t per_word = 8 * kWordBytes / format_of(dtype).bits;
  Ptx ptx{.name = fmt::format("to_{}", name_of(dtype)),
          .lines = {".reg .b32 a, b, c, w; .reg .pred p;"}};
  for (int64_t word = 0; word < words; ++word) {
    std::vector<std::string> elements;
    for (int64_t index = word * per_word; index < (word + 1) * per_word; ++index) {
      elements.push_back(fmt::format("${}", words + std::min(index, reals.count - 1)));
    }
    ptx.lines.emplace_back("mov.b32 w, 0;");
    fill_word(WordCode(ptx.lines, std::move(elements)), dtype, writer.schedule());
    ptx.lines.push_back(fmt::format("mov.b32 ${}, w;", word));
  }
  return writer.embed(ptx, {writer.singles(reals)}, result);
}

bool converts_to_fp4(std::span<const Part> parts) {
  return parts.front().schedule.has_fp4_instruction() && stores(parts, DType::f4e2m1);
}

bool stores_fp8(std::span<const Part> parts) {
  return stores(parts, DType::f8e4m3) || stores(parts, DType::f8e5m2);
}

}  // namespace nj::cuda
