// CUB's top-k in its fastest form: unsorted, with ties broken in any way. cub.py defines the CASE_ macros.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>

template <class T>
auto rowsOf(T* data, long long stride) {
  return cuda::make_strided_iterator(cuda::make_counting_iterator(data), stride);
}

/// With a null `scratch`, only sets `bytes`.
extern "C" int topK(void* scratch, size_t* bytes, const CASE_KEY* input, CASE_KEY* values, int* indices,
                    cudaStream_t stream) {
  namespace execution = cuda::execution;
  const auto columns = cuda::make_counting_iterator(0);
#if !CASE_IS_BATCHED
  const auto needs =
      execution::require(execution::determinism::not_guaranteed, execution::output_ordering::unsorted);
  return cub::DeviceTopK::MaxPairs(scratch, *bytes, input, values, columns, indices, CASE_COLS, CASE_K,
                                   cuda::std::execution::env{cuda::stream_ref{stream}, needs});
#else
  const auto needs =
      execution::require(execution::determinism::not_guaranteed, execution::tie_break::unspecified,
                         execution::output_ordering::unsorted);
  return cub::DeviceBatchedTopK::MaxPairs(scratch, *bytes, rowsOf(input, CASE_COLS), rowsOf(values, CASE_K),
                                          cuda::make_constant_iterator(columns), rowsOf(indices, CASE_K),
                                          cuda::args::constant<CASE_COLS>{}, cuda::args::constant<CASE_K>{},
                                          cuda::args::immediate{CASE_ROWS},
                                          cuda::std::execution::env{cuda::stream_ref{stream}, needs});
#endif
}
