#include "jit/backends/gpu_device.h"

#include <atomic>
#include <limits>
#include <map>
#include <mutex>

#include "layout/fail.h"

namespace xorlane::gpu {
namespace {

/// A first call may come while a graph is captured. What it then sets up is no part of the graph.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const CommonApi& api) : api_(api) { api_.exchangeCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { api_.exchangeCaptureMode.unchecked(&mode_); }

 private:
  const CommonApi& api_;
  int mode_ = kRelaxedCapture;
};

}  // namespace

/// What all Contexts on a GPU share. It is never destroyed, so that nothing calls the driver at exit.
struct GpuDevice::Lasting {
  static Lasting& of(Vendor vendor, int ordinal) {
    static auto& mutex = *new std::mutex;
    static auto& all = *new std::map<std::pair<Vendor, int>, Lasting>;
    const std::scoped_lock lock(mutex);
    return all[{vendor, ordinal}];
  }

  std::once_flag pooled;
  /// A pool of our own keeps its memory; the default one returns it to the system at each synchronisation.
  Handle pool = nullptr;
  std::mutex retiring;
  /// Modules that nobody holds. The next load unloads them, since a destructor may run at exit.
  std::vector<Handle> retired;
};

/// Leaves the caller's context or device as it was.
class GpuDevice::Scope {
 public:
  explicit Scope(const GpuDevice& device, bool isNeeded = true)
      : device_(device), before_(isNeeded ? device.enter() : std::nullopt) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    if (before_) device_.leave(*before_);
  }

 private:
  const GpuDevice& device_;
  std::optional<int> before_;
};

class GpuDevice::GpuModule : public Module {
 public:
  GpuModule(const GpuDevice& device, Handle handle)
      : device_(device), lasting_(device.lasting_), handle_(handle) {}
  GpuModule(const GpuModule&) = delete;
  GpuModule& operator=(const GpuModule&) = delete;
  ~GpuModule() override {
    if (isInGraph_) return;  // The graph may be launched at any later time.
    const std::scoped_lock lock(lasting_.retiring);
    lasting_.retired.push_back(handle_);
  }

  void add(const Kernel& kernel) {
    Handle function = nullptr;
    device_.common_.getKernel(&function, handle_, kernel.name.c_str());
    device_.configure(function, kernel);
    kernels_.emplace_back(kernel, function);
  }

  void launch(std::size_t kernel, unsigned blocks, void** parameters, Stream stream) const override {
    const Scope scope(device_, !device_.bringsItsContext(stream));
    if (stream != nullptr && !isInGraph_.load(std::memory_order_relaxed)) {
      int status = 0;
      device_.common_.isCapturing(stream, &status);
      if (status != 0) isInGraph_ = true;
    }
    device_.enqueue(kernels_[kernel].second, kernels_[kernel].first, blocks, parameters, stream);
  }

 private:
  const GpuDevice& device_;
  Lasting& lasting_;
  Handle handle_;
  std::vector<std::pair<Kernel, Handle>> kernels_;
  mutable std::atomic<bool> isInGraph_ = false;
};

GpuDevice::GpuDevice(const CommonApi& common, int ordinal)
    : common_(common), ordinal_(ordinal), lasting_(Lasting::of(common.library.vendor, ordinal)) {
  int count = 0;
  common.deviceCount(&count);
  if (ordinal < 0 || ordinal >= count) fail("there is no GPU {}: the driver sees {}", ordinal, count);
}

std::string GpuDevice::name() const {
  std::array<char, 256> text{};
  common_.deviceName(text.data(), text.size(), ordinal_);
  return text.data();
}

std::unique_ptr<Module> GpuDevice::load(const std::string& binary, const std::vector<Kernel>& kernels) const {
  const Scope scope(*this);
  const RelaxedCapture relaxed(common_);
  std::vector<Handle> retired;
  {
    const std::scoped_lock lock(lasting_.retiring);
    retired.swap(lasting_.retired);
  }
  for (Handle handle : retired) common_.unload.unchecked(handle);

  auto module = std::make_unique<GpuModule>(*this, loadBinary(binary));
  for (const Kernel& kernel : kernels) module->add(kernel);
  return module;
}

void GpuDevice::enqueue(Handle function, const Kernel& kernel, unsigned blocks, void** parameters,
                        Stream stream) const {
  common_.launch(function, blocks, 1, 1, kernel.threads, 1, 1, kernel.sharedBytes, stream, parameters,
                 nullptr);
}

std::optional<std::string> GpuDevice::objectionTo(const void* address) const {
  // Asking the driver costs more than all the rest of a launch, so each thread remembers the pages of device
  // memory that it has seen. Device and host memory never share one.
  constexpr int kPageBits = 21;
  struct Seen {
    const Lasting* gpu;
    std::uintptr_t page;
  };
  thread_local std::array<Seen, 251> seen{};
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) >> kPageBits;
  Seen& slot = seen[page % seen.size()];
  if (slot.gpu == &lasting_ && slot.page == page) return std::nullopt;

  const Place place = placeOf(address);
  if (!place.isKnown && !seesHostMemory_)
    return "is in host memory; copy it to the GPU, or use Context::host()";
  if (!place.gpu) return std::nullopt;
  if (*place.gpu != ordinal_)
    return fmt::format("is on GPU {}, but the Context is for GPU {}", *place.gpu, ordinal_);
  slot = {&lasting_, page};
  return std::nullopt;
}

void* GpuDevice::allocate(std::size_t bytes) const {
  const Scope scope(*this);
  void* memory = nullptr;
  common_.allocate(&memory, bytes);
  return memory;
}

void* GpuDevice::borrow(std::size_t bytes, Stream stream) const {
  const Scope scope(*this);
  std::call_once(lasting_.pooled, [&] {
    const RelaxedCapture relaxed(common_);
    const PoolProperties properties{.device = ordinal_};
    common_.createPool(&lasting_.pool, &properties);
    std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
    common_.setPoolAttribute(lasting_.pool, kPoolReleaseThreshold, &keep);
  });
  void* memory = nullptr;
  common_.allocateAsync(&memory, bytes, lasting_.pool, stream);
  return memory;
}

void GpuDevice::giveBack(void* memory, Stream stream) const {
  const Scope scope(*this);
  common_.freeAsync(memory, stream);
}

void GpuDevice::copy(void* to, const void* from, std::size_t bytes) const {
  const Scope scope(*this);
  copyBytes(to, from, bytes);
  common_.synchronize(nullptr);  // A copy from pageable memory may return before it has landed.
}

void GpuDevice::synchronize(Stream stream) const {
  const Scope scope(*this);
  common_.synchronize(stream);
}

}  // namespace xorlane::gpu
