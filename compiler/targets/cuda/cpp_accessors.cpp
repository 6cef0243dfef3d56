#include "compiler/targets/cuda/cpp_accessors.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/targets/cuda/transfer.h"
#include "runtime/core/numeric.h"
#include "runtime/core/text.h"

namespace nj::cuda {
namespace {

std::string list(int64_t count, const std::function<std::string(int64_t)>& item,
                 std::string_view separator = ", ") {
  std::vector<std::string> items;
  for (int64_t index = 0; index < count; ++index) {
    items.push_back(item(index));
  }
  return join(items, separator);
}

// An initializer, with two items to a line.
std::string braced(int64_t count, const std::function<std::string(int64_t)>& item) {
  const auto placed = [&](int64_t index) {
    return fmt::format("{}{}", index == 0 ? "" : (index % 2 == 0 ? "\n          " : " "),
                       item(index));
  };
  return fmt::format("{{{}}}", list(count, placed, ","));
}

std::string element_of(DType dtype, int64_t index) {
  if (dtype == DType::f64) {
    return fmt::format("from_f64(a.word[{}], a.word[{}])", 2 * index, (2 * index) + 1);
  }
  if (dtype == DType::f32) {
    return fmt::format("__uint_as_float(a.word[{}])", index);
  }
  return fmt::format("{}_{}(a.word[{}])", index % 2 == 0 ? "low" : "high", name_of(dtype),
                     index / 2);
}

std::string word_of(DType dtype, int64_t count, int64_t index) {
  if (dtype == DType::f64) {
    return fmt::format("{}_word(a.at[{}])", index % 2 == 0 ? "low" : "high", index / 2);
  }
  if (dtype == DType::f32) {
    return fmt::format("__float_as_uint(a.at[{}])", index);
  }
  const int64_t bits = format_of(dtype).bits;
  const int64_t first = index * 32 / bits;
  const int64_t pairs = std::min(16 / bits, ceil_div(count - first, 2));
  const auto placed_pair = [&](int64_t pair) {
    const int64_t low = first + (2 * pair);
    return fmt::format("pair_{}(a.at[{}], a.at[{}]){}", name_of(dtype), low,
                       std::min(low + 1, count - 1),
                       pair == 0 ? "" : fmt::format(" << {}", 2 * pair * bits));
  };
  return list(pairs, placed_pair, " | ");
}

// Such as load_bf16x8_by2.
std::string transfer_name(std::string_view verb, const Term& pointer, Access access) {
  const bool is_split = access.bytes < bytes_of(pointer.dtype, access.count);
  return fmt::format("{}_{}{}x{}{}", verb, pointer.type == Type::shared ? "shared_" : "",
                     name_of(pointer.dtype), access.count,
                     is_split ? fmt::format("_by{}", access.bytes) : "");
}

std::string word_operands(const Transfer& transfer, std::string_view constraint) {
  return list(transfer.words(),
              [&](int64_t word) { return fmt::format("\"{}\"(a.word[{}])", constraint, word); });
}

std::string_view address_operand(const Term& pointer) {
  return pointer.type == Type::shared ? "\"r\"(shared_address(at))" : "\"l\"(at)";
}

std::string asm_statement(const std::vector<std::string>& lines, std::string_view operands) {
  constexpr std::string_view kBreak = "\n               ";
  return fmt::format("asm volatile(\"{{ {} }}\"{}{} : \"memory\");",
                     join(lines, fmt::format("\"{}\"  ", kBreak)), kBreak, operands);
}

}  // namespace

std::string CppAccessors::reals(int64_t count) {
  std::string name = fmt::format("real{}", count);
  define(fmt::format("using {} = Reals<{}>;", name,
                     list(count, [](int64_t index) { return std::to_string(index); })));
  return name;
}

std::string CppAccessors::packed(DType dtype, int64_t count) {
  std::string name = fmt::format("{}x{}", name_of(dtype), count);
  define(fmt::format("struct {} {{ unsigned word[{}]; }};", name, words_of(dtype, count)));
  return name;
}

std::string CppAccessors::widen(DType dtype, int64_t count) {
  const std::string result = reals(count);
  define(fmt::format("DEVICE {} widen({} a) {{\n  return {};\n}}", result, packed(dtype, count),
                     braced(count, [&](int64_t index) { return element_of(dtype, index); })));
  return "widen";
}

std::string CppAccessors::narrow(DType dtype, int64_t count) {
  const std::string argument = reals(count);
  const int64_t words = words_of(dtype, count);
  std::string name = fmt::format("to_{}", name_of(dtype));
  define(fmt::format("DEVICE {} {}({} a) {{\n  return {};\n}}", packed(dtype, count), name,
                     argument,
                     braced(words, [&](int64_t index) { return word_of(dtype, count, index); })));
  return name;
}

std::string CppAccessors::load(const Term& pointer, Access access, bool is_conditional) {
  const Transfer transfer(pointer, access, '%');
  const std::string operands =
      fmt::format(": {} : {}{}", word_operands(transfer, "=r"), address_operand(pointer),
                  is_conditional ? ", \"r\"(wanted)" : "");
  std::string name = transfer_name("load", pointer, access) + (is_conditional ? "_if" : "") +
                     (is_conditional && access.defaults_to_nan ? "_else_nan" : "");
  define(fmt::format("DEVICE {0} {1}(const void* at{2}) {{\n  {0} a;\n  {3}\n  return a;\n}}",
                     packed(pointer.dtype, access.count), name,
                     is_conditional ? ", int wanted" : "",
                     asm_statement(transfer.load(is_conditional), operands)));
  return name;
}

std::string CppAccessors::store(const Term& pointer, Access access) {
  const Transfer transfer(pointer, access, '%');
  const std::string operands =
      fmt::format(":: {}, {}", word_operands(transfer, "r"), address_operand(pointer));
  std::string name = transfer_name("store", pointer, access);
  define(fmt::format("DEVICE void {}(void* at, {} a) {{\n  {}\n}}", name,
                     packed(pointer.dtype, access.count),
                     asm_statement(transfer.store(), operands)));
  return name;
}

void CppAccessors::define(const std::string& definition) {
  if (defined_.insert(definition).second) {
    definitions_ += definition + "\n\n";
  }
}

}  // namespace nj::cuda
