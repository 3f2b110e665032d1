#include "jit/backends/host/fiber.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>
#include <utility>

#include "jit/backends/host/sanitizers.h"

#if XORLANE_HAS_ASAN
#include <sanitizer/asan_interface.h>
#elif XORLANE_HAS_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace xorlane {
namespace {

constexpr std::size_t kStackBytes = std::size_t{256} << 10;
constexpr std::size_t kGuardBytes = std::size_t{64} << 10;

// AddressSanitizer must be told of each change of stack. It also leaves the frames of an abandoned function
// poisoned, which `forgetFrames` undoes.
#if XORLANE_HAS_ASAN
void leaveFor(const void* stack, std::size_t bytes, void** saved) {
  __sanitizer_start_switch_fiber(saved, stack, bytes);
}
void arriveFrom(const void** stack, std::size_t* bytes, void* saved) {
  __sanitizer_finish_switch_fiber(saved, stack, bytes);
}
void forgetFrames(void* stack) { __asan_unpoison_memory_region(stack, kStackBytes); }
#else
void leaveFor(const void* /*stack*/, std::size_t /*bytes*/, void** /*saved*/) {}
void arriveFrom(const void** /*stack*/, std::size_t* /*bytes*/, void* /*saved*/) {}
void forgetFrames(void* /*stack*/) {}
#endif

// ThreadSanitizer follows each stack as a thread of its own.
#if XORLANE_HAS_TSAN
void* makeIdentity() { return __tsan_create_fiber(0); }
void dropIdentity(void* identity) { __tsan_destroy_fiber(identity); }
/// This must be inlined, or ThreadSanitizer would see the call start on one stack and return on the other.
[[gnu::always_inline]] inline void swapIdentity(void*& other) {
  __tsan_switch_to_fiber(std::exchange(other, __tsan_get_current_fiber()), 0);
}
#else
void* makeIdentity() { return nullptr; }
void dropIdentity(void* /*identity*/) {}
void swapIdentity(void*& /*other*/) {}
#endif

std::byte* mapGuardedStack() {
  void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  mprotect(memory, kGuardBytes, PROT_NONE);
  return static_cast<std::byte*>(memory) + kGuardBytes;
}

}  // namespace

Fiber::Fiber() : stack_(mapGuardedStack()), otherIdentity_(makeIdentity()) {}

Fiber::~Fiber() {
  if (!isDone()) forgetFrames(stack_);
  dropIdentity(otherIdentity_);
  munmap(stack_ - kGuardBytes, kGuardBytes + kStackBytes);
}

void Fiber::reset(const std::function<void()>& body) {
  if (!isDone()) forgetFrames(stack_);
  if (other_ == nullptr || !isDone()) {
    // The stacks are spaced at multiples of 64 KiB. Without this offset, their tops would all fall in the
    // same few cache sets.
    const std::size_t stagger = reinterpret_cast<std::uintptr_t>(stack_) / kGuardBytes % 61 * 64;
    other_ = prepareStack(stack_ + kStackBytes - stagger, enter);
  }
  body_ = &body;
}

void Fiber::resume() {
  void* saved = nullptr;
  leaveFor(stack_, kStackBytes, &saved);
  swapIdentity(otherIdentity_);
  xorlaneSwitchStacks(this, &other_, other_);
  arriveFrom(nullptr, nullptr, saved);
}

void Fiber::pause() {
  void* saved = nullptr;
  leaveFor(callerStack_, callerStackBytes_, &saved);
  swapIdentity(otherIdentity_);
  xorlaneSwitchStacks(this, &other_, other_);
  arriveFrom(&callerStack_, &callerStackBytes_, saved);
}

void Fiber::enter(void* self) {
  Fiber& fiber = *static_cast<Fiber*>(self);
  arriveFrom(&fiber.callerStack_, &fiber.callerStackBytes_, nullptr);
  while (true) {
    (*fiber.body_)();
    fiber.body_ = nullptr;
    fiber.pause();
  }
}

}  // namespace xorlane
