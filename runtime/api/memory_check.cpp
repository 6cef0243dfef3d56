#include "runtime/api/memory_check.h"

#include "runtime/core/error.h"

namespace nj {
namespace {

constexpr int64_t kWorkspaceAlignment = 16;

std::string_view verb_for(Overlap overlap) {
  return overlap == Overlap::found ? "overlap" : "interleave too intricately to check for overlap";
}

bool may_be_in_place(const OperandType& a, const OperandType& b) {
  return a.is_output != b.is_output && a.is_matrix() && b.is_matrix();
}

void check_block_alignment(std::string_view name, const View& view, int64_t alignment) {
  int64_t offsets = view.address();
  for (const View::Axis& axis : view.axes()) {
    offsets |= axis.stride;
  }
  if (offsets % alignment != 0) {
    reject("the rows of {} are not aligned to the {} bytes that its blocks need", name, alignment);
  }
}

void check_output(std::string_view name, const View& view) {
  for (const View::Axis& axis : view.axes()) {
    if (axis.stride == 0) {
      reject("{} is broadcast along axis {}, but an output's elements cannot overlap", name,
             axis.number);
    }
  }
  if (const Overlap overlap = find_self_overlap(view); overlap != Overlap::none) {
    reject("the elements of the output {} {}; see its strides", name, verb_for(overlap));
  }
}

}  // namespace

void MemoryCheck::check_alone(const Entry& entry) {
  const DType dtype = entry.type->dtype;
  if (entry.view.address() == 0) {
    reject("{} has no memory: its data is null", entry.called());
  }
  if (const int64_t alignment = size_of(real_type(dtype));
      (entry.view.address() & (alignment - 1)) != 0) {
    reject("{} is not aligned to the {} bytes of its type, {}", entry.called(), alignment,
           name_of(dtype));
  }
  if (entry.type->block.has_scales()) {
    check_block_alignment(entry.called(), entry.view, entry.type->alignment());
  }
  if (entry.type->is_output && !entry.view.is_nested()) {
    check_output(entry.called(), entry.view);
  }
}

void MemoryCheck::check_pair(const Entry& a, const Entry& b) {
  if (may_be_in_place(*a.type, *b.type) && a.view == b.view) {
    return;
  }
  if (const Overlap overlap = find_overlap(a.view, b.view); overlap != Overlap::none) {
    reject("{} and {} {}; an output may only be exactly the same view as a per-element input",
           a.called(), b.called(), verb_for(overlap));
  }
}

void MemoryCheck::check_newest() const {
  const Entry& newest = entries_[count_];
  check_alone(newest);
  for (const Entry& earlier : std::span(entries_).first(count_)) {
    if ((newest.type->is_output || earlier.type->is_output) && earlier.view.meets(newest.view)) {
      check_pair(earlier, newest);
    }
  }
}

void MemoryCheck::check_workspace(const void* workspace, size_t size, size_t needed) const {
  if (const size_t given = workspace == nullptr ? 0 : size; given < needed) {
    reject("the workspace has {} bytes, but this launch needs {}", given, needed);
  }
  if (address_of(workspace) % kWorkspaceAlignment != 0) {
    reject("the workspace is not aligned to {} bytes", kWorkspaceAlignment);
  }
  View view;
  view.start(workspace, static_cast<int64_t>(needed));
  for (const Entry& entry : std::span(entries_).first(count_)) {
    if (const Overlap overlap = find_overlap(view, entry.view); overlap != Overlap::none) {
      reject("the workspace and {} {}", entry.called(), verb_for(overlap));
    }
  }
}

}  // namespace nj
