// What a Context is: a back end, and the choice of a kernel for each problem.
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

/// A kernel to be made.
struct KernelRequest {
  ProblemKey key;
  std::shared_ptr<const Problem> problem;
  KernelRecord record;
  Program program;
};

/// A rehearsed call, whole, so that it can be made on other memory.
struct RecordedCall {
  std::shared_ptr<const Definition> definition;
  Call call;
  std::vector<std::pair<int, ConstTensorView>> tensors;
  Problem problem;
  Schedule schedule;
};

/// What a warm-up's calls would need.
struct detail::Rehearsal {
  std::mutex mutex;
  std::vector<KernelRequest> requests;
  std::vector<RecordedCall> calls;
  /// These are compiled at once.
  std::vector<SharedExecutable> customKernels;
};

class detail::Runtime {
 public:
  /// `device` is null for an offline Context, and `openCompiler` too for a preview.
  Runtime(const Target& target, std::unique_ptr<Device> device, OpenCompiler openCompiler,
          const ContextOptions& options);

  const Target& target() const { return target_; }
  bool hasDevice() const { return device_ != nullptr; }
  const Device& device() const;
  KernelCache& cache() { return cache_; }

  int clusterLimit(Stream stream) const {
    return device_ ? std::min(device_->clusterLimit(stream), target_.maxCluster) : target_.maxCluster;
  }

  /// With the tuned schedule, if there is one and `schedule` leaves the choice to us.
  KernelRequest order(const Problem& problem, const Schedule& schedule, int clusterLimit) const;
  const std::vector<TunedSchedule>& tunedSchedules() const { return tuned_.entries(); }

  /// A kernel that serves `problem`: its own or a bounded one, as `schedule.fit` says.
  SharedExecutable prepare(const Problem& problem, const Schedule& schedule, int clusterLimit);

  /// The exact kernel of each, or the bounded one of each sample.
  std::vector<SharedExecutable> prepareEach(std::span<const Problem> problems, const Schedule& schedule,
                                            int clusterLimit);

  enum class Keep : std::uint8_t { whileUsed, always };
  /// Compiles on all cores. Throws the first error, once the other kernels are made.
  std::vector<SharedExecutable> prepareAll(std::span<const KernelRequest> requests, Keep keep);

 private:
  struct Entry {
    SharedExecutable executable;
    std::string kind;
    /// Its definition may be gone.
    std::shared_ptr<const Problem> problem;
    KernelRecord record;
    Keep keep = Keep::whileUsed;
    std::atomic<std::uint64_t> lastUse = 0;
  };

  SharedExecutable find(const ProblemKey& key);
  SharedExecutable make(const KernelRequest& order, Keep keep = Keep::whileUsed);
  SharedExecutable makeOrAdapt(const Problem& problem, const Schedule& schedule, int clusterLimit,
                               const ProblemKey& exact);
  /// For a frozen Context: the best kernel that it has, in memory or stored, that can serve. Null if none.
  SharedExecutable findFallback(const Problem& problem, const Schedule& schedule, int clusterLimit);
  SharedExecutable findLoaded(const Problem& problem, const Schedule& schedule, int clusterLimit);
  /// Throws `error`, with what sets the call apart from the kernels that the Context has.
  [[noreturn]] void refuse(const FrozenError& error, const Problem& problem, const Schedule& schedule,
                           int clusterLimit);
  bool admit(std::string_view own, const ProblemKey& bounded);
  void evict();

  const std::unique_ptr<Device> device_;
  const std::unique_ptr<const Bundle> bundle_;
  /// The bundle's, if there is one, so that calls get the schedules that its kernels have.
  const Target target_;
  const TunedSchedules tuned_;
  const std::function<void(std::string_view)> warn_;
  const std::size_t maxKernels_;
  KernelCache cache_;

  ForkSafeMutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  /// What `findFallback` has found, by the key of the problem that it stands in for. A key lacks the Fit.
  using Fallbacks = std::unordered_map<std::string, SharedExecutable>;
  Fallbacks fallbacks_, exactFallbacks_;
  std::uint64_t clock_ = 0;  // Ticks with each new entry, so that a hit needs no exclusive lock.
  /// For each bounded kernel, the problems that it could serve but that got a kernel of their own.
  std::unordered_map<std::string, std::unordered_set<std::string>> admitted_;
};

inline Runtime& runtimeOf(const Context& context) { return *context.runtime_; }
/// Null outside a warm-up.
inline Rehearsal* rehearsalOf(const Context& context) { return context.rehearsal_.get(); }
/// Makes the calls on a copy of `context` that only notes them.
std::shared_ptr<Rehearsal> rehearse(const Context& context, const std::function<void(const Context&)>& calls);

}  // namespace xorlane
