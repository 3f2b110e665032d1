#include <fmt/format.h>

#include <mutex>

#include "jit/backends/cuda/cuda_api.h"
#include "jit/backends/gpu_device.h"

namespace xorlane::gpu::cuda {
namespace {

constexpr int kPortableCluster = 8;
/// The null, legacy and per-thread streams are those of whichever context is current.
constexpr std::uintptr_t kLastDefaultStream = 2;

std::optional<int> currentGpu() {
  int ordinal = 0;
  return api().contextDevice.unchecked(&ordinal) == 0 ? std::optional(ordinal)
                                                      : std::nullopt;  // Fails with no context.
}

/// Kernels are loaded as libraries, which belong to no context, so they run in whichever is current.
class CudaDevice : public GpuDevice {
 public:
  explicit CudaDevice(int gpu) : GpuDevice(api(), gpu) {
    seesHostMemory_ = attribute(kPageableMemoryAccess) != 0;
    const int major = attribute(kComputeCapabilityMajor);
    target_ = {.name = fmt::format("sm_{}{}", major, attribute(kComputeCapabilityMinor)),
               .multiprocessors = attribute(kMultiprocessorCount),
               .sharedBytes = attribute(kMaxSharedMemoryPerBlockOptIn)};
    // A cluster of 16 needs that many multiprocessors in one group, which part of a partitioned GPU may lack.
    const bool isWhole = (major == 9 || major == 10) && target_.multiprocessors >= 112;
    if (attribute(kClusterLaunch) != 0)
      target_.maxCluster = isWhole ? 2 * kPortableCluster : kPortableCluster;
  }

 protected:
  /// Works in the caller's context if that is on our GPU, and otherwise borrows the primary one.
  std::optional<int> enter() const override {
    if (currentGpu() == ordinal()) return std::nullopt;
    std::call_once(retained_, [&] { api_.retainPrimaryContext(&primary_, ordinal()); });
    api_.pushContext(primary_);
    return ordinal();
  }
  void leave(int /*before*/) const noexcept override {
    Handle popped = nullptr;
    api_.popContext.unchecked(&popped);
  }
  bool bringsItsContext(Stream stream) const override {
    return reinterpret_cast<std::uintptr_t>(stream) > kLastDefaultStream;
  }

  Handle loadBinary(const std::string& binary) const override {
    Handle library = nullptr;
    api_.loadLibrary(&library, binary.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    return library;
  }

  void configure(Handle function, const Kernel& kernel) const override {
    api_.setKernelAttribute(kMaxDynamicSharedSizeBytes, kernel.sharedBytes, function, ordinal());
    if (kernel.cluster > kPortableCluster)
      api_.setKernelAttribute(kNonPortableClusterSizeAllowed, 1, function, ordinal());
  }

  void enqueue(Handle function, const Kernel& kernel, unsigned blocks, void** parameters,
               Stream stream) const override {
    if (!kernel.isDependent) {
      GpuDevice::enqueue(function, kernel, blocks, parameters, stream);
      return;
    }
    const DependentLaunch dependent;
    const LaunchConfig config{{blocks, 1, 1},
                              {static_cast<unsigned>(kernel.threads), 1, 1},
                              static_cast<unsigned>(kernel.sharedBytes),
                              stream,
                              &dependent,
                              1};
    api_.launchWithConfig(&config, function, parameters, nullptr);
  }

  Place placeOf(const void* address) const override {
    int type = 0;
    int managed = 0;
    int owner = 0;
    constexpr std::array kQueries{kPointerMemoryType, kPointerIsManaged, kPointerDeviceOrdinal};
    std::array<void*, 3> answers{&type, &managed, &owner};
    api_.pointerAttributes(kQueries.size(), kQueries.data(), answers.data(), address);
    return {type != 0, type == kMemoryTypeDevice && managed == 0 ? std::optional(owner) : std::nullopt};
  }

  void copyBytes(void* to, const void* from, std::size_t bytes) const override { api_.copy(to, from, bytes); }

 private:
  int attribute(DeviceAttribute which) const {
    int value = 0;
    api_.deviceAttribute(&value, which, ordinal());
    return value;
  }

  const Api& api_ = api();
  mutable std::once_flag retained_;
  mutable Handle primary_ = nullptr;  // Never released, so that nothing calls the driver at exit.
};

}  // namespace
}  // namespace xorlane::gpu::cuda

std::unique_ptr<xorlane::Device> xorlane::makeCudaDevice(std::optional<int> ordinal) {
  return std::make_unique<gpu::cuda::CudaDevice>(ordinal.value_or(gpu::cuda::currentGpu().value_or(0)));
}
