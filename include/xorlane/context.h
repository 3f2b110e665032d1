// A Context compiles, caches and launches kernels. docs/jit.md is its manual.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "xorlane/target.h"

namespace xorlane {

/// A `cudaStream_t`, `CUstream` or `hipStream_t`. Null is the legacy default stream.
using Stream = void*;

struct ContextOptions {
  /// The GPU's ordinal. By default, the thread's current one, or else 0.
  std::optional<int> device;
  /// The folder for compiled kernels. An empty path keeps them in memory only. The default is
  /// `XORLANE_CACHE_DIR`, or else `xorlane` in the XDG cache folder.
  std::optional<std::filesystem::path> cacheDir;
  /// When the folder passes this size, the least recently used files are deleted. The default is
  /// `XORLANE_CACHE_MIB`, or else 1 GiB.
  std::optional<std::uint64_t> maxCacheBytes;
  /// The most kernels that stay loaded, besides those of Plans, warm-ups and captured graphs.
  std::size_t maxKernels = 1024;
  /// The GPU's vendor. The default is NVIDIA if there is such a GPU, and otherwise AMD.
  std::optional<Vendor> vendor;
  /// Receives a line, from any thread, for each kernel that is compiled or read from disk, and for each
  /// tuning entry that looks mistyped. Without this callback, the lines about tuning entries go to stderr,
  /// and the others do too if `XORLANE_LOG` is 1.
  std::function<void(std::string_view)> log;
  /// A file from `writeBundle`. The Context then starts frozen, and needs no compiler unless it is unfrozen.
  std::optional<std::filesystem::path> bundle;
  /// A table from `tune`, or an empty path for none. The default is `XORLANE_TUNING`, if that table is for
  /// this architecture.
  std::optional<std::filesystem::path> tuning;
};

/// Counts where the kernels of a Context's calls came from.
struct CacheStats {
  std::int64_t compiles = 0;
  std::int64_t diskHits = 0;  ///< Kernels found in the cache folder or the bundle.
  std::int64_t memoryHits = 0;
};

/// The kernel that the library generates for a call: its schedule in words, and its source.
struct KernelText {
  std::string explanation;
  std::string source;
};

namespace detail {
class Runtime;
struct Rehearsal;
}  // namespace detail

/// A device, with its compiler and its kernel cache. Copies of a Context share all three, and threads may
/// share a Context.
class Context {
 public:
  /// Opens a GPU. Throws UnavailableError if there is none.
  explicit Context(const ContextOptions& options = {});
  /// The host back end, which runs the kernels for `target` on the CPU. Tensors are in host memory, and each
  /// call finishes before it returns. The default target is `XORLANE_HOST_TARGET`, or else sm_90.
  static Context host(const std::optional<Target>& target = std::nullopt, const ContextOptions& options = {});
  /// A Context that compiles for `target` with NVRTC or HIPRTC, and needs no GPU. It makes Plans and fills
  /// the cache, but cannot launch.
  static Context offline(const Target& target, const ContextOptions& options = {});

  const Target& target() const;
  /// Whether the kernels run on the CPU, and so take host memory.
  bool isHost() const;
  /// A name for messages, such as "NVIDIA H100 80GB HBM3" or "the host back end as sm_90".
  std::string name() const;
  /// The compiler's release, for messages.
  std::string compiler() const;

  /// Compiles the kernels that `calls` needs, on all cores, and keeps them loaded. `calls` gets a Context
  /// that only records operations, so their tensors may be null, and a Plan or CustomKernel that is made with
  /// it cannot be used. A call with `Fit::anyLength` covers all lengths and row counts up to its own.
  void warmUp(const std::function<void(const Context&)>& calls) const;
  /// Does what `warmUp` does, and also writes those kernels and the tuned schedules to one file, for
  /// `ContextOptions::bundle`.
  void writeBundle(const std::filesystem::path& file, const std::function<void(const Context&)>& calls) const;
  /// While frozen, a call that would compile throws FrozenError.
  void freeze(bool frozen = true) const;
  /// Returns the kernels that `warmUp` would compile for `target`. It needs no GPU and no compiler.
  static std::vector<KernelText> preview(const Target& target,
                                         const std::function<void(const Context&)>& calls);
  CacheStats cacheStats() const;

  /// Waits for the work in `stream`.
  void synchronize(Stream stream = nullptr) const;

 private:
  friend detail::Runtime& runtimeOf(const Context& context);
  friend detail::Rehearsal* rehearsalOf(const Context& context);
  friend std::shared_ptr<detail::Rehearsal> rehearse(const Context& context,
                                                     const std::function<void(const Context&)>& calls);

  explicit Context(std::shared_ptr<detail::Runtime> runtime) : runtime_(std::move(runtime)) {}

  std::shared_ptr<detail::Runtime> runtime_;
  std::shared_ptr<detail::Rehearsal> rehearsal_;
};

}  // namespace xorlane
