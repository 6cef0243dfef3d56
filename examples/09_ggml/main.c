/* RMSNorm straight into the blocks that ggml's dot products read. ggml would store the norm in f32,
 * and then quantize that in a second pass before each matrix product. */
#include <ggml-cpu.h>
#include <math.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>

#include "normjit/normjit.h"

enum { HIDDEN = 4096 };

/* A type of weights, and the format of the activations that its dot product wants. */
struct Pairing {
  enum ggml_type weights;
  const char* format;
};

static bool normalize(const char* format, const float* x, const float* gain, void* blocks) {
  char op[128];
  snprintf(
      op, sizeof op,
      "{\"norm\": \"rms\", \"hidden\": %d, \"dtype\": \"f32\", \"quant\": {\"format\": \"%s\"}}",
      HIDDEN, format);
  normjit_kernel* kernel = NULL;
  normjit_status status = normjit_kernel_create(NULL, op, NULL, &kernel);
  if (status == NORMJIT_OK) {
    /* With more rows, the stride of q is ggml_row_size(): it counts bytes. */
    const normjit_launch_args args = {
        .struct_size = sizeof(normjit_launch_args),
        .outer = 1,
        .inner = 1,
        .operands[NORMJIT_X] = {.data = x},
        .operands[NORMJIT_WEIGHT] = {.data = gain},
        .operands[NORMJIT_Q] = {.data = blocks},
    };
    status = normjit_launch(kernel, &args);
  }
  normjit_kernel_destroy(kernel);
  if (status != NORMJIT_OK) {
    fprintf(stderr, "%s\n", normjit_last_error());
  }
  return status == NORMJIT_OK;
}

/* The same product in double, with the weights as their blocks hold them. */
static double expected_product(enum ggml_type type, const void* weight_blocks, const float* x,
                               const float* gain) {
  static float weights[HIDDEN];
  ggml_get_type_traits(type)->to_float(weight_blocks, weights, HIDDEN);
  double squares = 0;
  double product = 0;
  for (int column = 0; column < HIDDEN; ++column) {
    squares += (double)x[column] * x[column];
    product += (double)x[column] * gain[column] * weights[column];
  }
  return product / sqrt((squares / HIDDEN) + 1e-5);
}

static bool multiply(struct Pairing pairing, const float* x, const float* gain,
                     const float* weights) {
  /* No format here takes two bytes for an element. */
  alignas(64) static char weight_blocks[2 * HIDDEN];
  alignas(64) static char activation_blocks[2 * HIDDEN];
  const struct ggml_type_traits_cpu* traits = ggml_get_type_traits_cpu(pairing.weights);
  traits->from_float(weights, weight_blocks, HIDDEN);
  if (!normalize(pairing.format, x, gain, activation_blocks)) {
    return false;
  }

  float product = 0;
  traits->vec_dot(HIDDEN, &product, 0, weight_blocks, 0, activation_blocks, 0, 1);
  const double expected = expected_product(pairing.weights, weight_blocks, x, gain);
  printf("%s weights times %s: %.2f, and %.2f in double\n", ggml_type_name(pairing.weights),
         ggml_type_name(traits->vec_dot_type), product, expected);
  return fabs(product - expected) < 1e-3 * fabs(expected);
}

int main(void) {
  static float x[HIDDEN];
  static float gain[HIDDEN];
  static float weights[HIDDEN];
  for (int column = 0; column < HIDDEN; ++column) {
    const float place = (float)column;
    x[column] = 1 + (3 * sinf(0.37F * place));
    gain[column] = 1 + (cosf(0.11F * place) / 2);
    weights[column] = 0.3F + sinf(0.37F * place);
  }

  ggml_cpu_init();
  const struct Pairing pairings[] = {
      {GGML_TYPE_Q4_0, "q8_0"}, {GGML_TYPE_Q5_1, "q8_1"}, {GGML_TYPE_Q4_K, "q8_k"}};
  bool all_match = true;
  for (size_t index = 0; index < sizeof pairings / sizeof pairings[0]; ++index) {
    all_match = multiply(pairings[index], x, gain, weights) && all_match;
  }
  return all_match ? 0 : 1;
}
