// From source text to loaded kernels: in memory, on disk, or by compiling.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "jit/backends/backend.h"
#include "jit/cache/disk_cache.h"
#include "jit/fork.h"

namespace xorlane {

/// A Program with its kernels loaded. An offline Context has no Module.
struct Executable {
  Program program;
  std::unique_ptr<Module> module;
};
using SharedExecutable = std::shared_ptr<const Executable>;

class KernelCache {
 public:
  /// `device` is null for an offline Context.
  KernelCache(const Device* device, std::unique_ptr<Compiler> compiler, const ContextOptions& options);

  /// Threads that ask for the same source wait for one compile. Memory keeps the result while anyone holds
  /// it.
  SharedExecutable get(Program program);

  std::string compilerIdentity() const { return compiler_ ? compiler_->identity(false) : ""; }
  void log(std::string_view line) const { log_(line); }
  void freeze(bool frozen) { frozen_ = frozen; }
  bool isFrozen() const { return frozen_; }
  void countMemoryHit() { memoryHits_.fetch_add(1, std::memory_order_relaxed); }
  CacheStats stats() const { return {compiles_, diskHits_, memoryHits_}; }

 private:
  struct Slot {
    /// A child makes its own, since the thread that was building this one may not be there.
    int process;
    std::mutex building;
    std::optional<Executable> executable;
  };

  std::shared_ptr<Slot> slotFor(const std::string& key);

  const Device* const device_;
  const std::unique_ptr<Compiler> compiler_;
  const DiskCache disk_;
  const std::function<void(std::string_view)> log_;

  ForkSafeMutex slotsMutex_;
  std::unordered_map<std::string, std::weak_ptr<Slot>> slots_;
  std::atomic<bool> frozen_ = false;
  std::atomic<std::int64_t> compiles_ = 0;
  std::atomic<std::int64_t> diskHits_ = 0;
  std::atomic<std::int64_t> memoryHits_ = 0;
};

}  // namespace xorlane
