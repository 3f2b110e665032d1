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
  /// Where compiled kernels are kept; an empty path keeps them in memory only. By default
  /// `XORLANE_CACHE_DIR`, or else `xorlane` in the XDG cache folder.
  std::optional<std::filesystem::path> cacheDir;
  /// Beyond this, the files that were used longest ago go. By default `XORLANE_CACHE_MIB`, or else 1 GiB.
  std::optional<std::uint64_t> maxCacheBytes;
  /// The most kernels that stay loaded, besides those of Plans, warm-ups and captured graphs.
  std::size_t maxKernels = 1024;
  /// By default NVIDIA if there is such a GPU, and else AMD.
  std::optional<Vendor> vendor;
  /// Gets a line for each kernel that is compiled or read from disk, from any thread. By default the lines go
  /// to stderr if `XORLANE_LOG` is 1. It also gets a line for a tuning entry that looks mistyped, which by
  /// default always goes there.
  std::function<void(std::string_view)> log;
  /// A file from `writeBundle`. The Context then starts frozen, and looks for no compiler unless it is
  /// thawed.
  std::optional<std::filesystem::path> bundle;
  /// A table from `tune`, or an empty path for none. By default `XORLANE_TUNING`, if that is for this
  /// architecture.
  std::optional<std::filesystem::path> tuning;
};

/// Where the kernels that calls asked for came from.
struct CacheStats {
  std::int64_t compiles = 0;
  std::int64_t diskHits = 0;  ///< In the cache folder or the bundle.
  std::int64_t memoryHits = 0;
};

/// What the generator makes for a call.
struct KernelText {
  std::string explanation;
  std::string source;
};

namespace detail {
class Runtime;
struct Rehearsal;
}  // namespace detail

/// A place to run kernels, with its compiler and its cache. Copies share all three, and threads may share
/// one.
class Context {
 public:
  /// A GPU. Throws UnavailableError if there is none.
  explicit Context(const ContextOptions& options = {});
  /// Runs the kernels generated for `target` on the CPU, on host memory, before each call returns. The
  /// default is the target in `XORLANE_HOST_TARGET`, or else sm_90.
  static Context host(const std::optional<Target>& target = std::nullopt, const ContextOptions& options = {});
  /// Compiles for `target` with NVRTC or HIPRTC and needs no GPU. It makes Plans and fills the cache, but
  /// cannot launch.
  static Context offline(const Target& target, const ContextOptions& options = {});

  const Target& target() const;
  /// Whether its kernels run on the CPU, and so take host memory.
  bool isHost() const;
  /// For people: "NVIDIA H100 80GB HBM3", "the host back end as sm_90".
  std::string name() const;
  /// For people: the compiler's release.
  std::string compiler() const;

  /// Compiles, on all cores, what `calls` would need, and keeps it loaded. Operations on the Context that it
  /// is given launch nothing, so their tensors may be null, and a Plan or CustomKernel made with it cannot be
  /// used. One with `Fit::anyLength` stands for all lengths and row counts up to its own.
  void warmUp(const std::function<void(const Context&)>& calls) const;
  /// As `warmUp`, and keeps those kernels and the tuned schedules in one file, for `ContextOptions::bundle`.
  void writeBundle(const std::filesystem::path& file, const std::function<void(const Context&)>& calls) const;
  /// While frozen, a call that would compile throws FrozenError.
  void freeze(bool frozen = true) const;
  /// The kernels that such a warm-up would compile for `target`. Needs no GPU and no compiler.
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
