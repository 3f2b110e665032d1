#include "jit/backends/gpu_device.h"

#include <atomic>
#include <limits>
#include <map>
#include <mutex>

#include "layout/fail.h"

namespace xorlane::gpu {

/// The state that all Contexts on one GPU share. It is never destroyed, so that nothing calls the driver at
/// exit.
struct GpuDevice::PerGpuState {
  /// A loaded module. It keeps its image, because ROCm 6.2 still reads the image after loading it.
  struct Loaded {
    std::string image;
    Handle handle = nullptr;
  };

  static PerGpuState& of(Vendor vendor, int ordinal) {
    static auto& mutex = *new std::mutex;
    static auto& all = *new std::map<std::pair<Vendor, int>, PerGpuState>;
    const std::scoped_lock lock(mutex);
    return all[{vendor, ordinal}];
  }

  std::once_flag pooled;
  /// The pool for scratch memory. It keeps its memory, whereas the default pool returns memory to the system
  /// at each synchronisation. It is null on a GPU that has no pools, such as some virtual GPUs.
  Handle pool = nullptr;
  std::mutex retiring;
  /// Modules that are no longer used. The next load unloads them, because their destructor may run at exit,
  /// when the driver must not be called.
  std::vector<std::unique_ptr<Loaded>> retired;
  /// Modules that were captured in a graph. The graph may launch them at any time, so they are never
  /// unloaded.
  std::vector<std::unique_ptr<Loaded>> inGraphs;
};

class GpuDevice::GpuModule : public Module {
  using Loaded = PerGpuState::Loaded;

 public:
  GpuModule(const GpuDevice& device, const std::string& binary)
      : device_(device), perGpu_(device.perGpu_), loaded_(std::make_unique<Loaded>(Loaded{binary})) {
    loaded_->handle = device.loadBinary(loaded_->image);
  }
  GpuModule(const GpuModule&) = delete;
  GpuModule& operator=(const GpuModule&) = delete;
  ~GpuModule() override {
    const std::scoped_lock lock(perGpu_.retiring);
    (isInGraph_ ? perGpu_.inGraphs : perGpu_.retired).push_back(std::move(loaded_));
  }

  void add(const Kernel& kernel) {
    Handle function = nullptr;
    device_.common_.getKernel(&function, loaded_->handle, kernel.name.c_str());
    device_.configure(function, kernel);
    kernels_.emplace_back(kernel, function);
  }

  void launch(std::size_t kernel, unsigned blocks, void** parameters, Stream stream) const override {
    const Scope scope(device_, !device_.streamHasContext(stream));
    if (!isInGraph_.load(std::memory_order_relaxed) && device_.isCapturing(stream)) isInGraph_ = true;
    device_.enqueue(kernels_[kernel].second, kernels_[kernel].first, blocks, parameters, stream);
  }

 private:
  const GpuDevice& device_;
  PerGpuState& perGpu_;
  std::unique_ptr<Loaded> loaded_;
  std::vector<std::pair<Kernel, Handle>> kernels_;
  mutable std::atomic<bool> isInGraph_ = false;
};

GpuDevice::GpuDevice(const CommonApi& common, int ordinal)
    : common_(common), ordinal_(ordinal), perGpu_(PerGpuState::of(common.library.vendor, ordinal)) {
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
  std::vector<std::unique_ptr<PerGpuState::Loaded>> retired;
  {
    const std::scoped_lock lock(perGpu_.retiring);
    retired.swap(perGpu_.retired);
  }
  for (const auto& loaded : retired) common_.unload.unchecked(loaded->handle);

  auto module = std::make_unique<GpuModule>(*this, binary);
  for (const Kernel& kernel : kernels) module->add(kernel);
  return module;
}

bool GpuDevice::isCapturing(Stream stream) const {
  int status = 0;
  if (stream != nullptr) common_.isCapturing(stream, &status);
  return status != 0;
}

void GpuDevice::enqueue(Handle function, const Kernel& kernel, unsigned blocks, void** parameters,
                        Stream stream) const {
  common_.launch(function, blocks, 1, 1, kernel.threads, 1, 1, kernel.sharedBytes, stream, parameters,
                 nullptr);
}

std::optional<std::string> GpuDevice::whyUnusable(const void* address) const {
  // Asking the driver costs more than all the rest of a launch, so each thread remembers the 2 MiB pages of
  // device memory that it has seen. Device and host memory never share such a page.
  constexpr int kPageBits = 21;
  struct Seen {
    const PerGpuState* gpu;
    std::uintptr_t page;
  };
  thread_local std::array<Seen, 251> seen{};
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) >> kPageBits;
  Seen& cached = seen[page % seen.size()];
  if (cached.gpu == &perGpu_ && cached.page == page) return std::nullopt;

  const Location location = locate(address);
  if (!location.isKnown && !seesHostMemory_)
    return "is in host memory; copy it to the GPU, or use Context::host()";
  if (!location.gpu) return std::nullopt;
  if (*location.gpu != ordinal_)
    return fmt::format("is on GPU {}, but the Context is for GPU {}", *location.gpu, ordinal_);
  cached = {&perGpu_, page};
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
  std::call_once(perGpu_.pooled, [&] {
    const RelaxedCapture relaxed(common_);
    const PoolProperties properties{.device = ordinal_};
    if (const Result result = common_.createPool.unchecked(&perGpu_.pool, &properties); result != 0) {
      if (result != kNotSupported) common_.library.throwError(common_.createPool.name, result);
      perGpu_.pool = nullptr;
      return;
    }
    std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
    common_.setPoolAttribute(perGpu_.pool, kPoolReleaseThreshold, &keep);
  });
  if (perGpu_.pool == nullptr) {
    const RelaxedCapture relaxed(common_);
    return allocate(bytes);
  }
  void* memory = nullptr;
  common_.allocateAsync(&memory, bytes, perGpu_.pool, stream);
  return memory;
}

void GpuDevice::giveBack(void* memory, Stream stream) const {
  const Scope scope(*this);
  if (perGpu_.pool != nullptr) {
    common_.freeAsync(memory, stream);
    // A captured graph may run at any time, so its memory is never freed.
  } else if (!isCapturing(stream)) {
    common_.synchronize(stream);
    const RelaxedCapture relaxed(common_);
    release(memory);
  }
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

Device::Replay GpuDevice::record(const std::function<void(Stream)>& enqueue) const {
  const Scope scope(*this);
  const GraphApi graphs{common_.library};
  const auto owned = [](Handle handle, const Function<Handle>& destroy) {
    return std::shared_ptr<void>(handle, destroy.unchecked);
  };
  Handle made = nullptr;
  graphs.createStream(&made, kNonBlockingStream);
  const std::shared_ptr<void> stream = owned(made, graphs.destroyStream);
  graphs.beginCapture(stream.get(), kRelaxedCapture);
  try {
    enqueue(stream.get());
  } catch (...) {
    if (graphs.endCapture.unchecked(stream.get(), &made) == 0) graphs.destroyGraph.unchecked(made);
    throw;
  }
  graphs.endCapture(stream.get(), &made);
  const std::shared_ptr<void> graph = owned(made, graphs.destroyGraph);
  graphs.instantiate(&made, graph.get(), 0);
  return [this, launch = graphs.launch, stream, ready = owned(made, graphs.destroyInstance)](int times) {
    const Scope replaying(*this);
    for (int i = 0; i < times; ++i) launch(ready.get(), stream.get());
    common_.synchronize(stream.get());
  };
}

}  // namespace xorlane::gpu
