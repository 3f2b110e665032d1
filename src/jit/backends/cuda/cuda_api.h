// The part of the CUDA driver API that HIP does not share.
#pragma once

#include "jit/backends/gpu_api.h"

namespace xorlane::gpu::cuda {

enum DeviceAttribute : std::uint8_t {
  kMultiprocessorCount = 16,
  kComputeCapabilityMajor = 75,
  kComputeCapabilityMinor = 76,
  kPageableMemoryAccess = 88,
  kMaxSharedMemoryPerBlockOptIn = 97,
  kClusterLaunch = 120,
};
// Two function attributes, and three pointer attributes.
inline constexpr int kMaxDynamicSharedSizeBytes = 8;
inline constexpr int kNonPortableClusterSizeAllowed = 14;
inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerIsManaged = 8;
inline constexpr int kPointerDeviceOrdinal = 9;

/// The launch attribute that allows a programmatic dependent launch.
struct DependentLaunch {
  int id = 6;
  alignas(8) std::array<int, 16> value{1};
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned sharedBytes;
  Handle stream;
  const DependentLaunch* attributes;
  unsigned attributeCount;
};

struct Api : CommonApi {
  Function<int*, int, int> deviceAttribute{library, "cuDeviceGetAttribute"};
  Function<Handle*, int> retainPrimaryContext{library, "cuDevicePrimaryCtxRetain"};
  Function<int*> contextDevice{library, "cuCtxGetDevice"};
  Function<Handle*> currentContext{library, "cuCtxGetCurrent"};
  Function<Handle> pushContext{library, "cuCtxPushCurrent_v2"};
  Function<Handle*> popContext{library, "cuCtxPopCurrent_v2"};
  Function<Handle*, const void*, void*, void*, unsigned, void*, void*, unsigned> loadLibrary{
      library, "cuLibraryLoadData"};
  Function<int, int, Handle, int> setKernelAttribute{library, "cuKernelSetAttribute"};
  Function<const LaunchConfig*, Handle, void**, void**> launchWithConfig{library, "cuLaunchKernelEx"};
  Function<unsigned, const int*, void**, const void*> pointerAttributes{library, "cuPointerGetAttributes"};
  Function<void*, const void*, std::size_t> copy{library, "cuMemcpy"};
  Function<int*> driverVersion{library, "cuDriverGetVersion"};
};

/// The functions that find the largest cluster that a stream can run.
struct ClusterApi {
  Library library;
  Function<Handle, Handle*> streamContext{library, "cuStreamGetCtx"};
  Function<Handle, unsigned long long*> contextId{library, "cuCtxGetId"};
  Function<Handle*, Handle> functionOf{library, "cuKernelGetFunction"};
  Function<int*, Handle, const LaunchConfig*> largestCluster{library, "cuOccupancyMaxPotentialClusterSize"};
};

/// The values of `cuTensorMapEncodeTiled`'s enums that xorlane uses. The types are unsigned integers, which
/// TMA copies unchanged.
enum TensorMapOption : std::uint8_t {
  kElementsOf16Bits = 1,
  kElementsOf32Bits = 2,
  kNoInterleave = 0,
  kSwizzle128Bytes = 3,
  kPromoteTo256Bytes = 3,
  kFillWithZeros = 0,
};
/// It takes the map, the type, the rank, the address, the extents, the strides in bytes, the box, the steps
/// within the box, and then the interleave, the swizzle, the L2 promotion and the fill.
using EncodeTensorMap = Function<void*, int, unsigned, const void*, const std::uint64_t*,
                                 const std::uint64_t*, const unsigned*, const unsigned*, int, int, int, int>;

/// Loads and starts the driver on first use. Throws UnavailableError.
const Api& api();

}  // namespace xorlane::gpu::cuda
