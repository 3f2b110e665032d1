// What a back end provides: a compiler, and a device that runs what it compiles.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/device/platform/tensor_map.cuh"
#include "codegen/program.h"
#include "xorlane/context.h"

namespace xorlane {

class Compiler {
 public:
  virtual ~Compiler() = default;
  /// Everything besides the source that decides the binary, for the cache's key. The first line has the
  /// compiler's release, and the rest has its options and the target.
  virtual std::string identity(bool isCustom) const = 0;
  /// Returns the binary, or throws CompileError. Several threads may call this at once.
  virtual std::string compile(const Program& program) const = 0;
};

/// A Program's kernels, ready to run.
class Module {
 public:
  virtual ~Module() = default;
  /// `parameters` has the address of each kernel parameter, as for `cuLaunchKernel`.
  virtual void launch(std::size_t kernel, unsigned blocks, void** parameters, Stream stream) const = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual std::string name() const = 0;
  virtual bool isHost() const { return false; }
  virtual int ordinal() const { return 0; }
  virtual const Target& target() const = 0;
  /// The most blocks that a cluster may have in `stream`, which may run on only a part of the GPU.
  virtual int clusterLimit(Stream /*stream*/) const { return target().maxCluster; }
  /// The driver's version as CUDA writes it: 12040 is 12.4. Other back ends return 0.
  virtual int driverVersion() const { return 0; }
  virtual std::unique_ptr<Module> load(const std::string& binary,
                                       const std::vector<Kernel>& kernels) const = 0;
  /// Only a device whose target has TMA is asked for this.
  virtual xl::TensorMap tensorMapOf(const xl::TensorGeometry& /*tensor*/) const { return {}; }

  /// Returns the reason if kernels cannot use this address, such as "is on GPU 1, but the Context is for GPU
  /// 0".
  virtual std::optional<std::string> whyUnusable(const void* address) const = 0;
  virtual void* allocate(std::size_t bytes) const = 0;
  virtual void release(void* memory) const noexcept = 0;
  /// Allocates scratch memory in stream order. It is valid for the work that `stream` gets before `giveBack`.
  virtual void* borrow(std::size_t bytes, Stream stream) const = 0;
  virtual void giveBack(void* memory, Stream stream) const = 0;
  /// Allocates memory that lives as long as the graph that `stream` is being captured into. Returns null if
  /// the stream is not being captured. Unlike `borrow`, this adds no memory nodes, which would keep the graph
  /// from being cloned into another.
  virtual void* allocateForGraph(std::size_t /*bytes*/, Stream /*stream*/) const { return nullptr; }
  /// Copies in any direction between the host and the device, and waits for the copy.
  virtual void copy(void* to, const void* from, std::size_t bytes) const = 0;
  virtual void synchronize(Stream stream) const = 0;

  /// Runs recorded work `times` times, and waits for it.
  using Replay = std::function<void(int times)>;
  /// Records the work that `enqueue` puts in a stream, so that it can be timed without the host's launch
  /// overhead. `enqueue` must outlive the result.
  virtual Replay record(const std::function<void(Stream)>& enqueue) const = 0;
};

std::unique_ptr<Compiler> makeNvrtc(const Target& target, int driverVersion = 0);
/// The major release of the NVRTC that has this identity, or 0 for any other compiler.
int cudaReleaseOf(std::string_view identity);
std::unique_ptr<Compiler> makeHiprtc(const Target& target);
std::unique_ptr<Compiler> makeHostCompiler();

std::unique_ptr<Device> makeCudaDevice(std::optional<int> ordinal);
std::unique_ptr<Device> makeHipDevice(std::optional<int> ordinal);
std::unique_ptr<Device> makeHostDevice(const Target& target);

}  // namespace xorlane
