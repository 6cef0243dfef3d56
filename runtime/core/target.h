#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace nj {

enum class Family : uint8_t { cpu, cuda, ascend };

inline constexpr std::array kAllFamilies = {Family::cpu, Family::cuda, Family::ascend};

// A family's entry in a table that must have one for each, in their order.
template <typename Entry, size_t kSize>
const Entry& entry_for(Family family, const std::array<Entry, kSize>& table) {
  static_assert(kSize == kAllFamilies.size());
  return table.at(static_cast<size_t>(family));
}

// How a family runs the parts of a forward op.
enum class PartsRun : uint8_t { in_turn, interleaved, in_one_kernel };

// What differs between the families, apart from their code.
struct FamilyTraits {
  std::string_view name;
  std::string_view title;                       // For sentences.
  std::vector<std::string_view> architectures;  // That normjit can compile for, oldest first.
  std::vector<std::string_view> toolchains;     // The preferred one first.
  bool uses_host_memory;
  bool has_block_formats;
  PartsRun parts;
  bool can_be_tuned;
};

const FamilyTraits& traits_of(Family family);

inline std::string_view name_of(Family family) {
  return traits_of(family).name;
}

// A target as users name it: "cuda", or "cuda:sm_90".
struct Target {
  Family family = Family::cpu;
  std::string arch = {};  // One of architectures_of(family), or empty for the device at hand.

  bool is_resolved() const { return !arch.empty(); }
  std::string name() const;

  bool operator==(const Target&) const = default;
};

Target parse_target(std::string_view text);

inline std::vector<std::string_view> architectures_of(Family family) {
  return traits_of(family).architectures;
}

inline std::vector<std::string_view> toolchains_of(Family family) {
  return traits_of(family).toolchains;
}

// Whether users may choose among the family's toolchains.
inline bool has_several_toolchains(Family family) {
  return traits_of(family).toolchains.size() > 1;
}

}  // namespace nj
