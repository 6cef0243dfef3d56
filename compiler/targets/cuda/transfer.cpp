#include "compiler/targets/cuda/transfer.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/targets/cuda/conversions.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/text.h"

namespace nj::cuda {
namespace {

constexpr int kAsyncCopyCapability = 80;

using Lines = std::vector<std::string>;

// Makes instructions depend on a flag, unless that is always set.
class Guard {
 public:
  explicit Guard(const Term& flag) : flag_(flag) {}

  bool exists() const { return flag_.known != 1; }
  std::string_view prefix() const { return exists() ? "@p " : ""; }
  std::string_view suffix() const { return exists() ? "_if" : ""; }

  // The flag is the last of the inputs, and has the given number among the operands.
  Lines first_lines(int64_t number) const {
    return exists() ? Lines{fmt::format(".reg .pred p; setp.ne.b32 p, ${}, 0;", number)} : Lines{};
  }

  // Fills the numbered registers that guarded loads will write. One that a load may leave as it was
  // would count as in use from the kernel's start.
  void set_defaults(std::string_view move, int64_t count, int bits, Lines& lines) const {
    for (int64_t number = 0; exists() && number < count; ++number) {
      lines.push_back(fmt::format("{}{}, {};", move, number, bits));
    }
  }

  std::vector<Term> after(std::vector<Term> inputs) const {
    if (exists()) {
      inputs.push_back(flag_);
    }
    return inputs;
  }

 private:
  const Term& flag_;
};

// The operands of its instructions are the words, and then the address.
class Transfer {
 public:
  Transfer(const Term& pointer, Access access)
      : pointer_(pointer),
        access_(access),
        pieces_(bytes_of(pointer.dtype, access.count) / access.bytes),
        words_(words_of(packed_type(pointer.dtype, access.count))) {}

  // Such as load_bf16x8_by2.
  std::string name(std::string_view verb) const {
    return fmt::format("{}_{}{}x{}{}", verb, is_shared() ? "shared_" : "", name_of(pointer_.dtype),
                       access_.count, pieces_ > 1 ? fmt::format("_by{}", access_.bytes) : "");
  }

  Lines load(const Guard& guard) const {
    Lines lines = guard.first_lines(words_ + 1);
    if (!is_narrow() || pieces_ == 1) {
      guard.set_defaults("mov.b32 $", words_, default_bits(), lines);
      for (int64_t piece = 0; piece < pieces_; ++piece) {
        lines.push_back(fmt::format("{}ld.{} {}, {};", guard.prefix(), modifiers(), words(piece),
                                    address(piece)));
      }
    } else if (is_shared() && words_ > 1) {
      load_shifted(guard, lines);
    } else {
      load_halves(guard, lines);
    }
    return lines;
  }

  Lines store() const {
    Lines lines = is_narrow() ? Lines{fmt::format(".reg .b32 t<{}>;", pieces_)} : Lines{};
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      const int64_t byte = piece * access_.bytes;
      lines.push_back(
          is_narrow()
              ? fmt::format("shr.b32 t{0}, ${1}, {2}; st.{3} {4}, t{0};", piece, byte / kWordBytes,
                            byte % kWordBytes * 8, modifiers(), address(piece))
              : fmt::format("st.{} {}, {};", modifiers(), address(piece), words(piece)));
    }
    return lines;
  }

  std::string type() const {
    return access_.bytes > kWordBytes ? fmt::format("v{}.b32", access_.bytes / kWordBytes)
                                      : fmt::format("b{}", access_.bytes * 8);
  }

  std::string words(int64_t piece) const {
    const int64_t count = std::max<int64_t>(access_.bytes / kWordBytes, 1);
    Lines all;
    for (int64_t word = 0; word < count; ++word) {
      all.push_back(fmt::format("${}", (piece * count) + word));
    }
    return count > 1 ? fmt::format("{{{}}}", join(all)) : all[0];
  }

 private:
  bool is_shared() const { return pointer_.type == Type::shared; }
  bool is_narrow() const { return access_.bytes < kWordBytes; }
  // All ones is a NaN in every floating type.
  int default_bits() const { return access_.defaults_to_nan ? -1 : 0; }

  std::string modifiers() const {
    return fmt::format("{}.{}", is_shared() ? "shared" : "global", type());
  }

  std::string address(int64_t piece) const {
    return fmt::format("[${}+{}]", words_, piece * access_.bytes);
  }

  // No input has a type of one byte, so narrow pieces are halves of words.
  void load_halves(const Guard& guard, Lines& lines) const {
    lines.push_back(fmt::format(".reg .b16 t<{}>;", pieces_));
    guard.set_defaults("mov.b16 t", pieces_, default_bits(), lines);
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      lines.push_back(
          fmt::format("{}ld.{} t{}, {};", guard.prefix(), modifiers(), piece, address(piece)));
    }
    for (int64_t word = 0; word < words_; ++word) {
      lines.push_back(fmt::format("mov.b32 ${}, {{t{}, t{}}};", word, 2 * word, (2 * word) + 1));
    }
  }

