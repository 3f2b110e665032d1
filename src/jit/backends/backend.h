// What a back end provides: a compiler, and a device that runs what it compiles.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/program.h"
#include "xorlane/context.h"

namespace xorlane {

class Compiler {
 public:
  virtual ~Compiler() = default;
  /// All that decides the binary besides the source: a line with the compiler's release, and then its options
  /// and the target.
  virtual std::string identity(bool isCustom) const = 0;
  /// Thread-safe. Throws CompileError.
  virtual std::string compile(const Program& program) const = 0;
};

/// A Program's kernels, ready to run.
class Module {
 public:
  virtual ~Module() = default;
  /// `parameters` has the address of each.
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
  /// As CUDA counts: 12040 is 12.4. 0 if it does not matter.
  virtual int driverVersion() const { return 0; }
  virtual std::unique_ptr<Module> load(const std::string& binary,
                                       const std::vector<Kernel>& kernels) const = 0;

  /// Why kernels cannot use this address, if they cannot.
  virtual std::optional<std::string> whyUnusable(const void* address) const = 0;
  virtual void* allocate(std::size_t bytes) const = 0;
  virtual void release(void* memory) const noexcept = 0;
  /// Memory that is valid for the work enqueued in `stream` until `giveBack`.
  virtual void* borrow(std::size_t bytes, Stream stream) const = 0;
  virtual void giveBack(void* memory, Stream stream) const = 0;
  /// Memory that lives as long as the graph that `stream` is being captured into, or null if there is none.
  /// Unlike `borrow` it adds no memory nodes, which would keep the graph from being cloned into another.
  virtual void* allocateForGraph(std::size_t /*bytes*/, Stream /*stream*/) const { return nullptr; }
  /// In either direction.
  virtual void copy(void* to, const void* from, std::size_t bytes) const = 0;
  virtual void synchronize(Stream stream) const = 0;

  /// Does some recorded work so many times, and waits for it.
  using Replay = std::function<void(int times)>;
  /// What `enqueue` puts in a stream, to be timed without the host's part in it. `enqueue` must outlive it.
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
