// What DLPack leaves unsaid: whether an array's elements exist, and mean what their bits say.
#pragma once

#include "python/native/array.h"

namespace nj::python {

// Rejects a tensor that has no memory of its own or has outgrown it, and one whose sign is a flag.
// `is_subclass` says that its type may answer for it, which is then kept from doing so.
void check_torch_tensor(const Array& array, bool is_subclass);

// Rejects an array on the CPU that begins or ends outside the process's memory. No more can be
// learned about an unknown library's array, which may be a wrapper of a tensor that was freed.
void check_mapped(const Array& array);

}  // namespace nj::python
