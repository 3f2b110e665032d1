#pragma once

#include <cstddef>
#include <functional>

#include "jit/backends/host/stack_switch.h"

namespace xorlane {

/// A coroutine with its own stack. A Fiber runs one function after another. A function that never finishes is
/// abandoned without unwinding, so it must own no resources.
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
  /// The body calls this to return to the caller of `resume`.
  void pause();
  bool isDone() const { return body_ == nullptr; }

 private:
  static void enter(void* self);

  std::byte* stack_;
  const std::function<void()>* body_ = nullptr;
  // The saved stack pointer of the side that is not running: the fiber or its caller.
  StackPointer other_ = nullptr;
  /// ThreadSanitizer's handle for that side.
  void* otherIdentity_;
  const void* callerStack_ = nullptr;
  std::size_t callerStackBytes_ = 0;
};

}  // namespace xorlane
