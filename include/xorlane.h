/* The C interface: any operation by name, on DLPack tensors. docs/c.md is its manual.
 *
 * A function that can fail returns a status, and xorlane_last_error() then names the cause. Threads may share
 * every handle. Strings are UTF-8, and nothing that is passed in is used after the function returns. */
#ifndef XORLANE_H
#define XORLANE_H

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>
#include <stdint.h>

/* A library of the same major version and of this minor one or later runs the program. A minor version may
 * add functions, flags and statuses, and members at the end of a struct that only a new flag makes it read.
 */
#define XORLANE_ABI_MAJOR 1
#define XORLANE_ABI_MINOR 0

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef int32_t xorlane_status;
enum {
  XORLANE_OK = 0,
  XORLANE_ERROR_ARGUMENT = 1,    /* The caller's mistake. Nothing was launched or written. */
  XORLANE_ERROR_UNAVAILABLE = 2, /* A driver, a device or a compiler is missing. */
  XORLANE_ERROR_DRIVER = 3,
  XORLANE_ERROR_FROZEN = 4, /* A frozen context would have had to compile. */
  XORLANE_ERROR_COMPILE = 5,
  XORLANE_ERROR_MEMORY = 6, /* The host's. */
  XORLANE_ERROR_OTHER = 7
};

/* The message of this thread's last failure, until its next one. */
const char* xorlane_last_error(void);

/* The release, such as "0.2.0". */
const char* xorlane_version(void);
void xorlane_abi_version(int32_t* major, int32_t* minor);

/* Tensors */

#ifdef DLPACK_DLPACK_H_
typedef DLTensor xorlane_tensor;
#else
/* DLPack's DLTensor. If dlpack.h is included first, it is that type itself. */
typedef struct xorlane_tensor {
  void* data;
  struct {
    int32_t device_type, device_id;
  } device;
  int32_t ndim;
  struct {
    uint8_t code, bits;
    uint16_t lanes; /* 1 */
  } dtype;
  int64_t* shape;
  int64_t* strides; /* In elements. NULL for a packed tensor in row-major order. */
  uint64_t byte_offset;
} xorlane_tensor;
#endif

/* DLPack's device types and type codes. */
enum { XORLANE_CPU = 1, XORLANE_CUDA = 2, XORLANE_ROCM = 10 };
enum {
  XORLANE_INT = 0,
  XORLANE_UINT = 1,
  XORLANE_FLOAT = 2,
  XORLANE_BFLOAT = 4,
  XORLANE_BOOL = 6,
  XORLANE_FLOAT8_E4M3FN = 10,
  XORLANE_FLOAT8_E4M3FNUZ = 11,
  XORLANE_FLOAT8_E5M2 = 12
};

/* Contexts: a device, its compiler and its cache */

typedef struct xorlane_context xorlane_context;

enum {
  XORLANE_CONTEXT_HOST = 1,   /* Runs the kernels on the CPU, on host memory. */
  XORLANE_CONTEXT_OFFLINE = 2 /* Only compiles, for a `target` that need not be here. */
};

/* All zeros is GPU 0, with the usual cache. */
typedef struct xorlane_context_options {
  uint32_t flags;
  int32_t gpu;             /* Its ordinal, or -1 for the thread's current one. */
  const char* target;      /* Such as "sm_90", for a host or an offline context. */
  int32_t multiprocessors; /* The target's, if they are not its architecture's usual number. */
  const char* cache_dir;   /* "" keeps kernels in memory only. */
  const char* bundle;      /* The context then starts frozen, and needs no compiler. */
  const char* tuning;      /* A table from `xorlane tune`. */
} xorlane_context_options;

/* `options` may be NULL. */
xorlane_status xorlane_context_create(const xorlane_context_options* options, xorlane_context** context);
/* Its plans go on working. Each `destroy` takes NULL too. */
void xorlane_context_destroy(xorlane_context* context);
/* For people. It lives as long as the context. */
const char* xorlane_context_name(const xorlane_context* context);
/* The device type and the ordinal that its tensors have. */
xorlane_status xorlane_context_device(const xorlane_context* context, int32_t* device_type,
                                      int32_t* device_id);
/* While it is frozen, a call that would compile fails. */
xorlane_status xorlane_freeze(const xorlane_context* context, int32_t frozen);
/* A stream is a cudaStream_t, a CUstream or a hipStream_t. NULL is the legacy default one. */
xorlane_status xorlane_synchronize(const xorlane_context* context, void* stream);

