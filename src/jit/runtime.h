// What a Context is: a back end, and the choice of a kernel for each problem.
#pragma once

#include <span>
#include <unordered_set>

#include "jit/cache/kernel_cache.h"
#include "jit/cache/problem_key.h"
#include "jit/fork.h"

namespace xorlane {

using detail::Rehearsal;
using detail::Runtime;

/// A kernel to be made.
struct Order {
  Order(const Problem& wanted, Target target, const Schedule& schedule, int clusterLimit);

  ProblemKey key;
  std::shared_ptr<const Problem> problem;
  Program program;
};

/// What a warm-up's calls would need.
struct detail::Rehearsal {
  std::mutex mutex;
  std::vector<Order> orders;
};

class detail::Runtime {
 public:
  /// `device` is null for an offline Context, and `compiler` too for a preview.
  Runtime(Target target, std::unique_ptr<Device> device, std::unique_ptr<Compiler> compiler,
          const ContextOptions& options);

  const Target& target() const { return target_; }
  bool hasDevice() const { return device_ != nullptr; }
  const Device& device() const;
  KernelCache& cache() { return cache_; }

  int clusterLimit(Stream stream) const {
    return device_ ? device_->clusterLimit(stream) : target_.maxCluster;
  }

  /// A kernel that serves `problem`: its own or a bounded one, as `schedule.fit` says.
  SharedExecutable prepare(const Problem& problem, const Schedule& schedule, int clusterLimit);

  /// The exact kernel of each, or the bounded one of each sample.
  std::vector<SharedExecutable> prepareEach(std::span<const Problem> problems, const Schedule& schedule,
                                            int clusterLimit);

  enum class Keep : std::uint8_t { whileUsed, always };
  /// Compiles on all cores. Throws the first error, once the other kernels are made.
  std::vector<SharedExecutable> prepareAll(std::span<const Order> orders, Keep keep);

 private:
  struct Entry {
    SharedExecutable executable;
    std::string kind;
    /// Its definition may be gone.
    std::shared_ptr<const Problem> problem;
    Keep keep = Keep::whileUsed;
    std::atomic<std::uint64_t> lastUse = 0;
  };

  SharedExecutable find(const ProblemKey& key);
  SharedExecutable make(const Order& order, Keep keep = Keep::whileUsed);
  SharedExecutable makeOrAdapt(const Problem& problem, const Schedule& schedule, int clusterLimit,
                               const ProblemKey& exact);
  /// For a frozen Context: the best kernel that it has, in memory or on disk, that can serve. Null if none.
  SharedExecutable findStandIn(const Problem& problem, const Schedule& schedule, int clusterLimit);
  SharedExecutable findLoaded(const Problem& problem, const Schedule& schedule, int clusterLimit);
  bool admitExact(const ProblemKey& exact, const ProblemKey& bounded);
  void evict();

  const Target target_;
  const std::unique_ptr<Device> device_;
  const std::size_t maxKernels_;
  KernelCache cache_;

  ForkSafeMutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  /// What `findStandIn` has found, by the key of the problem that it stands in for. A key lacks the Fit.
  using StandIns = std::unordered_map<std::string, SharedExecutable>;
  StandIns standIns_, exactStandIns_;
  std::uint64_t clock_ = 0;  // Ticks with each new entry, so that a hit needs no exclusive lock.
  /// For each bounded kernel, the problems that it could serve but that got a kernel of their own.
  std::unordered_map<std::string, std::unordered_set<std::string>> admitted_;
};

inline Runtime& runtimeOf(const Context& context) { return *context.runtime_; }
/// Null outside a warm-up.
inline Rehearsal* rehearsalOf(const Context& context) { return context.rehearsal_.get(); }

}  // namespace xorlane
