/* The C API of normjit: create a kernel from an op description, then launch it.
 *
 * Every call that can fail returns a status and leaves a message for normjit_last_error(). No call
 * aborts the process or throws. Contexts and kernels may be used from many threads at once. */
#ifndef NORMJIT_NORMJIT_H
#define NORMJIT_NORMJIT_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */

#include <stddef.h>
#include <stdint.h>

#define NORMJIT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum normjit_status {
  NORMJIT_OK = 0,
  /** The description, an option or a launch argument is wrong. */
  NORMJIT_INVALID_ARGUMENT = 1,
  /** The op is valid, but this target cannot compute it. */
  NORMJIT_UNSUPPORTED = 2,
  /** A driver, a device, a toolchain or the compiler plug-in is missing. */
  NORMJIT_UNAVAILABLE = 3,
  /** Compilation is off, and neither a bundle nor the cache has the kernel. */
  NORMJIT_NOT_CACHED = 4,
  /** A toolchain refused the generated source. */
  NORMJIT_COMPILE_ERROR = 5,
  /** The device's driver reported a failure. */
  NORMJIT_DEVICE_ERROR = 6,
  /** A file cannot be read or written, or is damaged. */
  NORMJIT_IO_ERROR = 7,
  NORMJIT_OUT_OF_MEMORY = 8,
  /** A bug in normjit. */
  NORMJIT_INTERNAL_ERROR = 9
} normjit_status;

/** The release, such as "0.1.0". */
NORMJIT_API const char* normjit_version(void);

/** The message of this thread's last failed call. Valid until its next failure; never null. */
NORMJIT_API const char* normjit_last_error(void);

/* ---- Contexts ---- */

/** Finds kernels in memory, in bundles and in the disk cache, and compiles the rest. */
typedef struct normjit_context normjit_context;

/** Creates a context. `options_json` is null or an object whose keys override the environment:
 *
 *     "cache_dir"       the folder of the disk cache; "" keeps kernels in memory only
 *     "cache_max_size"  its limit: bytes, or text such as "500MB"
 *     "bundle_path"     the folders of bundles, separated by colons
 *     "no_compile"      true makes a miss fail with NORMJIT_NOT_CACHED
 *     "toolchain"       "nvrtc" or "mlir": how CUDA kernels are compiled */
NORMJIT_API normjit_status normjit_context_create(const char* options_json,
                                                  normjit_context** out_context);

/** Destroys a context; its kernels stay usable. Accepts null. */
NORMJIT_API void normjit_context_destroy(normjit_context* context);

/** What a context has done so far. Each request for a kernel is one hit or one miss. */
typedef struct normjit_counters {
  /** Set this to sizeof(normjit_counters), which lets later releases add fields. */
  size_t struct_size;
  uint64_t memory_hits;
  uint64_t bundle_hits;
  uint64_t cache_hits;
  uint64_t misses;
  /** Those that succeeded, and their time, summed over threads. */
  uint64_t compilations;
  double compile_seconds;
} normjit_counters;

/** Reads the counters of a context, or of the process-wide one if `context` is null. */
NORMJIT_API normjit_status normjit_context_counters(normjit_context* context,
                                                    normjit_counters* out_counters);

/** Compiles many kernels in parallel, skipping those that exist. `job_json` is an object:
 *
 *     "inputs"    an array of op descriptions, model configs, and paths of either or of GGUF files
 *     "targets"   an array of target names; ["cpu"] by default. A named one needs no device
 *     "output"    the folder of a bundle to make or add to. Without it, the job warms up `context`
 *                 (null for the process-wide one): creating these kernels then compiles nothing
 *     "threads"   how many compile at once; by default, all that the process may use
 *     "model"     the options that model configs are read with: those of normjit_model_read()
 *     "schedule"  as for normjit_kernel_create()
 *
 * A bad input stops the job before it starts. A kernel that fails does not stop the others. */
NORMJIT_API normjit_status normjit_precompile(normjit_context* context, const char* job_json);

/* ---- Kernels ---- */

/** The loaded code of one op for one target. */
typedef struct normjit_kernel normjit_kernel;

