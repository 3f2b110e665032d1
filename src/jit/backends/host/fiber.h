#pragma once

#include <cstddef>
#include <functional>

#include "jit/backends/host/stack_switch.h"

namespace xorlane {

/// A stack on which a function can pause. It runs one function after another, and one that never finishes may
/// be abandoned, so what it runs must own nothing.
class Fiber {
 public:
  Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// The next `resume` starts `body`, which must outlive it.
  void reset(const std::function<void()>& body);
  /// Runs until the body pauses or returns.
  void resume();
  /// Called by the body.
  void pause();
  bool isDone() const { return body_ == nullptr; }

 private:
  static void enter(void* self);

  std::byte* stack_;
  const std::function<void()>* body_ = nullptr;
  StackPointer other_ = nullptr;  // Whichever side is not running.
  void* otherIdentity_;
  const void* callerStack_ = nullptr;
  std::size_t callerStackBytes_ = 0;
};

}  // namespace xorlane
