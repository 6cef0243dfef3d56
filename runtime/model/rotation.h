// The Q and K norms, the rotary embedding and the write to the KV cache, as one op of three parts.
#pragma once

#include "runtime/model/fusions.h"

namespace nj::model {

// Lists nothing if the config switches the norms off.
void list_rotation(const Tower& tower, const Rotation& rotation, Listing& listing);

}  // namespace nj::model
