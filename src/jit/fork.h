// Locks that survive `fork`. A child has only the thread that forked, so a lock that another thread held at
// that moment would stay locked for ever.
#pragma once

#include <shared_mutex>

namespace xorlane {

/// `fork` waits until no thread holds this mutex, and the child finds it unlocked. `fork` takes all such
/// mutexes in no fixed order, so a thread may hold only one at a time.
class ForkSafeMutex : public std::shared_mutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

/// Makes `fork` wait while the result is held. Hold it during a call into a library that has locks of its
/// own, such as NVRTC or the dynamic loader.
std::shared_lock<std::shared_mutex> blockForks();

}  // namespace xorlane
