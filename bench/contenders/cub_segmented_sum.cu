// CUB's sum of each segment of a vector of f32.
#include <cub/device/device_segmented_reduce.cuh>

/// With a null `scratch`, only sets `bytes`.
extern "C" int segmentedSum(void* scratch, size_t* bytes, const float* input, const long long* offsets,
                            long long count, float* sums, cudaStream_t stream) {
  return cub::DeviceSegmentedReduce::Sum(scratch, *bytes, input, sums, count, offsets, offsets + 1, stream);
}
