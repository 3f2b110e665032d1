// A forked child has only the thread that forked, so whatever another thread held then would stay held.
#pragma once

#include <shared_mutex>

namespace xorlane {

/// A fork waits until nobody holds it, and the child finds it free. A thread may hold only one at a time.
class ForkSafeMutex : public std::shared_mutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();
};

/// Held during a call into a library that has locks of its own.
std::shared_lock<std::shared_mutex> blockForks();

}  // namespace xorlane
