/* The C interface: any operation by name, on DLPack tensors. docs/c.md is its manual.
 *
 * A function that can fail returns a status, and xorlane_last_error() then names the cause. Threads may share
 * every handle. Strings are UTF-8, and nothing that is passed in is used after the function returns. */
#ifndef XORLANE_H
#define XORLANE_H

/* NOLINTBEGIN(modernize-*): this is C. */
#include <stddef.h>
#include <stdint.h>

/* A program that is built with this header runs on any library of the same major version and of this minor
 * version or later. A minor version may add functions, flags and statuses. It may also add members at the end
 * of a struct, which the library reads only if a new flag is set. */
#define XORLANE_ABI_MAJOR 1
#define XORLANE_ABI_MINOR 1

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
  XORLANE_ERROR_MEMORY = 6, /* The host is out of memory. */
  XORLANE_ERROR_OTHER = 7
};

/* The message of this thread's last failure. It stays valid until the thread's next failure. */
const char* xorlane_last_error(void);

/* The release, such as "0.3.0". */
const char* xorlane_version(void);
void xorlane_abi_version(int32_t* major, int32_t* minor);

/* Tensors */

#ifdef DLPACK_DLPACK_H_
typedef DLTensor xorlane_tensor;
#else
/* DLPack's DLTensor. If dlpack.h is included first, xorlane_tensor is that very type. */
typedef struct xorlane_tensor {
  void* data;
  struct {
    int32_t device_type, device_id;
  } device;
  int32_t ndim;
  struct {
    uint8_t code, bits;
    uint16_t lanes; /* Always 1. */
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
  XORLANE_FLOAT8_E5M2 = 12,
  XORLANE_FLOAT8_E8M0FNU = 14
};

/* Contexts: a device, its compiler and its cache */

typedef struct xorlane_context xorlane_context;

enum {
  XORLANE_CONTEXT_HOST = 1,   /* Runs the kernels on the CPU, on host memory. */
  XORLANE_CONTEXT_OFFLINE = 2 /* Only compiles, for a `target` that need not be here. */
};

/* A zeroed struct means GPU 0, with the default cache. */
typedef struct xorlane_context_options {
  uint32_t flags;
  int32_t gpu;             /* The GPU's ordinal, or -1 for the thread's current GPU. */
  const char* target;      /* Such as "sm_90", for a host or an offline context. */
  int32_t multiprocessors; /* The target's number, or 0 for that of its typical GPU. */
  const char* cache_dir;   /* "" keeps kernels in memory only. */
  const char* bundle;      /* A bundle's path. The context starts frozen, and needs no compiler. */
  const char* tuning;      /* A table from `xorlane tune`. */
} xorlane_context_options;

/* `options` may be NULL. */
xorlane_status xorlane_context_create(const xorlane_context_options* options, xorlane_context** context);
/* Plans that were made with the context keep working. Every `destroy` function accepts NULL. */
void xorlane_context_destroy(xorlane_context* context);
/* The device's name, for messages. The string lives as long as the context. */
const char* xorlane_context_name(const xorlane_context* context);
/* The device type and the ordinal that the context's tensors have. */
xorlane_status xorlane_context_device(const xorlane_context* context, int32_t* device_type,
                                      int32_t* device_id);
/* While a context is frozen, a call that would compile fails with XORLANE_ERROR_FROZEN. */
xorlane_status xorlane_freeze(const xorlane_context* context, int32_t frozen);
/* Waits for a stream: a cudaStream_t, a CUstream or a hipStream_t. NULL is the legacy default stream. */
xorlane_status xorlane_synchronize(const xorlane_context* context, void* stream);

/* Memory functions, for programs with no GPU runtime of their own. xorlane_copy copies in any direction,
 * after the work in the default stream, and returns when the copy is done. */
xorlane_status xorlane_allocate(const xorlane_context* context, size_t bytes, void** memory);
void xorlane_free(const xorlane_context* context, void* memory);
xorlane_status xorlane_copy(const xorlane_context* context, void* to, const void* from, size_t bytes);

/* Operations */

typedef struct xorlane_operation xorlane_operation;

/* Finds a built-in operation, such as "softmax". Built-in operations live as long as the process. */
xorlane_status xorlane_operation_find(const char* name, const xorlane_operation** operation);
/* Lists the built-in operations in the order of their names. Returns NULL past the last one. */
const xorlane_operation* xorlane_operation_at(size_t index);
/* Creates your own operation from its spec as JSON. `code` is the body, or NULL if the spec has it. */
xorlane_status xorlane_operation_create(const char* spec, const char* code, xorlane_operation** operation);
/* Creates the form of an operation whose rows are the products of queries with keys: see docs/products.md. */
xorlane_status xorlane_operation_of_products(const xorlane_operation* operation, xorlane_operation** derived);
/* Creates the form of an operation whose rows are segments of one axis: see docs/segments.md. */
xorlane_status xorlane_operation_of_segments(const xorlane_operation* operation, xorlane_operation** derived);
/* Plans that were made with the operation keep working. */
void xorlane_operation_destroy(xorlane_operation* operation);
/* These strings live as long as the operation. The spec is JSON, without the body. */
const char* xorlane_operation_name(const xorlane_operation* operation);
const char* xorlane_operation_spec(const xorlane_operation* operation);

/* Calls */

enum { XORLANE_ARGUMENT_TENSOR = 0, XORLANE_ARGUMENT_REAL = 1, XORLANE_ARGUMENT_INTEGER = 2 };

/* An operand, a number or a constant, under its name in the spec. This struct will never grow. */
typedef struct xorlane_argument {
  const char* name;
  int32_t kind;
  const xorlane_tensor* tensor; /* NULL leaves the operand out. */
  double real;
  int64_t integer;
} xorlane_argument;

/* Initialisers for an xorlane_argument. */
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
  const int32_t* axes; /* The first operand's dims that make up a row. By default, its last dim. */
  size_t axis_count;
  uint32_t flags;
  const char* schedule; /* A schedule as JSON. NULL lets the library choose. */
} xorlane_call;

/* Compiles the call's kernel if necessary, and enqueues it in `stream`. */
xorlane_status xorlane_run(const xorlane_context* context, const xorlane_call* call, void* stream);

/* Compiles the calls' kernels on all cores, and writes them to the file `bundle` unless that is NULL.
 * Nothing is launched, so the tensors' `data` may be NULL. */
xorlane_status xorlane_warm_up(const xorlane_context* context, const xorlane_call* const* calls, size_t count,
                               const char* bundle);

/* Plans: compiled calls that take any number of rows */

typedef struct xorlane_plan xorlane_plan;

/* The tensors' `data` may be NULL, and then counts as aligned. */
xorlane_status xorlane_plan_create(const xorlane_context* context, const xorlane_call* call,
                                   xorlane_plan** plan);
void xorlane_plan_destroy(xorlane_plan* plan);
/* Numbers that are left out stay as planned. With no `scratch`, the call borrows any from a pool.
 * `scratch` must be aligned to 16 bytes, and none of its `scratch_bytes` may overlap a tensor of the call. */
xorlane_status xorlane_plan_run(const xorlane_plan* plan, const xorlane_argument* arguments, size_t count,
                                void* stream, void* scratch, size_t scratch_bytes);
/* The scratch memory that a call needs if its first operand is `input`. Most calls need none. */
xorlane_status xorlane_plan_scratch_bytes(const xorlane_plan* plan, const xorlane_tensor* input,
                                          size_t* bytes);
/* The plan's schedule in words. The string lives as long as the plan. */
const char* xorlane_plan_explain(const xorlane_plan* plan);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
