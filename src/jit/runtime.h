// The Runtime is the state behind a Context. It owns the device and the caches, and picks a kernel for each
// call.
//
// A warm call finds its kernel by its ProblemKey. On a miss, the Runtime generates the source, and the
// KernelCache loads or compiles it. Under `Fit::adaptive`, the Runtime moves to an any-length kernel once it
// has seen several lengths. A frozen Context that lacks a kernel looks for a more general one
// (fallbacks.cpp).
#pragma once

#include <span>
#include <unordered_set>

#include "jit/cache/kernel_cache.h"
#include "jit/cache/problem_key.h"
#include "jit/call/call.h"
#include "jit/fork.h"
#include "xorlane/error.h"

namespace xorlane {

using detail::Rehearsal;
using detail::Runtime;

/// A kernel whose source has been generated, and that has yet to be compiled or loaded.
struct KernelRequest {
  ProblemKey key;
  std::shared_ptr<const Problem> problem;
  KernelRecord record;
  Program program;
};

/// A call from a rehearsal, with all that the tuner needs to repeat it on other memory.
struct RecordedCall {
  std::shared_ptr<const Definition> definition;
  Call call;
  std::vector<std::pair<int, ConstTensorView>> tensors;
  Problem problem;
  Schedule schedule;
};

/// In a rehearsal, calls are checked and recorded here, and launch nothing. Warm-ups, bundles and the tuner
/// all start with one.
struct detail::Rehearsal {
  std::mutex mutex;
  std::vector<KernelRequest> requests;
  std::vector<RecordedCall> calls;
  /// A CustomKernel compiles when it is constructed. It is listed here so that a bundle includes it.
  std::vector<SharedExecutable> customKernels;
};

class detail::Runtime {
 public:
  /// `device` is null for an offline Context. For a preview, `openCompiler` is null too.
  Runtime(const Target& target, std::unique_ptr<Device> device, OpenCompiler openCompiler,
          const ContextOptions& options);

  const Target& target() const { return target_; }
  bool hasDevice() const { return device_ != nullptr; }
  const Device& device() const;
  KernelCache& cache() { return cache_; }

  int clusterLimit(Stream stream) const {
    return device_ ? std::min(device_->clusterLimit(stream), target_.maxCluster) : target_.maxCluster;
  }

  /// Generates the source for `problem`. It uses the tuning table's schedule if there is one and `schedule`
  /// leaves the choices open.
  KernelRequest generateRequest(const Problem& problem, const Schedule& schedule, int clusterLimit) const;
  const std::vector<TunedSchedule>& tunedSchedules() const { return tuned_.entries(); }

  /// Returns a loaded kernel that serves `problem`: an exact one or an any-length one, as `schedule.fit`
  /// allows.
  SharedExecutable prepare(const Problem& problem, const Schedule& schedule, int clusterLimit);

  /// Returns a kernel for each problem, or for each representative, and compiles the missing ones on all
  /// cores.
  std::vector<SharedExecutable> prepareEach(std::span<const Problem> problems, const Schedule& schedule,
                                            int clusterLimit);

  enum class Keep : std::uint8_t { whileUsed, always };
  /// Compiles the requests on all cores. If any fail, it finishes the others and then throws the first error.
  std::vector<SharedExecutable> prepareAll(std::span<const KernelRequest> requests, Keep keep);
  /// A cache folder that was filled for "sm_90" must serve an H200 as well as an H100, although the cost
  /// model may choose other designs for it. This compiles those designs too.
  void compileForOtherMachines(std::span<const KernelRequest> requests);

 private:
  struct CachedKernel {
    SharedExecutable executable;
    /// See `ProblemKey::kind`.
    std::string kind;
    /// Do not use `problem->definition`, because the Operation may have been destroyed.
    std::shared_ptr<const Problem> problem;
    KernelRecord record;
    Keep keep = Keep::whileUsed;
    std::atomic<std::uint64_t> lastUse = 0;
  };

  Program generateFor(const Target& target, const Problem& problem, const Schedule& schedule) const;
  SharedExecutable find(const ProblemKey& key);
  SharedExecutable load(const KernelRequest& request, Keep keep = Keep::whileUsed);
  SharedExecutable loadOrAdapt(const Problem& problem, const Schedule& schedule, int clusterLimit,
                               const ProblemKey& exact);
  /// For a frozen Context: the best kernel that can serve the call, in memory, in the bundle or on disk. Null
  /// if there is none.
  SharedExecutable findFallback(const Problem& problem, const Schedule& schedule, int clusterLimit);
  /// The fastest kernel in memory that can serve the call, or null.
  SharedExecutable findLoaded(const Problem& problem, const Schedule& schedule, int clusterLimit);
  /// Throws `error`, and adds how the call differs from the nearest kernel that the Context has.
  [[noreturn]] void refuse(const FrozenError& error, const Problem& problem, const Schedule& schedule,
                           int clusterLimit);
  /// Whether the call that `own` identifies gets an exact kernel, and not the any-length kernel with that
  /// key. The first few distinct calls do.
  bool admitsExactKernel(std::string_view own, const ProblemKey& anyLength);
  void evict();

  const std::unique_ptr<Device> device_;
  const std::unique_ptr<const Bundle> bundle_;
  /// With a bundle, this is the bundle's Target, so that calls generate the sources that the bundle holds.
  const Target target_;
  const TunedSchedules tuned_;
  const std::function<void(std::string_view)> warn_;
  const std::size_t maxKernels_;
  KernelCache cache_;

  ForkSafeMutex mutex_;
  std::unordered_map<std::string, CachedKernel> kernels_;
  /// What `findFallback` has found, by the key of the call. A key lacks the Fit, so calls with `Fit::exact`,
  /// which may take only exact kernels, have a map of their own.
  using Fallbacks = std::unordered_map<std::string, SharedExecutable>;
  Fallbacks fallbacks_, exactFallbacks_;
  // The clock for LRU eviction. Only a new kernel advances it, so that a hit needs no exclusive lock.
  std::uint64_t clock_ = 0;
  /// For each any-length kernel, the calls that it could serve but that got an exact kernel.
  std::unordered_map<std::string, std::unordered_set<std::string>> admitted_;
};

inline Runtime& runtimeOf(const Context& context) { return *context.runtime_; }
/// The Rehearsal that records the Context's calls, or null if its calls run.
inline Rehearsal* rehearsalOf(const Context& context) { return context.rehearsal_.get(); }
/// Runs `calls` on a copy of `context` that records them and launches nothing.
std::shared_ptr<Rehearsal> rehearse(const Context& context, const std::function<void(const Context&)>& calls);

}  // namespace xorlane
