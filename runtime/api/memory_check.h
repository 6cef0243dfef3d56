// The one check of a launch's memory, for the C API's launches and for those on tensors. It comes
// before anything is written, and allocates only to report a failure.
#pragma once

#include <array>
#include <string_view>

#include "runtime/api/view.h"
#include "runtime/core/operand.h"

namespace nj {

class MemoryCheck {
 public:
  // Calls `describe(view)` to fill in the bytes of an operand. Rejects one without usable memory,
  // and an output that overlaps itself or any other operand. `name` and `type` must outlive this.
  template <typename Describe>
  void add(std::string_view name, const OperandType& type, Describe describe) {
    Entry& entry = entries_[count_];
    describe(entry.view);
    if (!entry.view.is_empty()) {
      entry.name = name.data();
      entry.name_size = name.size();
      entry.type = &type;
      check_newest();
      ++count_;
    }
  }

  // Rejects a workspace that is too small, misaligned, or in the place of an operand.
  void check_workspace(const void* workspace, size_t size, size_t needed) const;

  // Whether any operand has an element.
  bool has_elements() const { return count_ > 0; }

 private:
  // Without a constructor, for the reason that View has none.
  struct Entry {
    const char* name;
    size_t name_size;
    const OperandType* type;
    View view;

    std::string_view called() const { return {name, name_size}; }
  };

  void check_newest() const;
  static void check_alone(const Entry& entry);
  static void check_pair(const Entry& a, const Entry& b);

  size_t count_ = 0;
  std::array<Entry, kMaxOperands> entries_;
};

}  // namespace nj
