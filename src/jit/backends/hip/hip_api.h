// The part of HIP, as of ROCm 6 and 7, that differs from CUDA's driver API.
#pragma once

#include "jit/backends/gpu_api.h"

namespace xorlane::gpu::hip {

inline constexpr int kCopyAnyDirection = 4;

enum DeviceAttribute : std::uint8_t {
  kMultiprocessorCount = 63,
  kPageableMemoryAccess = 65,
  kMaxSharedMemoryPerBlock = 74,
  kWarpSize = 87,
};

/// `hipDeviceProp_t`. Only the architecture's name is read from it, since no attribute gives that name.
struct alignas(8) DeviceProperties {
  std::array<char, 1160> before;
  std::array<char, 256> architecture;
  std::array<char, 56> after;
};

struct PointerAttributes {
  int type;
  int device;
  void* devicePointer;
  void* hostPointer;
  int isManaged;
  unsigned flags;
};

struct Api : CommonApi {
  Function<int*, int, int> deviceAttribute{library, "hipDeviceGetAttribute"};
  Function<DeviceProperties*, int> deviceProperties{library, "hipGetDevicePropertiesR0600"};
  Function<int*> currentDevice{library, "hipGetDevice"};
  Function<int> setDevice{library, "hipSetDevice"};
  Function<Handle*, const void*> loadModule{library, "hipModuleLoadData"};
  Function<PointerAttributes*, const void*> pointerAttributes{library, "hipPointerGetAttributes"};
  Function<void*, const void*, std::size_t, int> copy{library, "hipMemcpy"};
};

/// Where to look for one of ROCm's libraries.
std::vector<std::string> rocmNames(const char* variable, const std::string& library);

/// Loads and starts the runtime on first use. Throws UnavailableError.
const Api& api();

}  // namespace xorlane::gpu::hip
