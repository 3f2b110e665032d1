// Turns a Program into loaded kernels. The binary comes from memory, the bundle, the disk cache or the
// compiler, in that order of preference.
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

/// The sink for messages that a user should see even without `XORLANE_LOG`.
std::function<void(std::string_view)> warningsOf(const ContextOptions& options);

class KernelCache {
 public:
  /// `device` is null for an offline Context. With a bundle, the cache starts frozen, and opens no compiler
  /// until it is unfrozen.
  KernelCache(const Device* device, OpenCompiler openCompiler, const Bundle* bundle,
              const ContextOptions& options);

  /// Threads that ask for the same source share one compile. The result stays in memory while anyone holds
  /// it.
  SharedExecutable get(Program program);

  /// The release of the compiler, or of the one that wrote the bundle if no compiler is open.
  std::string compiler() const;
  void log(std::string_view line) const { log_(line); }
  void freeze(bool frozen);
  bool isFrozen() const { return frozen_; }
  void countMemoryHit() { memoryHits_.fetch_add(1, std::memory_order_relaxed); }
  CacheStats stats() const { return {compiles_, diskHits_, memoryHits_}; }

 private:
  struct Build {
    /// The process that started this build. A forked child starts its own, because the thread that holds
    /// `building` may not exist there.
    int process;
    std::mutex building;
    std::optional<Executable> executable;
  };

  std::shared_ptr<Build> buildFor(const std::string& key);
  const Compiler* openedCompiler() const;
  [[noreturn]] void refuse(const std::string& title, const std::string& key) const;

  const Device* const device_;
  const OpenCompiler openCompiler_;
  const Bundle* const bundle_;
  const DiskCache disk_;
  const std::function<void(std::string_view)> log_;

  mutable ForkSafeMutex mutex_;
  /// The compiler is never replaced once it is set, so its pointer may be used outside the lock.
  std::unique_ptr<Compiler> compiler_;
  std::unordered_map<std::string, std::weak_ptr<Build>> builds_;
  std::atomic<bool> frozen_ = false;
  std::atomic<std::int64_t> compiles_ = 0;
  std::atomic<std::int64_t> diskHits_ = 0;
  std::atomic<std::int64_t> memoryHits_ = 0;
};

}  // namespace xorlane
