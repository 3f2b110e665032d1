// A GPU of either vendor. What their interfaces do not share is left to a subclass.
#pragma once

#include "jit/backends/backend.h"
#include "jit/backends/gpu_api.h"

namespace xorlane::gpu {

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

  /// Where some memory is.
  struct Place {
    bool isKnown;
    /// Empty for what any GPU can use: pinned host memory, or managed memory.
    std::optional<int> gpu;
  };

  /// Makes this GPU the thread's current one. Returns what `leave` needs, if anything had to change.
  virtual std::optional<int> enter() const = 0;
  virtual void leave(int before) const noexcept = 0;
  /// Whether a launch in `stream` does not depend on which GPU is current.
  virtual bool bringsItsContext(Stream /*stream*/) const { return false; }
  virtual Handle loadBinary(const std::string& binary) const = 0;
  virtual void configure(Handle /*function*/, const Kernel& /*kernel*/) const {}
  virtual void enqueue(Handle function, const Kernel& kernel, unsigned blocks, void** parameters,
                       Stream stream) const;
  virtual Place placeOf(const void* address) const = 0;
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

}  // namespace xorlane::gpu
