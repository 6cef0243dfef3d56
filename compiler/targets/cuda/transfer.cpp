#include "compiler/targets/cuda/transfer.h"

#include <fmt/core.h>

#include "runtime/core/numeric.h"
#include "runtime/core/text.h"

namespace nj::cuda {
namespace {

constexpr int64_t kWordBytes = 4;

}  // namespace

int64_t words_of(DType dtype, int64_t count) {
  return ceil_div(bytes_of(dtype, count), kWordBytes);
}

Transfer::Transfer(const Term& pointer, Access access, char sigil)
    : sigil_(sigil),
      is_shared_(pointer.type == Type::shared),
      piece_bytes_(access.bytes),
      pieces_(bytes_of(pointer.dtype, access.count) / access.bytes),
      words_(words_of(pointer.dtype, access.count)),
      default_word_(access.defaults_to_nan ? -1 : 0) {}

// Nothing loads a type of one byte, so narrow pieces are halves of words.
std::vector<std::string> Transfer::load(bool is_conditional) const {
  const bool is_paired = is_narrow() && pieces_ > 1;
  const std::string_view guard = is_conditional ? "@p " : "";
  std::vector<std::string> lines;
  if (is_paired) {
    lines.push_back(fmt::format(".reg .b16 t<{}>;", pieces_));
  }
  if (is_conditional) {
    lines.push_back(fmt::format(".reg .pred p; setp.ne.b32 p, {}, 0;", operand(words_ + 1)));
    for (int64_t word = 0; word < words_; ++word) {
      lines.push_back(fmt::format("mov.b32 {}, {};", operand(word), default_word_));
    }
  }
  for (int64_t piece = 0; piece < pieces_; ++piece) {
    const std::string into = is_narrow() && !is_paired ? operand(0) : registers(piece);
    lines.push_back(fmt::format("{}ld.{} {}, {};", guard, modifiers(), into, address(piece)));
  }
  for (int64_t word = 0; is_paired && word < words_; ++word) {
    lines.push_back(
        fmt::format("{}mov.b32 {}, {{t{}, t{}}};", guard, operand(word), 2 * word, (2 * word) + 1));
  }
  return lines;
}

std::vector<std::string> Transfer::store() const {
  std::vector<std::string> lines;
  if (is_narrow()) {
    lines.push_back(fmt::format(".reg .b32 t<{}>;", pieces_));
  }
  for (int64_t piece = 0; piece < pieces_; ++piece) {
    const int64_t byte = piece * piece_bytes_;
    const std::string shift = fmt::format("shr.b32 t{}, {}, {}; ", piece,
                                          operand(byte / kWordBytes), byte % kWordBytes * 8);
    lines.push_back(fmt::format("{}st.{} {}, {};", is_narrow() ? shift : "", modifiers(),
                                address(piece), registers(piece)));
  }
  return lines;
}

bool Transfer::is_narrow() const {
  return piece_bytes_ < kWordBytes;
}

std::string Transfer::operand(int64_t number) const {
  return fmt::format("{}{}", sigil_, number);
}

std::string Transfer::modifiers() const {
  const std::string type = piece_bytes_ > kWordBytes
                               ? fmt::format("v{}.b32", piece_bytes_ / kWordBytes)
                               : fmt::format("b{}", piece_bytes_ * 8);
  return fmt::format("{}.{}", is_shared_ ? "shared" : "global", type);
}

std::string Transfer::registers(int64_t piece) const {
  if (is_narrow()) {
    return fmt::format("t{}", piece);
  }
  const int64_t count = piece_bytes_ / kWordBytes;
  std::vector<std::string> all;
  for (int64_t word = 0; word < count; ++word) {
    all.push_back(operand((piece * count) + word));
  }
  return count > 1 ? fmt::format("{{{}}}", join(all)) : all[0];
}

std::string Transfer::address(int64_t piece) const {
  return fmt::format("[{}+{}]", operand(words_), piece * piece_bytes_);
}

}  // namespace nj::cuda
