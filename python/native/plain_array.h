// Outputs in normjit's own memory, for libraries on the CPU that cannot allocate one to be filled.
#pragma once

#include "python/native/dlpack.h"
#include "python/native/object.h"
#include "runtime/operators/tensor.h"

namespace nj::python {

// A normjit._plain_array.PlainArray that is dense and uninitialized.
Object allocate_plain_array(DType dtype, dlpack::DataType type, const Dims& shape);

}  // namespace nj::python