/** Finds or compiles the kernel for an op description and loads it. All slow work happens here.
 *
 * A null `context` means a process-wide one that follows the environment. `options_json` is null or
 * an object with any of:
 *
 *     "target"    "cpu" (the default), "cuda", "ascend", or a named one such as "cuda:sm_90"
 *     "threads"   the most threads that a CPU launch uses; by default, all that the process may
 *     "schedule"  an object of integers that overrides the target's own choices */
NORMJIT_API normjit_status normjit_kernel_create(normjit_context* context, const char* op_json,
                                                 const char* options_json,
                                                 normjit_kernel** out_kernel);

/** Destroys a kernel, which no launch or captured graph may still be using. Accepts null. */
NORMJIT_API void normjit_kernel_destroy(normjit_kernel* kernel);

/** A JSON object with the kernel's canonical "op", resolved "target", "toolchain" and "origin"
 * ("compiled", "cache", "bundle" or "memory"), and any "schedule". It lives as long as the kernel.
 */
NORMJIT_API const char* normjit_kernel_describe(const normjit_kernel* kernel);

/** The type of an element. A complex one is two reals; F8E4M3 is the form without infinities. */
typedef enum normjit_dtype {
  NORMJIT_F16 = 0,
  NORMJIT_BF16 = 1,
  NORMJIT_F32 = 2,
  NORMJIT_F64 = 3,
  NORMJIT_C64 = 4,
  NORMJIT_C128 = 5,
  NORMJIT_F8E4M3 = 6,
  NORMJIT_F8E5M2 = 7,
  NORMJIT_I8 = 8,
  /** A scale of one byte e, which means 2^(e - 127). */
  NORMJIT_E8M0 = 9,
  /** The bytes of a format that packs its elements: fp4, or ggml's blocks. */
  NORMJIT_U8 = 10,
  NORMJIT_I32 = 11,
  NORMJIT_I64 = 12
} normjit_dtype;

/** The slots of a launch. An operand with one of these names always has that slot. Any other has a
 * slot below NORMJIT_MAX_OPERANDS that its kernel leaves free: see normjit_kernel_operands(). */
typedef enum normjit_operand {
  NORMJIT_X = 0,
  NORMJIT_RESIDUAL = 1,
  NORMJIT_PRE_BIAS = 2,
  NORMJIT_GATE = 3,
  NORMJIT_WEIGHT = 4,
  NORMJIT_BIAS = 5,
  NORMJIT_Y = 6,
  NORMJIT_SUM = 7,
  NORMJIT_MEAN = 8,
  NORMJIT_RSTD = 9,
  NORMJIT_Q = 10,
  NORMJIT_Q_SCALE = 11,
  NORMJIT_DY = 12,
  NORMJIT_DSUM = 13,
  NORMJIT_DX = 14,
  NORMJIT_DWEIGHT = 15,
  NORMJIT_DBIAS = 16
} normjit_operand;

/** How an operand's data relates to the rows. */
typedef enum normjit_layout {
  /** `hidden` elements for each row, like x. */
  NORMJIT_PER_ELEMENT = 0,
  /** `hidden` elements that the rows usually share, like weight. */
  NORMJIT_PER_COLUMN = 1,
  /** One element for each row, like rstd. */
  NORMJIT_PER_ROW = 2,
  /** One element for each quantization group of each row. */
  NORMJIT_PER_GROUP = 3,
  /** `hidden` elements for each outer index, like a sample's modulation. Its inner stride is 0. */
  NORMJIT_PER_OUTER = 4,
  /** `hidden` elements for each inner index, like a head's weight. Its outer stride is 0. */
  NORMJIT_PER_INNER = 5,
  /** A table or a cache, whose rows an integer operand picks. It needs a normjit_extent. */
  NORMJIT_INDEXED = 6,
  /** mRoPE's three positions for each row. A normjit_extent's stride separates them. */
  NORMJIT_PLANES = 7,
  /** The scales of all rows, in the layouts "128x4", "columns" and "packed". Row (i, j) is row
   * number i * inner + j of them, and both strides must be 0. */
  NORMJIT_SCALE_TILES = 8,
  NORMJIT_SCALE_COLUMNS = 9,
  NORMJIT_SCALE_PACKED = 10
} normjit_layout;

/** One operand of a kernel. */
typedef struct normjit_operand_info {
  /** The name that descriptions use, such as "weight". */
  const char* name;
  /** Its index in normjit_launch_args::operands. */
  normjit_operand operand;
  normjit_dtype dtype;
  normjit_layout layout;
  int is_output;
  /** Elements in one row. */
  int64_t width;
} normjit_operand_info;

