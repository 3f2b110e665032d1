// What a Context is: a back end, and the choice of a kernel for each problem.
#pragma once

#include <shared_mutex>
#include <span>
#include <unordered_set>

#include "jit/cache/kernel_cache.h"
#include "jit/cache/problem_key.h"

namespace xorlane {

using detail::Rehearsal;
using detail::Runtime;

/// A kernel to be made.
struct Order {
  Order(const Problem& problem, const Target& target, const Schedule& schedule);

  ProblemKey key;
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

  /// A kernel that serves `problem`: its own or a bounded one, as `schedule.fit` says.
  SharedExecutable prepare(const Problem& problem, const Schedule& schedule);

  /// The exact kernel of each, or the bounded one of each sample.
  std::vector<SharedExecutable> prepareEach(std::span<const Problem> problems, const Schedule& schedule);

  enum class Keep : std::uint8_t { whileUsed, always };
  /// Compiles on all cores. Throws the first error, once the other kernels are made.
  std::vector<SharedExecutable> prepareAll(std::span<const Order> orders, Keep keep);

 private:
  struct Entry {
    SharedExecutable executable;
    Keep keep = Keep::whileUsed;
    std::atomic<std::uint64_t> lastUse = 0;
  };

  SharedExecutable find(const ProblemKey& key);
  SharedExecutable make(const Order& order, Keep keep = Keep::whileUsed);
  bool admitExact(const ProblemKey& exact, const ProblemKey& bounded);
  void evict();

  const Target target_;
  const std::unique_ptr<Device> device_;
  const std::size_t maxKernels_;
  KernelCache cache_;

  std::shared_mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  std::uint64_t clock_ = 0;  // Ticks with each new entry, so that a hit needs no exclusive lock.
  /// For each bounded kernel, the problems that it could serve but that got a kernel of their own.
  std::unordered_map<std::string, std::unordered_set<std::string>> admitted_;
};

inline Runtime& runtimeOf(const Context& context) { return *context.runtime_; }
/// Null outside a warm-up.
inline Rehearsal* rehearsalOf(const Context& context) { return context.rehearsal_.get(); }

}  // namespace xorlane
