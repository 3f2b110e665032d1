#include "jit/backends/gpu_device.h"
#include "jit/backends/hip/hip_api.h"
#include "layout/analysis/machines.h"

namespace xorlane::gpu::hip {
namespace {

int currentGpu() {
  int ordinal = 0;
  api().currentDevice(&ordinal);
  return ordinal;
}

class HipDevice : public GpuDevice {
 public:
  explicit HipDevice(int gpu) : GpuDevice(api(), gpu) {
    seesHostMemory_ = attribute(kPageableMemoryAccess) != 0;
    DeviceProperties properties{};
    api_.deviceProperties(&properties, gpu);
    // The name looks like "gfx942:sramecc+:xnack-". Code that is compiled without those features runs under
    // any of their settings.
    const std::string architecture = properties.architecture.data();
    target_ = {.name = architecture.substr(0, architecture.find(':')),
               .vendor = Vendor::amd,
               .warpSize = attribute(kWarpSize),
               .multiprocessors = attribute(kMultiprocessorCount),
               .sharedBytes = attribute(kMaxSharedMemoryPerBlock)};
    target_.machine = machineOf(target_.name, GpuDevice::name());
  }

 protected:
  std::optional<int> enter() const override {
    const int before = currentGpu();
    if (before == ordinal()) return std::nullopt;
    api_.setDevice(ordinal());
    return before;
  }
  void leave(int before) const noexcept override { api_.setDevice.unchecked(before); }

  Handle loadBinary(const std::string& binary) const override {
    Handle module = nullptr;
    api_.loadModule(&module, binary.data());
    return module;
  }

  Location locate(const void* address) const override {
    PointerAttributes found{};
    api_.pointerAttributes(&found, address);
    return {found.type != 0, found.type == kMemoryTypeDevice && found.isManaged == 0
                                 ? std::optional(found.device)
                                 : std::nullopt};
  }

  void copyBytes(void* to, const void* from, std::size_t bytes) const override {
    api_.copy(to, from, bytes, kCopyAnyDirection);
  }

 private:
  int attribute(DeviceAttribute which) const {
    int value = 0;
    api_.deviceAttribute(&value, which, ordinal());
    return value;
  }

  const Api& api_ = api();
};

}  // namespace
}  // namespace xorlane::gpu::hip

std::unique_ptr<xorlane::Device> xorlane::makeHipDevice(std::optional<int> ordinal) {
  return std::make_unique<gpu::hip::HipDevice>(ordinal.value_or(gpu::hip::currentGpu()));
}
