// Switches a thread between stacks. `swapcontext` makes a system call each time, and is 13 times slower.
#pragma once

#include <cstddef>

namespace xorlane {

/// The saved stack pointer of a suspended stack.
using StackPointer = void*;

/// Sets up a new stack, so that the first switch to the result calls `entry`. `entry` must not return, and
/// `top` must be aligned to 16 bytes.
StackPointer prepareStack(std::byte* top, void (*entry)(void* argument));

/// Saves the current stack pointer in `from`, and resumes the stack `to`. If that stack is new, its entry
/// gets `argument`.
extern "C" [[gnu::visibility("hidden")]] void xorlaneSwitchStacks(void* argument, StackPointer* from,
                                                                  StackPointer to);

}  // namespace xorlane
