#include "jit/fork.h"

#include <pthread.h>

#include <memory>
#include <mutex>
#include <set>

namespace xorlane {
namespace {

struct Registry {
  std::mutex changing;
  std::set<std::shared_mutex*> mutexes;
};

/// The registry is never destroyed, because calls may come while the process exits.
Registry& registry() {
  static Registry& only = *[] {
    const auto before = [] {
      registry().changing.lock();
      for (std::shared_mutex* mutex : registry().mutexes) mutex->lock();
    };
    const auto inParent = [] {
      for (std::shared_mutex* mutex : registry().mutexes) mutex->unlock();
      registry().changing.unlock();
    };
    // The child cannot unlock the mutexes, because the C library sees its thread as another than the one that
    // locked them. It constructs them afresh.
    const auto inChild = [] {
      for (std::shared_mutex* mutex : registry().mutexes) std::construct_at(mutex);
      registry().changing.unlock();
    };
    pthread_atfork(before, inParent, inChild);
    return new Registry;
  }();
  return only;
}

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(registry().changing);
  registry().mutexes.insert(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::scoped_lock lock(registry().changing);
  registry().mutexes.erase(this);
}

std::shared_lock<std::shared_mutex> blockForks() {
  static auto& gate = *new ForkSafeMutex;
  return std::shared_lock<std::shared_mutex>(gate);
}

}  // namespace xorlane
