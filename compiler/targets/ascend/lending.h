// Saves the copies between a queue's buffers and scratch, where both hold floats.
#pragma once

#include "compiler/targets/ascend/plan.h"

namespace nj::ascend {

// Lets tiles that are loaded or stored as floats be the queue's own buffers, as long as few enough
// are in use at once. The rows must be whole data blocks, so that tiles have no padding.
void lend_queue_buffers(Plan& plan);

}  // namespace nj::ascend
