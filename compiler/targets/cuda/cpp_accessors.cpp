#include "compiler/targets/cuda/cpp_accessors.h"

#include <fmt/core.h>

#include <algorithm>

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

std::string packed_word(DType dtype, int64_t count, int64_t index) {
  if (dtype == DType::f64) {
    return fmt::format("{}_word(a.at[{}])", index % 2 == 0 ? "low" : "high", index / 2);
  }
  if (dtype == DType::f32) {
    return fmt::format("__float_as_uint(a.at[{}])", index);
  }
  return fmt::format("pair_{}(a.at[{}], a.at[{}])", name_of(dtype), 2 * index,
                     std::min((2 * index) + 1, count - 1));
}

// How an asm statement binds a variable. `prefix` is "=" for its result.
std::string binding(const Term& term, std::string_view name, std::string_view prefix) {
  if (term.type == Type::packed) {
    return list(words_of(term), [&](int64_t word) {
      return fmt::format("\"{}r\"({}.word[{}])", prefix, name, word);
    });
  }
  if (term.type == Type::shared) {
    return fmt::format("\"r\"(shared_address({}))", name);
  }
  const bool is_wide = term.type == Type::global || term.type == Type::offset;
  return fmt::format("\"{}{}\"({})", prefix, is_wide ? "l" : "r", name);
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
  define(fmt::format("struct {} {{ unsigned word[{}]; }};", name,
                     words_of(packed_type(dtype, count))));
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
  const int64_t words = words_of(packed_type(dtype, count));
  std::string name = fmt::format("to_{}", name_of(dtype));
  define(
      fmt::format("DEVICE {} {}({} a) {{\n  return {};\n}}", packed(dtype, count), name, argument,
                  braced(words, [&](int64_t index) { return packed_word(dtype, count, index); })));
  return name;
}

std::string CppAccessors::singles(int64_t count) {
  const std::string argument = reals(count);
  const auto word = [](int64_t index) {
    return fmt::format("__float_as_uint(single(a.at[{}]))", index);
  };
  define(fmt::format("DEVICE {} singles({} a) {{\n  return {};\n}}", packed(DType::f32, count),
                     argument, braced(count, word)));
  return "singles";
}

void CppAccessors::embed(const Ptx& ptx, const std::vector<Term>& inputs, const Term& result) {
  const auto name = [](int64_t input) { return std::string(1, static_cast<char>('a' + input)); };
  const std::string parameters = list(std::ssize(inputs), [&](int64_t input) {
    return fmt::format("{} {}", type_of(inputs[input]), name(input));
  });
  const bool has_result = result.type != Type::nothing;
  std::string text = join(ptx.lines, "\"\n      \"  ");
  std::ranges::replace(text, '$', '%');
  const std::string statement =
      fmt::format("asm{}(\"{{ {} }}\"\n      : {} : {}{});", ptx.has_effects ? " volatile" : "",
                  text, has_result ? binding(result, "result", "=") : "",
                  list(std::ssize(inputs),
                       [&](int64_t input) { return binding(inputs[input], name(input), ""); }),
                  ptx.has_effects ? " : \"memory\"" : "");
  const std::string type =
      result.type == Type::global ? fmt::format("{}*", name_of(result.dtype)) : type_of(result);
  define(fmt::format(
      "DEVICE {} {}({}) {{\n  {}\n}}", type, ptx.name, parameters,
      has_result ? fmt::format("{} result;\n  {}\n  return result;", type, statement) : statement));
}

std::string CppAccessors::type_of(const Term& term) {
  switch (term.type) {
    case Type::packed:
      return packed(term.dtype, term.count);
    case Type::global:
    case Type::shared:
      return "const void*";
    case Type::offset:
      return "long long";
    case Type::nothing:
      return "void";
    default:
      return "int";
  }
}

void CppAccessors::define(const std::string& definition) {
  if (defined_.insert(definition).second) {
    definitions_ += definition + "\n\n";
  }
}

}  // namespace nj::cuda