/* For programs with no GPU runtime of their own. A copy goes in any direction, after the work in the default
 * stream, and is done when it returns. */
xorlane_status xorlane_allocate(const xorlane_context* context, size_t bytes, void** memory);
void xorlane_free(const xorlane_context* context, void* memory);
xorlane_status xorlane_copy(const xorlane_context* context, void* to, const void* from, size_t bytes);

/* Operations */

typedef struct xorlane_operation xorlane_operation;

/* The library's own, such as "softmax". They last as long as the process. */
xorlane_status xorlane_operation_find(const char* name, const xorlane_operation** operation);
/* The same, in the order of their names. NULL past the last. */
const xorlane_operation* xorlane_operation_at(size_t index);
/* One of your own, from its spec as JSON. `code` is its body, or NULL if the spec has that. */
xorlane_status xorlane_operation_create(const char* spec, const char* code, xorlane_operation** operation);
/* Its plans go on working. */
void xorlane_operation_destroy(xorlane_operation* operation);
/* These live as long as the operation. The spec is JSON, without the body. */
const char* xorlane_operation_name(const xorlane_operation* operation);
const char* xorlane_operation_spec(const xorlane_operation* operation);

/* Calls */

enum { XORLANE_ARGUMENT_TENSOR = 0, XORLANE_ARGUMENT_REAL = 1, XORLANE_ARGUMENT_INTEGER = 2 };

/* An operand, a number or a constant, under its name in the spec. This struct never grows. */
typedef struct xorlane_argument {
  const char* name;
  int32_t kind;
  const xorlane_tensor* tensor; /* NULL leaves the operand out. */
  double real;
  int64_t integer;
} xorlane_argument;

/* Initialisers for one. */
#define XORLANE_TENSOR(name, tensor) {(name), XORLANE_ARGUMENT_TENSOR, (tensor), 0, 0}
#define XORLANE_REAL(name, real) {(name), XORLANE_ARGUMENT_REAL, NULL, (real), 0}
#define XORLANE_INTEGER(name, integer) {(name), XORLANE_ARGUMENT_INTEGER, NULL, 0, (integer)}

enum {
  XORLANE_CALL_ALL_AXES = 1,        /* The whole tensor is one row. */
  XORLANE_CALL_BATCH_INVARIANT = 2, /* A row's bits depend on neither the other rows nor its alignment. */
  XORLANE_CALL_ANY_LENGTH = 4,      /* A plan or a warm-up then serves all shorter rows too. */
  XORLANE_CALL_DEPENDENT_LAUNCH = 8 /* The kernel may start while the one before it ends. */
};

typedef struct xorlane_call {
  const xorlane_operation* operation;
  const xorlane_argument* arguments;
  size_t argument_count;
  const int32_t* axes; /* The first operand's dims that make a row. With none, its last. */
  size_t axis_count;
  uint32_t flags;
  const char* schedule; /* As JSON. NULL leaves it to the library. */
} xorlane_call;

/* Compiles the kernel if it must, and enqueues it. */
xorlane_status xorlane_run(const xorlane_context* context, const xorlane_call* call, void* stream);

/* Compiles, on all cores, what the calls need, and writes it to `bundle` unless that is NULL. Nothing is
 * launched, so their tensors' `data` may be NULL. */
xorlane_status xorlane_warm_up(const xorlane_context* context, const xorlane_call* const* calls, size_t count,
                               const char* bundle);

/* Plans: a call that is compiled, and takes any number of rows */

typedef struct xorlane_plan xorlane_plan;

/* The tensors' `data` may be NULL, and then counts as aligned. */
xorlane_status xorlane_plan_create(const xorlane_context* context, const xorlane_call* call,
                                   xorlane_plan** plan);
void xorlane_plan_destroy(xorlane_plan* plan);
/* Numbers that are left out stay as planned. With no `scratch`, what the call needs comes from a pool.
 * `scratch` is aligned to 16 bytes, and none of its `scratch_bytes` overlap a tensor of the call. */
xorlane_status xorlane_plan_run(const xorlane_plan* plan, const xorlane_argument* arguments, size_t count,
                                void* stream, void* scratch, size_t scratch_bytes);
/* For a call whose first operand is `input`. Usually 0. */
xorlane_status xorlane_plan_scratch_bytes(const xorlane_plan* plan, const xorlane_tensor* input,
                                          size_t* bytes);
/* Its schedule in words. It lives as long as the plan. */
const char* xorlane_plan_explain(const xorlane_plan* plan);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
