// Kernels that load a row, call one block-level function and store its result. xorlane's kernel and CUB's
// differ only in that call. device_functions.py puts kThreads, kItems and a generated header before this
// file.
#include <type_traits>

#if __has_include(<cub/block/block_topk.cuh>)
#define HAS_CUB
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_topk.cuh>
#endif

__device__ void loadBlocksRow(float (&x)[kItems], const float* in) {
  loadRow(x, static_cast<const float*>(__builtin_assume_aligned(in, 16)) + blockIdx.x * (kThreads * kItems));
}

template <bool kSorted>
__global__ void __launch_bounds__(kThreads) ourTopK(const float* in, int k, float* keys, int* cols) {
  __shared__ std::conditional_t<kSorted, selectSortedScratch, selectUnsortedScratch> scratch;
  float x[kItems];
  loadBlocksRow(x, in);
  const auto emit = [&](int /*row*/, int place, float key, int col) {
    keys[blockIdx.x * k + place] = key;
    cols[blockIdx.x * k + place] = col;
  };
  if constexpr (kSorted) {
    selectSorted(x, k, scratch, emit);
  } else {
    selectUnsorted(x, k, scratch, emit);
  }
}

// With many repeats, a sum's kernel times the sum rather than the load. `zero` is a parameter so that the
// compiler cannot tell that every repeat has the same input.
__global__ void __launch_bounds__(kThreads) ourSum(const float* in, int repeats, float zero, float* sums) {
  __shared__ sumRowScratch scratch;
  float x[kItems];
  float results[kItems];
  loadBlocksRow(x, in);
  for (int i = 0; i < repeats; ++i) {
    if (i > 0) __syncthreads();
    sumRow(x, results, scratch);
    if (threadIdx.x == 0) sums[blockIdx.x] = results[0];
    x[0] += zero;
  }
}

#define TOP_K_LAUNCHER(name, kernel)                                                        \
  extern "C" int name(const float* in, long long rows, long long k, float* keys, int* cols, \
                      cudaStream_t stream) {                                                \
    kernel<<<rows, kThreads, 0, stream>>>(in, k, keys, cols);                               \
    return cudaGetLastError();                                                              \
  }
#define SUM_LAUNCHER(name, kernel)                                                     \
  extern "C" int name(const float* in, long long rows, long long repeats, float* sums, \
                      cudaStream_t stream) {                                           \
    kernel<<<rows, kThreads, 0, stream>>>(in, repeats, 0, sums);                       \
    return cudaGetLastError();                                                         \
  }

TOP_K_LAUNCHER(launchUnsortedTopK, ourTopK<false>)
TOP_K_LAUNCHER(launchSortedTopK, ourTopK<true>)
SUM_LAUNCHER(launchSum, ourSum)

#ifdef HAS_CUB
__global__ void __launch_bounds__(kThreads) cubTopK(const float* in, int k, float* keys, int* cols) {
  using TopK = cub::detail::block_topk<float, kThreads, kItems, int>;
  __shared__ TopK::TempStorage scratch;
  float x[kItems];
  int col[kItems];
  loadBlocksRow(x, in);
  for (int i = 0; i < kItems; ++i) col[i] = (i / 4 * kThreads + threadIdx.x) * 4 + i % 4;
  TopK(scratch).max_pairs<true>(x, col, k, kThreads * kItems);
  // CUB leaves its results in a blocked arrangement, and k is a multiple of 4.
  for (int i = 0, at = threadIdx.x * kItems; i < kItems; i += 4, at += 4) {
    if (at >= k) break;
    *reinterpret_cast<float4*>(keys + blockIdx.x * k + at) = {x[i], x[i + 1], x[i + 2], x[i + 3]};
    *reinterpret_cast<int4*>(cols + blockIdx.x * k + at) = {col[i], col[i + 1], col[i + 2], col[i + 3]};
  }
}

__global__ void __launch_bounds__(kThreads) cubSum(const float* in, int repeats, float zero, float* sums) {
  using Reduce = cub::BlockReduce<float, kThreads>;
  __shared__ Reduce::TempStorage scratch;
  float x[kItems];
  loadBlocksRow(x, in);
  for (int i = 0; i < repeats; ++i) {
    if (i > 0) __syncthreads();
    const float sum = Reduce(scratch).Sum(x);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
    x[0] += zero;
  }
}

TOP_K_LAUNCHER(launchCubTopK, cubTopK)
SUM_LAUNCHER(launchCubSum, cubSum)
#endif
