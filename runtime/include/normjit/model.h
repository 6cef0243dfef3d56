/* The ops of a whole model, from its config or its GGUF file. Reading one compiles nothing. */
#ifndef NORMJIT_MODEL_H
#define NORMJIT_MODEL_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */

#include "normjit/normjit.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct normjit_model normjit_model;

/** One distinct op, and the places that use it. */
typedef struct normjit_model_op {
  /** A description for normjit_kernel_create(). */
  const char* op_json;
  /** Paths of modules with N for each index, such as "model.layers.N.input_layernorm".
   * A chain's site has several, each with the operands that take its parameters:
   * "model.layers.N.post_mlp_layernorm (post_weight) -> model.norm (weight)". */
  const char* const* sites;
  size_t site_count;
} normjit_model_op;

/** Reads a config.json, a params.json or the header of a GGUF file, given its path or that of the
 * config's folder. An unknown family is refused. What the list leaves out is logged as a warning.
 *
 * `options_json` is null or an object with any of:
 *
 *     "dtype"     the model's type; by default the config's, or "f32" if it names none
 *     "families"  further model families: a table of them, or the path of a file that holds one
 *     "fusions"   true to list, after the other ops, the model's chains of steps and the
 *                 norms with the quantized outputs that its matrix products read */
NORMJIT_API normjit_status normjit_model_read(const char* path, const char* options_json,
                                              normjit_model** out_model);

/** The same, for the text of a config.json. */
NORMJIT_API normjit_status normjit_model_parse(const char* config_json, const char* options_json,
                                               normjit_model** out_model);

/** The model's ops, which live as long as it does. A norm that follows a residual add is listed
 * twice: alone, and in an op with "residual" that does the add too. */
NORMJIT_API const normjit_model_op* normjit_model_ops(const normjit_model* model,
                                                      size_t* out_count);

/** Accepts null. */
NORMJIT_API void normjit_model_destroy(normjit_model* model);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* NORMJIT_MODEL_H */
