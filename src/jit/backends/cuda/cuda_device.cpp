#include <fmt/format.h>

#include <mutex>

#include "jit/backends/cuda/cuda_api.h"
#include "jit/backends/gpu_device.h"
#include "layout/analysis/machines.h"
#include "layout/bits.h"

namespace xorlane::gpu::cuda {
namespace {

constexpr int kPortableCluster = 8;
constexpr const char* kProbe =
    ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry probe() { ret; }\n";
/// The handles 0, 1 and 2 are the null, legacy and per-thread streams, which belong to whichever context is
/// current.
constexpr std::uintptr_t kLastDefaultStream = 2;

std::optional<int> currentGpu() {
  int ordinal = 0;
  // The query fails if the thread has no current context.
  return api().contextDevice.unchecked(&ordinal) == 0 ? std::optional(ordinal) : std::nullopt;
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
    target_.machine = machineOf(target_.name, GpuDevice::name());
    if (attribute(kClusterLaunch) == 0) return;
    target_.maxCluster = major == 9 || major == 10 ? 2 * kPortableCluster : kPortableCluster;
    try {
      // A driver that forwards calls to another machine may lack these functions.
      clusters_.emplace(ClusterApi{api_.library});
    } catch (const UnavailableError&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  int driverVersion() const override {
    int version = 0;
    api_.driverVersion(&version);
    return version;
  }

  xl::TensorMap tensorMapOf(const xl::TensorGeometry& tensor) const override {
    static const auto& encode = *new EncodeTensorMap(api_.library, "cuTensorMapEncodeTiled");
    const auto wide = [](auto... numbers) { return std::array{static_cast<std::uint64_t>(numbers)...}; };
    const std::array extents = wide(tensor.depth, tensor.rows, tensor.batches);
    const std::array strides = wide(tensor.rowBytes, tensor.batchBytes);
    const std::array box{static_cast<unsigned>(xl::TensorGeometry::kBoxBytes / tensor.elementBytes),
                         static_cast<unsigned>(tensor.boxRows), 1U};
    constexpr std::array kSteps{1U, 1U, 1U};
    const Scope scope(*this);
    xl::TensorMap map;
    encode(&map, tensor.elementBytes == 2 ? kElementsOf16Bits : kElementsOf32Bits, extents.size(),
           tensor.data, extents.data(), strides.data(), box.data(), kSteps.data(), kNoInterleave,
           kSwizzle128Bytes, kPromoteTo256Bytes, kFillWithZeros);
    return map;
  }

  /// A green context, an MPS client and a MIG instance each have only some of the multiprocessors, and so may
  /// allow only smaller clusters.
  int clusterLimit(Stream stream) const override {
    if (!clusters_) return target_.maxCluster;
    const Scope scope(*this, !streamHasContext(stream));
    Handle context = nullptr;
    unsigned long long id = 0;  // The driver may reuse a context's handle, but never its id.
    // The launch will report what is wrong.
    if (clusters_->streamContext.unchecked(stream, &context) != 0 ||
        clusters_->contextId.unchecked(context, &id) != 0)
      return target_.maxCluster;
    struct Known {
      unsigned long long id;
      int limit;
    };
    thread_local std::array<Known, 31> known{};
    Known& cached = known[id % known.size()];
    if (cached.limit == 0 || cached.id != id) cached = {id, askForClusterLimit(*clusters_, context)};
    return cached.limit;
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
  bool streamHasContext(Stream stream) const override {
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

  Location locate(const void* address) const override {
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
  /// The driver gives the limit only for a particular kernel. This asks about an empty one whose blocks each
  /// fill a multiprocessor, which is the worst case.
  int askForClusterLimit(const ClusterApi& clusters, Handle context) const {
    const RelaxedCapture relaxed(api_);
    const Kernel kernel{.threads = 1024, .cluster = target_.maxCluster, .sharedBytes = target_.sharedBytes};
    const LaunchConfig config{{static_cast<unsigned>(kernel.cluster), 1, 1},
                              {static_cast<unsigned>(kernel.threads), 1, 1},
                              static_cast<unsigned>(kernel.sharedBytes)};
    int limit = 0;
    api_.pushContext(context);
    try {
      std::call_once(probed_, [&] {
        api_.getKernel(&probe_, loadBinary(kProbe), "probe");
        configure(probe_, kernel);
      });
      Handle function = nullptr;
      clusters.functionOf(&function, probe_);
      clusters.largestCluster(&limit, function, &config);
    } catch (const DriverError&) {  // NOLINT(bugprone-empty-catch): a driver may have no compiler for PTX.
    }
    leave(0);
    return limit > 0 ? std::min(static_cast<int>(floorPow2(limit)), target_.maxCluster) : target_.maxCluster;
  }

  int attribute(DeviceAttribute which) const {
    int value = 0;
    api_.deviceAttribute(&value, which, ordinal());
    return value;
  }

  const Api& api_ = api();
  std::optional<ClusterApi> clusters_;
  mutable std::once_flag probed_;
  mutable Handle probe_ = nullptr;
  mutable std::once_flag retained_;
  // The primary context is never released, so that nothing calls the driver at exit.
  mutable Handle primary_ = nullptr;
};

}  // namespace
}  // namespace xorlane::gpu::cuda

std::unique_ptr<xorlane::Device> xorlane::makeCudaDevice(std::optional<int> ordinal) {
  return std::make_unique<gpu::cuda::CudaDevice>(ordinal.value_or(gpu::cuda::currentGpu().value_or(0)));
}
