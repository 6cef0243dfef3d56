// What normjit.model() is made of. Both functions return JSON: the ops, and the notes.
#include "runtime/model/model.h"

#include "python/native/module.h"
#include "runtime/api/boundary.h"

namespace nj::python {
namespace {

model::Options parse_options(const char* text) {
  return model::parse_options(parse_argument(text, "the model's options"));
}

Object ops_and_notes(const model::Model& model) {
  const Json::Array notes(model.notes.begin(), model.notes.end());
  return to_python(Json(Json::Array{to_json(model), notes}).dump());
}

Object read_model(const Arguments& arguments) {
  const char* path = nullptr;
  const char* options = nullptr;
  arguments.parse("ys:read_model", {"path", "options"}, path, options);
  const DefaultFloatMode float_mode;
  return ops_and_notes(model::describe(model::read_input(path), parse_options(options)));
}

Object parse_model(const Arguments& arguments) {
  const char* config = nullptr;
  const char* options = nullptr;
  arguments.parse("ss:parse_model", {"config", "options"}, config, options);
  const Json parsed = parse_argument(config, "the config");
  const DefaultFloatMode float_mode;
  return ops_and_notes(model::describe(parsed, parse_options(options)));
}

}  // namespace

void bind_model(PyObject* module) {
  define<read_model>(module, "read_model");
  define<parse_model>(module, "parse_model");
}

}  // namespace nj::python
