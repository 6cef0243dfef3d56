// The C API's models.
#include "normjit/model.h"

#include <deque>

#include "runtime/api/boundary.h"
#include "runtime/log.h"
#include "runtime/model/model.h"

// NOLINTNEXTLINE(readability-identifier-naming): named by the C API.
struct normjit_model {
  explicit normjit_model(nj::model::Model described) : model(std::move(described)) {
    for (const std::string& note : model.notes) {
      nj::log(nj::LogLevel::warn, "{}", note);
    }
    for (const nj::model::ModelOp& entry : model.ops) {
      std::vector<const char*>& sites = site_lists.emplace_back();
      for (const std::string& site : entry.sites) {
        sites.push_back(site.c_str());
      }
      ops.push_back({.op_json = descriptions.emplace_back(nj::to_json(entry.op).dump()).c_str(),
                     .sites = sites.data(),
                     .site_count = sites.size()});
    }
  }

  // `ops` points into the other members, and a deque's items stay where they are as it grows.
  nj::model::Model model;
  std::deque<std::string> descriptions;
  std::deque<std::vector<const char*>> site_lists;
  std::vector<normjit_model_op> ops;
};

namespace {

// Checks what the two ways to create a model share, and returns their options.
nj::model::Options begin_creation(const char* options_json, normjit_model** out_model) {
  nj::require_pointer(static_cast<void*>(out_model), "out_model");
  *out_model = nullptr;
  return nj::model::parse_options(nj::parse_argument(options_json, "the model's options"));
}

}  // namespace

normjit_status normjit_model_read(const char* path, const char* options_json,
                                  normjit_model** out_model) {
  return nj::guarded([&] {
    const nj::model::Options options = begin_creation(options_json, out_model);
    nj::require_pointer(path, "path");
    *out_model = new normjit_model(nj::model::describe(nj::model::read_input(path), options));
  });
}

normjit_status normjit_model_parse(const char* config_json, const char* options_json,
                                   normjit_model** out_model) {
  return nj::guarded([&] {
    const nj::model::Options options = begin_creation(options_json, out_model);
    nj::require_pointer(config_json, "config_json");
    const nj::Json config = nj::parse_argument(config_json, "the config");
    *out_model = new normjit_model(nj::model::describe(config, options));
  });
}

const normjit_model_op* normjit_model_ops(const normjit_model* model, size_t* out_count) {
  if (out_count != nullptr) {
    *out_count = model == nullptr ? 0 : model->ops.size();
  }
  return model == nullptr ? nullptr : model->ops.data();
}

void normjit_model_destroy(normjit_model* model) {
  delete model;
}