  // Reads the whole words around the elements, which a window has room for.
  void load_shifted(const Guard& guard, Lines& lines) const {
    lines.push_back(fmt::format(".reg .b32 at, bits, t<{}>;", words_ + 1));
    lines.push_back(fmt::format("and.b32 at, ${0}, -4; shl.b32 bits, ${0}, 3;", words_));
    guard.set_defaults("mov.b32 t", words_ + 1, default_bits(), lines);
    for (int64_t word = 0; word <= words_; ++word) {
      lines.push_back(
          fmt::format("{}ld.shared.b32 t{}, [at+{}];", guard.prefix(), word, word * kWordBytes));
    }
    for (int64_t word = 0; word < words_; ++word) {
      lines.push_back(fmt::format("shf.r.wrap.b32 ${0}, t{0}, t{1}, bits;", word, word + 1));
    }
  }

  const Term& pointer_;
  Access access_;
  int64_t pieces_;
  int64_t words_;
};

}  // namespace

Access whole_access(const Term& pointer, int64_t count) {
  return {.count = count, .bytes = std::min(bytes_of(pointer.dtype, count), kWidestAccess)};
}

Term load(const Term& pointer, Access access, const Term& wanted) {
  const Transfer transfer(pointer, access);
  const Guard guard(wanted);
  const Ptx ptx{.name = fmt::format("{}{}{}", transfer.name("load"), guard.suffix(),
                                    guard.exists() && access.defaults_to_nan ? "_else_nan" : ""),
                .lines = transfer.load(guard),
                .has_effects = true};
  return pointer.writer->embed(ptx, guard.after({pointer}),
                               packed_type(pointer.dtype, access.count));
}

Term load_one(const Term& pointer, const Term& wanted) {
  Writer& writer = *pointer.writer;
  return writer.element(writer.widen(load(pointer, whole_access(pointer, 1), wanted)), 0);
}

void store(const Term& pointer, Access access, const Term& elements) {
  const Transfer transfer(pointer, access);
  const Term packed = elements.type == Type::packed ? elements : convert(elements, pointer.dtype);
  pointer.writer->execute(transfer.name("store"), transfer.store(), {packed, pointer});
}

void store_one(const Term& pointer, const Term& real) {
  store(pointer, whole_access(pointer, 1), pointer.writer->spread(real, 1));
}

void store_in_block(const Term& rank, const Term& pointer, const Term& reals) {
  const Access access = whole_access(pointer, reals.count);
  const Transfer transfer(pointer, access);
  const Term packed = convert(reals, pointer.dtype);
  const int64_t words = words_of(packed);
  Lines lines = {
      fmt::format(".reg .b32 at; mapa.shared::cluster.u32 at, ${}, ${};", words, words + 1)};
  for (int64_t piece = 0; piece * access.bytes < words * kWordBytes; ++piece) {
    lines.push_back(fmt::format("st.shared::cluster.{} [at+{}], {};", transfer.type(),
                                piece * access.bytes, transfer.words(piece)));
  }
  pointer.writer->execute("store_in_block", lines, {packed, pointer, rank});
}

void start_copy(const Term& to, const Term& from, const Term& wanted) {
  Writer& writer = *to.writer;
  const Guard guard(wanted);
  Lines lines = guard.first_lines(2);
  if (writer.capability() >= kAsyncCopyCapability) {
    lines.push_back(fmt::format("{}cp.async.ca.shared.global [$0], [$1], 16;", guard.prefix()));
  } else {
    lines.emplace_back(".reg .b32 t<4>;");
    guard.set_defaults("mov.b32 t", kWidestAccess / kWordBytes, 0, lines);
    lines.push_back(fmt::format("{}ld.global.v4.b32 {{t0, t1, t2, t3}}, [$1];", guard.prefix()));
    lines.push_back(fmt::format("{}st.shared.v4.b32 [$0], {{t0, t1, t2, t3}};", guard.prefix()));
  }
  writer.execute(fmt::format("start_copy{}", guard.suffix()), lines, guard.after({to, from}));
}

void finish_copies(Writer& writer) {
  if (writer.capability() >= kAsyncCopyCapability) {
    writer.execute("finish_copies", {"cp.async.wait_all;"});
  }
}

void prefetch(const Term& pointer, const Term& wanted) {
  const Guard guard(wanted);
  Lines lines = guard.first_lines(1);
  lines.push_back(fmt::format("{}prefetch.global.L2 [$0];", guard.prefix()));
  pointer.writer->execute(fmt::format("prefetch{}", guard.suffix()), lines, guard.after({pointer}));
}

Term fixed(const Term& pointer) {
  const Ptx ptx{.name = fmt::format("fixed_{}", name_of(pointer.dtype)),
                .lines = {"mov.b64 $0, $1;"}};
  return pointer.writer->embed(ptx, {pointer}, pointer);
}

void await_predecessor(Writer& writer) {
  if (writer.capability() >= kDependentLaunchCapability) {
    writer.execute("await_predecessor", {"griddepcontrol.wait;"});
  }
}

void release_successor(Writer& writer) {
  if (writer.capability() >= kDependentLaunchCapability) {
    writer.execute("release_successor", {"griddepcontrol.launch_dependents;"});
  }
}

}  // namespace nj::cuda
