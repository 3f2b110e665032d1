// The Device for a GPU of either vendor. A subclass supplies what CUDA and HIP do not share.
#pragma once

#include "jit/backends/backend.h"
#include "jit/backends/gpu_api.h"

namespace xorlane::gpu {

/// Puts the thread in relaxed capture mode. A first call may come during a graph capture, and its setup
/// (loading a module, say) must neither break the capture nor become part of the graph.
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

class GpuDevice : public Device {
 public:
  std::string name() const override;
  int ordinal() const final { return ordinal_; }
  const Target& target() const override { return target_; }
  std::unique_ptr<Module> load(const std::string& binary, const std::vector<Kernel>& kernels) const override;
  std::optional<std::string> whyUnusable(const void* address) const override;
  void* allocate(std::size_t bytes) const override;
  void release(void* memory) const noexcept override { common_.free.unchecked(memory); }
  void* borrow(std::size_t bytes, Stream stream) const override;
  void giveBack(void* memory, Stream stream) const override;
  void* allocateForGraph(std::size_t bytes, Stream stream) const override;
  void copy(void* to, const void* from, std::size_t bytes) const override;
  void synchronize(Stream stream) const override;
  Replay record(const std::function<void(Stream)>& enqueue) const override;

 protected:
  /// Throws unless the GPU exists.
  GpuDevice(const CommonApi& common, int ordinal);

  /// Where an address points.
  struct Location {
    /// False for pageable host memory, which the driver does not know.
    bool isKnown;
    /// The GPU that owns the memory. It is empty for pinned host memory and managed memory, which any GPU can
    /// use.
    std::optional<int> gpu;
  };

  /// Makes this GPU the thread's current one. Returns what `leave` needs, if anything had to change.
  virtual std::optional<int> enter() const = 0;
  virtual void leave(int before) const noexcept = 0;
  /// Whether `stream` belongs to a context, so that a launch in it does not depend on the current GPU.
  virtual bool streamHasContext(Stream /*stream*/) const { return false; }
  virtual Handle loadBinary(const std::string& binary) const = 0;
  virtual void configure(Handle /*function*/, const Kernel& /*kernel*/) const {}
  virtual void enqueue(Handle function, const Kernel& kernel, unsigned blocks, void** parameters,
                       Stream stream) const;
  virtual Location locate(const void* address) const = 0;
  virtual void copyBytes(void* to, const void* from, std::size_t bytes) const = 0;

  class Scope;

  Target target_;
  bool seesHostMemory_ = false;

 private:
  class GpuModule;
  struct PerGpuState;

  bool isCapturing(Stream stream) const;

  const CommonApi& common_;
  const int ordinal_;
  PerGpuState& perGpu_;
};

/// Makes this GPU current, and restores the caller's context or device at the end of the scope.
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

}  // namespace xorlane::gpu
