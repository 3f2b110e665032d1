// CUB's inclusive scan of f32: DeviceScan for one row, and otherwise DeviceSegmentedScan. CUB has no scan
// down an outer axis, so there its iterators transpose. cub.py defines the CASE_ macros.
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_scan.cuh>
#include <cuda/iterator>

struct LogAddExp {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b) + log1pf(expf(-fabsf(a - b))); }
};

struct Transposed {
  __host__ __device__ int operator()(int i) const { return i % CASE_COLS * CASE_ROWS + i / CASE_COLS; }
};

template <class T>
auto byRows(T* data) {
#if CASE_AXIS == 0
  return cuda::make_permutation_iterator(
      data, cuda::make_transform_iterator(cuda::make_counting_iterator(0), Transposed{}));
#else
  return data;
#endif
}

/// With a null `scratch`, only sets `bytes`.
extern "C" int scan(void* scratch, size_t* bytes, const float* input, float* output, cudaStream_t stream) {
  const cuda::std::conditional_t<CASE_IS_LOG, LogAddExp, cuda::std::plus<>> combine{};
#if CASE_ROWS == 1
  return cub::DeviceScan::InclusiveScan(scratch, *bytes, input, output, combine, CASE_COLS, stream);
#else
  const auto starts = cuda::make_strided_iterator(cuda::make_counting_iterator(0), CASE_COLS);
  return cub::DeviceSegmentedScan::InclusiveSegmentedScan(scratch, *bytes, byRows(input), byRows(output),
                                                          starts, starts + 1, CASE_ROWS, combine, stream);
#endif
}
