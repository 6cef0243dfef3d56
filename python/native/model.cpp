// What normjit.model() is made of. Both functions return the JSON of `normjit model --json`.
#include "runtime/model/model.h"

#include "python/native/module.h"
#include "runtime/api/boundary.h"

namespace nj::python {
namespace {

model::Options parse_options(const char* text) {
  return model::parse_options(parse_argument(text, "the model's options"));
}

Object read_model(const Arguments& arguments) {
  const char* path = nullptr;
  const char* options = nullptr;
  arguments.parse("ys:read_model", {"path", "options"}, path, options);
  const DefaultFloatMode float_mode;
  return to_python(to_json(model::read(path, parse_options(options))).dump());
}

Object parse_model(const Arguments& arguments) {
  const char* config = nullptr;
  const char* options = nullptr;
  arguments.parse("ss:parse_model", {"config", "options"}, config, options);
  const Json parsed = parse_argument(config, "the config");
  const DefaultFloatMode float_mode;
  return to_python(to_json(model::describe(parsed, parse_options(options))).dump());
}

}  // namespace

void bind_model(PyObject* module) {
  define<read_model>(module, "read_model");
  define<parse_model>(module, "parse_model");
}

}  // namespace nj::python
