/* A server's last steps in C: an RMS norm, and a sampler. It needs no compiler, and no GPU toolkit.
 *
 *   serve write kernels.bundle sm_90   # Where there is a compiler. The GPU need not be here.
 *   serve run kernels.bundle           # Where there is only a driver.
 *
 * With `host` as the last argument of both, it runs on the CPU. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xorlane.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { kRows = 4, kCols = 1000 };

static void check(xorlane_status status) {
  if (status == XORLANE_OK) return;
  fprintf(stderr, "error %d: %s\n", status, xorlane_last_error());
  exit(1);
}

static void allocate(const xorlane_context* context, xorlane_tensor* tensor, const void* values,
                     size_t bytes) {
  check(xorlane_context_device(context, &tensor->device.device_type, &tensor->device.device_id));
  check(xorlane_allocate(context, bytes, &tensor->data));
  check(xorlane_copy(context, tensor->data, values, bytes));
}

int main(int argc, char** argv) {
  const int writes = argc == 4 && strcmp(argv[1], "write") == 0;
  const int on_host = argc == 4 && strcmp(argv[3], "host") == 0;
  if (!writes && !((argc == 3 || on_host) && strcmp(argv[1], "run") == 0)) {
    fprintf(stderr, "usage: serve write BUNDLE TARGET|host\n       serve run BUNDLE [host]\n");
    return 2;
  }

  /* The same calls are warmed up with no memory, and then run. */
  int64_t shape[] = {kRows, kCols};
  xorlane_tensor logits = {.ndim = 2, .dtype = {XORLANE_FLOAT, 32, 1}, .shape = shape};
  xorlane_tensor tokens = {.ndim = 1, .dtype = {XORLANE_INT, 32, 1}, .shape = shape};
  const xorlane_argument of_norm[] = {XORLANE_TENSOR("input", &logits), XORLANE_TENSOR("output", &logits),
                                      XORLANE_REAL("epsilon", 0)};
  const xorlane_argument of_sampler[] = {XORLANE_TENSOR("logits", &logits), XORLANE_TENSOR("tokens", &tokens),
                                         XORLANE_REAL("topP", 0.9), XORLANE_INTEGER("seed", 7)};
  xorlane_call norm = {.arguments = of_norm, .argument_count = COUNT(of_norm)};
  xorlane_call sampler = {.arguments = of_sampler, .argument_count = COUNT(of_sampler)};
  check(xorlane_operation_find("rmsNorm", &norm.operation));
  check(xorlane_operation_find("sample", &sampler.operation));

  xorlane_context_options options = {.flags = on_host ? XORLANE_CONTEXT_HOST : 0};
  if (writes && !on_host)
    options = (xorlane_context_options){.flags = XORLANE_CONTEXT_OFFLINE, .target = argv[3]};
  if (!writes) options.bundle = argv[2];
  xorlane_context* context;
  check(xorlane_context_create(&options, &context));
  const xorlane_call* calls[] = {&norm, &sampler};
  check(xorlane_warm_up(context, calls, COUNT(calls), writes ? argv[2] : NULL));
  if (writes) {
    xorlane_context_destroy(context);
    return 0;
  }

  /* Row r is 0 but for a 1 at token 100 r, which the norm makes the square root of 1000. */
  static float values[kRows][kCols];
  int32_t drawn[kRows] = {0};
  for (int row = 0; row < kRows; ++row) values[row][100 * row] = 1;
  allocate(context, &logits, values, sizeof values);
  allocate(context, &tokens, drawn, sizeof drawn);
  check(xorlane_run(context, &norm, NULL));
  check(xorlane_run(context, &sampler, NULL));
  check(xorlane_copy(context, values, logits.data, sizeof values));
  check(xorlane_copy(context, drawn, tokens.data, sizeof drawn));

  printf("On %s:\n", xorlane_context_name(context));
  int is_right = 1;
  for (int row = 0; row < kRows; ++row) {
    const float logit = values[row][100 * row];
    printf("row %d: token %d, whose logit is %.3f\n", row, drawn[row], logit);
    is_right &= drawn[row] == 100 * row && logit > 31.62 && logit < 31.63;
  }
  xorlane_free(context, logits.data);
  xorlane_free(context, tokens.data);
  xorlane_context_destroy(context);
  return is_right ? 0 : 1;
}
