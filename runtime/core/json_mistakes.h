// Says what a person did wrong in text that is not JSON. The parser only says what it expected.
#pragma once

#include <rapidjson/error/error.h>

#include <string>
#include <string_view>

namespace nj {

// A sentence or two about the place where the parser gave up on `text`.
std::string name_json_mistake(std::string_view text, const rapidjson::ParseResult& failure);

}  // namespace nj
