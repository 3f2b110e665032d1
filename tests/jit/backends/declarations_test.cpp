// Checks xorlane's own declarations of the drivers' functions against the vendors' headers.
#include <cuda.h>
#include <gmock/gmock.h>
#include <hip/hip_runtime_api.h>

#include "codegen/device/platform/tensor_map.cuh"
#include "jit/backends/cuda/cuda_api.h"
#include "jit/backends/hip/hip_api.h"

namespace xorlane::gpu {
namespace {

/// Whether two types are passed in the same way. For pointers to types that both sides define, those types
/// must agree too.
template <class Ours, class Theirs>
constexpr bool isPassedAlike() {
  using Pointee = std::remove_pointer_t<Ours>;
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<Pointee>) {
    if constexpr (!std::is_pointer_v<Theirs>) {
      return false;
    } else if constexpr (!std::is_void_v<std::remove_pointer_t<Theirs>>) {
      return sizeof(Pointee) == sizeof(std::remove_pointer_t<Theirs>);
    }
  }
  return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs> && !std::is_class_v<Theirs>;
}

template <class Api, class... Ours, class Status, class... Theirs>
constexpr bool agree(Function<Ours...> Api::* /*ours*/, Status (* /*theirs*/)(Theirs...)) {
  return sizeof(Status) == sizeof(Result) && (isPassedAlike<Ours, Theirs>() && ...);
}

// The headers' macros add a symbol's version, and a second expansion gives the name that results.
#define NAME_OF(symbol) #symbol
#define CHECK_CUDA(member, symbol) static_assert(agree(&cuda::Api::member, symbol))
#define CHECK_HIP(member, symbol)                  \
  static_assert(agree(&hip::Api::member, symbol)); \
  EXPECT_STREQ(hip::api().member.name, NAME_OF(symbol))

// Templates overload these two. The casts pick the plain ones.
constexpr auto hipMalloc = static_cast<hipError_t (*)(void**, size_t)>(::hipMalloc);
constexpr auto hipMallocFromPoolAsync =
    static_cast<hipError_t (*)(void**, size_t, hipMemPool_t, hipStream_t)>(::hipMallocFromPoolAsync);

TEST(Declarations, AgreeWithHip) {
  CHECK_HIP(init, hipInit);
  CHECK_HIP(deviceCount, hipGetDeviceCount);
  CHECK_HIP(deviceName, hipDeviceGetName);
  CHECK_HIP(getKernel, hipModuleGetFunction);
  CHECK_HIP(unload, hipModuleUnload);
  CHECK_HIP(launch, hipModuleLaunchKernel);
  CHECK_HIP(allocate, hipMalloc);
  CHECK_HIP(free, hipFree);
  CHECK_HIP(createPool, hipMemPoolCreate);
  CHECK_HIP(setPoolAttribute, hipMemPoolSetAttribute);
  CHECK_HIP(allocateAsync, hipMallocFromPoolAsync);
  CHECK_HIP(freeAsync, hipFreeAsync);
  CHECK_HIP(exchangeCaptureMode, hipThreadExchangeStreamCaptureMode);
  CHECK_HIP(isCapturing, hipStreamIsCapturing);
  CHECK_HIP(synchronize, hipStreamSynchronize);
  CHECK_HIP(deviceAttribute, hipDeviceGetAttribute);
  CHECK_HIP(deviceProperties, hipGetDeviceProperties);
  CHECK_HIP(currentDevice, hipGetDevice);
  CHECK_HIP(setDevice, hipSetDevice);
  CHECK_HIP(loadModule, hipModuleLoadData);
  CHECK_HIP(pointerAttributes, hipPointerGetAttributes);
  CHECK_HIP(copy, hipMemcpy);
  static_assert(std::is_same_v<decltype(hipDrvGetErrorString), hipError_t(hipError_t, const char**)>);

  static_assert(kPoolReleaseThreshold == hipMemPoolAttrReleaseThreshold);
  static_assert(kRelaxedCapture == hipStreamCaptureModeRelaxed && hipStreamCaptureStatusNone == 0);
  static_assert(kMemoryTypeDevice == hipMemoryTypeDevice && hipMemoryTypeUnregistered == 0);
  static_assert(hip::kCopyAnyDirection == hipMemcpyDefault);
  static_assert(+hip::kMultiprocessorCount == hipDeviceAttributeMultiprocessorCount);
  static_assert(+hip::kPageableMemoryAccess == hipDeviceAttributePageableMemoryAccess);
  static_assert(+hip::kMaxSharedMemoryPerBlock == hipDeviceAttributeMaxSharedMemoryPerBlock);
  static_assert(+hip::kWarpSize == hipDeviceAttributeWarpSize);
  static_assert(offsetof(hip::DeviceProperties, architecture) == offsetof(hipDeviceProp_t, gcnArchName));
  static_assert(offsetof(hip::PointerAttributes, device) == offsetof(hipPointerAttribute_t, device));
  static_assert(offsetof(hip::PointerAttributes, isManaged) == offsetof(hipPointerAttribute_t, isManaged));
  const auto pool = std::bit_cast<hipMemPoolProps>(PoolProperties{.device = 3});
  EXPECT_EQ(std::tuple(pool.allocType, pool.handleTypes, pool.location.type, pool.location.id),
            std::tuple(hipMemAllocationTypePinned, hipMemHandleTypeNone, hipMemLocationTypeDevice, 3));
}

TEST(Declarations, AgreeWithCuda) {
  CHECK_CUDA(init, cuInit);
  CHECK_CUDA(deviceCount, cuDeviceGetCount);
  CHECK_CUDA(deviceName, cuDeviceGetName);
  CHECK_CUDA(getKernel, cuLibraryGetKernel);
  CHECK_CUDA(unload, cuLibraryUnload);
  CHECK_CUDA(launch, cuLaunchKernel);
  CHECK_CUDA(allocate, cuMemAlloc);
  CHECK_CUDA(free, cuMemFree);
  CHECK_CUDA(createPool, cuMemPoolCreate);
  CHECK_CUDA(setPoolAttribute, cuMemPoolSetAttribute);
  CHECK_CUDA(allocateAsync, cuMemAllocFromPoolAsync);
  CHECK_CUDA(freeAsync, cuMemFreeAsync);
  CHECK_CUDA(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode);
  CHECK_CUDA(isCapturing, cuStreamIsCapturing);
  CHECK_CUDA(synchronize, cuStreamSynchronize);
  CHECK_CUDA(deviceAttribute, cuDeviceGetAttribute);
  CHECK_CUDA(retainPrimaryContext, cuDevicePrimaryCtxRetain);
  CHECK_CUDA(contextDevice, cuCtxGetDevice);
  CHECK_CUDA(currentContext, cuCtxGetCurrent);
  CHECK_CUDA(pushContext, cuCtxPushCurrent);
  CHECK_CUDA(popContext, cuCtxPopCurrent);
  CHECK_CUDA(loadLibrary, cuLibraryLoadData);
  CHECK_CUDA(setKernelAttribute, cuKernelSetAttribute);
  CHECK_CUDA(launchWithConfig, cuLaunchKernelEx);
  CHECK_CUDA(pointerAttributes, cuPointerGetAttributes);
  CHECK_CUDA(copy, cuMemcpy);
  CHECK_CUDA(driverVersion, cuDriverGetVersion);
  static_assert(agree(&cuda::ClusterApi::streamContext, cuStreamGetCtx));
  static_assert(agree(&cuda::ClusterApi::contextId, cuCtxGetId));
  static_assert(agree(&cuda::ClusterApi::functionOf, cuKernelGetFunction));
  static_assert(agree(&cuda::ClusterApi::largestCluster, cuOccupancyMaxPotentialClusterSize));
  struct Encoder {
    cuda::EncodeTensorMap encode;
  };
  static_assert(agree(&Encoder::encode, cuTensorMapEncodeTiled));
  static_assert(sizeof(xl::TensorMap) == sizeof(CUtensorMap) && alignof(xl::TensorMap) >= 64);
  static_assert(+cuda::kElementsOf16Bits == CU_TENSOR_MAP_DATA_TYPE_UINT16);
  static_assert(+cuda::kElementsOf32Bits == CU_TENSOR_MAP_DATA_TYPE_UINT32);
  static_assert(+cuda::kNoInterleave == CU_TENSOR_MAP_INTERLEAVE_NONE);
  static_assert(+cuda::kSwizzle128Bytes == CU_TENSOR_MAP_SWIZZLE_128B);
  static_assert(+cuda::kPromoteTo256Bytes == CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  static_assert(+cuda::kFillWithZeros == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  static_assert(kNotSupported == CUDA_ERROR_NOT_SUPPORTED && kNotSupported == hipErrorNotSupported);

  static_assert(kPoolReleaseThreshold == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  static_assert(kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED &&
                kMemoryTypeDevice == CU_MEMORYTYPE_DEVICE);
  static_assert(+cuda::kMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  static_assert(+cuda::kComputeCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  static_assert(+cuda::kComputeCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  static_assert(+cuda::kPageableMemoryAccess == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
  static_assert(+cuda::kMaxSharedMemoryPerBlockOptIn ==
                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  static_assert(+cuda::kClusterLaunch == CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH);
  static_assert(cuda::kMaxDynamicSharedSizeBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  static_assert(cuda::kNonPortableClusterSizeAllowed == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
  static_assert(cuda::kPointerMemoryType == CU_POINTER_ATTRIBUTE_MEMORY_TYPE &&
                cuda::kPointerIsManaged == CU_POINTER_ATTRIBUTE_IS_MANAGED);
  static_assert(cuda::kPointerDeviceOrdinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  static_assert(offsetof(cuda::LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
  static_assert(offsetof(cuda::LaunchConfig, attributeCount) == offsetof(CUlaunchConfig, numAttrs));
  const auto attribute = std::bit_cast<CUlaunchAttribute>(cuda::DependentLaunch{});
  EXPECT_EQ(attribute.id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_EQ(attribute.value.programmaticStreamSerializationAllowed, 1);
}

TEST(Declarations, OfGraphsAgreeWithBoth) {
  const GraphApi graphs{cuda::api().library};
#define CHECK_BOTH(member, cuda, hip)                                             \
  static_assert(agree(&GraphApi::member, cuda) && agree(&GraphApi::member, hip)); \
  EXPECT_STREQ(graphs.member.name, NAME_OF(cuda))
  CHECK_BOTH(createStream, cuStreamCreate, hipStreamCreateWithFlags);
  CHECK_BOTH(destroyStream, cuStreamDestroy, hipStreamDestroy);
  CHECK_BOTH(beginCapture, cuStreamBeginCapture, hipStreamBeginCapture);
  CHECK_BOTH(endCapture, cuStreamEndCapture, hipStreamEndCapture);
  CHECK_BOTH(destroyGraph, cuGraphDestroy, hipGraphDestroy);
  CHECK_BOTH(instantiate, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags);
  CHECK_BOTH(destroyInstance, cuGraphExecDestroy, hipGraphExecDestroy);
  CHECK_BOTH(launch, cuGraphLaunch, hipGraphLaunch);
  static_assert(kNonBlockingStream == CU_STREAM_NON_BLOCKING && kNonBlockingStream == hipStreamNonBlocking);

  static_assert(agree(&UserObjectApi::captureInfo, hipStreamGetCaptureInfo_v2));
  static_assert(agree(&UserObjectApi::retain, cuGraphRetainUserObject) &&
                agree(&UserObjectApi::retain, hipGraphRetainUserObject));
  static_assert(kNoDestructorSync == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC &&
                kNoDestructorSync == hipUserObjectNoDestructorSync);
  static_assert(kMoveReferences == CU_GRAPH_USER_OBJECT_MOVE && kMoveReferences == hipGraphUserObjectMove);
}

}  // namespace
}  // namespace xorlane::gpu
