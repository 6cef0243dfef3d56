// Lists the ops of a config, and of the configs nested in it, from their families.
#pragma once

#include "runtime/model/families.h"
#include "runtime/model/listing.h"
#include "runtime/model/model.h"

namespace nj::model {

void collect_ops(const Json& config, const Family& family, DType dtype, const Options& options,
                 Budget& budget, Listing& listing);

}  // namespace nj::model
