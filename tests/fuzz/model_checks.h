// What must hold of any model that is not refused.
#pragma once

#include "runtime/model/model.h"
#include "tests/fuzz/fuzzer.h"

namespace nj::fuzz {

inline void check_model(const model::Model& model) {
  const Json listed = Json::parse(to_json(model).dump(), "the list of ops");
  for (const Json& entry : listed.as_array("the list of ops")) {
    require(!entry.at("sites").as_array("sites").empty(), "each op is used somewhere");
    require(nj::to_json(parse_op(entry.at("op"))) == entry.at("op"), "each op is canonical");
  }
}

}  // namespace nj::fuzz
