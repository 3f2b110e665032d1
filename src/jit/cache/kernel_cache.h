// From source text to loaded kernels: in memory, in a bundle, on disk, or by compiling.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "jit/backends/backend.h"
#include "jit/cache/bundle.h"
#include "jit/cache/disk_cache.h"
#include "jit/fork.h"

namespace xorlane {

/// A Program with its kernels loaded. An offline Context has no Module.
struct Executable {
  Program program;
  std::string binary;
  std::unique_ptr<Module> module;
};
using SharedExecutable = std::shared_ptr<const Executable>;

using OpenCompiler = std::function<std::unique_ptr<Compiler>()>;

/// Where the lines go that a user should see even without `XORLANE_LOG`.
std::function<void(std::string_view)> warningsOf(const ContextOptions& options);

class KernelCache {
 public:
  /// `device` is null for an offline Context. With a bundle it starts frozen, and has no compiler until it
  /// thaws.
  KernelCache(const Device* device, OpenCompiler openCompiler, const Bundle* bundle,
              const ContextOptions& options);

  /// Threads that ask for the same source wait for one compile. Memory keeps the result while anyone holds
  /// it.
  SharedExecutable get(Program program);

  /// The release of its compiler, or else of its bundle's.
  std::string compiler() const;
  void log(std::string_view line) const { log_(line); }
  void freeze(bool frozen);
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
  const Compiler* openedCompiler() const;
  [[noreturn]] void refuse(const std::string& title, const std::string& key) const;

  const Device* const device_;
  const OpenCompiler openCompiler_;
  const Bundle* const bundle_;
  const DiskCache disk_;
  const std::function<void(std::string_view)> log_;

  mutable ForkSafeMutex mutex_;
  /// Once set, it stays.
  std::unique_ptr<Compiler> compiler_;
  std::unordered_map<std::string, std::weak_ptr<Slot>> slots_;
  std::atomic<bool> frozen_ = false;
  std::atomic<std::int64_t> compiles_ = 0;
  std::atomic<std::int64_t> diskHits_ = 0;
  std::atomic<std::int64_t> memoryHits_ = 0;
};

}  // namespace xorlane