/** The operands that a launch needs. The array lives as long as the kernel. */
NORMJIT_API const normjit_operand_info* normjit_kernel_operands(const normjit_kernel* kernel,
                                                                size_t* out_count);

/** The bytes of workspace that a launch over `rows` rows needs: zero unless the kernel computes
 * a gradient that is a sum over rows, such as dweight, and bounded whatever the row count. */
NORMJIT_API size_t normjit_kernel_workspace_size(const normjit_kernel* kernel, int64_t rows);

/* ---- Launch ---- */

/** An operand in the target's memory, aligned to its element type. Row (i, j) is dense, and starts
 * `i * outer_stride + j * inner_stride` elements after `data`. A zero stride broadcasts. */
typedef struct normjit_buffer {
  const void* data; /* Written through, if the operand is an output. */
  int64_t outer_stride;
  int64_t inner_stride;
} normjit_buffer;

/** A further axis of an operand, beside the two of its rows. Strides count elements.
 *
 * NORMJIT_INDEXED: an index from 0 to `count` - 1 adds `index * stride` to a row's place. In a
 * paged cache it adds `index / page_size * page_stride + index % page_size * stride`. Any other
 * index reads a table as NaN, and stores nothing in a cache.
 *
 * NORMJIT_PLANES: `count` is 3.
 *
 * NORMJIT_SCALE_COLUMNS and NORMJIT_SCALE_PACKED: each column of 4-byte words has `count` rows, the
 * launch's and then zeros, and starts `stride` rows after the one before. Without an extent, both
 * are the launch's rows, rounded up to a multiple of 4. */
typedef struct normjit_extent {
  normjit_operand operand;
  int64_t count;
  int64_t stride;
  /** Zero without pages. Otherwise it divides `count`. */
  int64_t page_size;
  int64_t page_stride;
} normjit_extent;

/** One share of a CPU launch. */
typedef void (*normjit_task)(void* task_data, size_t index);

/** Calls `task(task_data, i)` once for each i below `count`, on any threads and in any order, and
 * returns when all have finished. */
typedef void (*normjit_parallel_for)(void* user_data, normjit_task task, void* task_data,
                                     size_t count);

/** Lets a CUDA kernel start while the one before it drains (sm_90 and later; ignored elsewhere). */
#define NORMJIT_LAUNCH_DEPENDENT 1U

#define NORMJIT_MAX_OPERANDS 24

/** Zero this struct, then set `struct_size` and the fields that apply. */
typedef struct normjit_launch_args {
  /** sizeof(normjit_launch_args), which lets later releases add fields. */
  size_t struct_size;
  /** There are `outer * inner` rows. For a matrix, `outer` is the row count and `inner` is 1.
   * For an op with parts, `inner` is 1 too: each part has its own count. */
  int64_t outer;
  int64_t inner;
  /** Indexed by normjit_operand. Set exactly those that the kernel has. */
  normjit_buffer operands[NORMJIT_MAX_OPERANDS];
  /** Scratch space in the target's memory, aligned to 16 bytes; its contents do not matter. */
  void* workspace;
  size_t workspace_size;
  /** A CUstream or an aclrtStream; null is the default stream. */
  void* stream;
  /** The caller's threads for a CPU launch; null uses normjit's own pool. */
  normjit_parallel_for parallel_for;
  void* parallel_for_data;
  /** NORMJIT_LAUNCH_* bits. */
  uint64_t flags;
  /** One for each operand that needs one, in any order. */
  const normjit_extent* extents;
  size_t extent_count;
} normjit_launch_args;

/** Runs a kernel: to completion on the CPU, and queued on the stream elsewhere.
 *
 * A launch does not allocate, lock, compile or synchronize, except inside the default CPU pool. A
 * per-element output may be exactly the same view as a per-element input (y as x, sum as residual);
 * any other overlap with an output is refused. A refused launch writes nothing. Zero rows succeed,
 * and set the sums over them, such as dweight, to zero. */
NORMJIT_API normjit_status normjit_launch(const normjit_kernel* kernel,
                                          const normjit_launch_args* args);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif /* NORMJIT_NORMJIT_H */
