/* The norm operators of PyTorch, PaddlePaddle and torch_npu, on the caller's tensors.
 *
 * Describe a call, ask for its outputs, give them memory, and run it. docs/operators.md has each
 * operator's rules, and operators.hpp has a function for each. */
#ifndef NORMJIT_OPERATORS_H
#define NORMJIT_OPERATORS_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */

#include "normjit/normjit.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NORMJIT_MAX_RANK 16
#define NORMJIT_MAX_INPUTS 8
#define NORMJIT_MAX_OUTPUTS 4

/** A view of the target's memory. Strides count elements. */
typedef struct normjit_tensor {
  const void* data; /* Written through, if the tensor is an output. */
  normjit_dtype dtype;
  /** NORMJIT_ABSENT for an output that the call does not have. */
  int32_t ndim;
  int64_t shape[NORMJIT_MAX_RANK];
  int64_t strides[NORMJIT_MAX_RANK];
} normjit_tensor;

#define NORMJIT_ABSENT (-1)

/** Each with its tensor inputs and its outputs, in order. Inputs in brackets may be null. */
typedef enum normjit_operator {
  /** x, scale -> y, invvar */
  NORMJIT_FUSED_RMS_NORM_EXT = 0,
  /** x, scale, bias -> y, mean, invvar */
  NORMJIT_FAST_LN = 1,
  /** x1, x2, gamma -> y, rstd, x */
  NORMJIT_NPU_ADD_RMS_NORM = 2,
  /** input, [weight], [bias] -> y */
  NORMJIT_LAYER_NORM = 3,
  /** input, [weight], [bias] -> y, mean, rstd */
  NORMJIT_NATIVE_LAYER_NORM = 4,
  /** grad_out, input, mean, rstd, [weight], [bias] -> dx, dweight, dbias */
  NORMJIT_NATIVE_LAYER_NORM_BACKWARD = 5,
  /** input, [weight] -> y */
  NORMJIT_RMS_NORM = 6,
  /** self, gamma -> y, rstd */
  NORMJIT_NPU_RMS_NORM = 7,
  /** self, gamma -> y, rstd */
  NORMJIT_NPU_GEMMA_RMS_NORM = 8,
  /** dy, self, gamma, rstd -> dx, dgamma */
  NORMJIT_NPU_RMS_NORM_BACKWARD = 9
} normjit_operator;

/** An operator with its arguments. Zero it, then set `struct_size` and the fields that apply. */
typedef struct normjit_call {
  size_t struct_size;
  normjit_operator which;
  const normjit_tensor* inputs[NORMJIT_MAX_INPUTS];
  /** For PyTorch's operators. */
  const int64_t* normalized_shape;
  size_t normalized_ndim;
  /** Null for the operator's default. */
  const double* eps;
  /** For PyTorch's backward operator: bit i asks for output i. */
  uint32_t output_mask;
} normjit_call;

/** Where a call runs. Zero it, then set `struct_size` and the fields that apply. */
typedef struct normjit_run_options {
  size_t struct_size;
  /** As for normjit_kernel_create(); null is "cpu". */
  const char* target;
  /** The most threads on the CPU; zero for all that the process may use. */
  int threads;
  /** The rest are as in normjit_launch_args, but the CPU allocates a workspace if there is none. */
  void* workspace;
  size_t workspace_size;
  void* stream;
  normjit_parallel_for parallel_for;
  void* parallel_for_data;
} normjit_run_options;

/** Checks the call against its operator's rules, and describes its outputs: their dtypes, shapes
 * and dense strides, with null data. It reads no data and needs no device. */
NORMJIT_API normjit_status normjit_call_outputs(const normjit_call* call,
                                                normjit_tensor out_outputs[NORMJIT_MAX_OUTPUTS]);

/** The bytes of workspace that normjit_call_run() needs: for parameter gradients, and for dense
 * copies of tensors whose normalized axes are not dense. It reads no data, and finds or compiles
 * the kernel. Null `options` mean the defaults. */
NORMJIT_API normjit_status normjit_call_workspace_size(
    const normjit_call* call, const normjit_tensor outputs[NORMJIT_MAX_OUTPUTS],
    const normjit_run_options* options, size_t* out_size);

/** Runs the call: to completion on the CPU, and queued on the stream elsewhere. `outputs` must have
 * the dtypes and shapes that normjit_call_outputs() gives, and may have any strides.
 *
 * Kernels come from the process-wide context. The first call with a new width or new dtypes may
 * compile, so make that one before capturing a CUDA graph. */
NORMJIT_API normjit_status normjit_call_run(const normjit_call* call,
                                            const normjit_tensor outputs[NORMJIT_MAX_OUTPUTS],
                                            const normjit_run_options* options);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* NORMJIT_OPERATORS_H */
