// Moves a thread between stacks. `swapcontext` would make a system call each time, and be 13 times slower.
#pragma once

#include <cstddef>

namespace xorlane {

/// Where a stack was left.
using StackPointer = void*;

/// The first switch to the result calls `entry`, which may not return. `top` is aligned to 16 bytes.
StackPointer prepareStack(std::byte* top, void (*entry)(void* argument));

/// Notes in `from` where this stack is left, and goes on at `to`. Only a stack's entry gets `argument`.
extern "C" [[gnu::visibility("hidden")]] void xorlaneSwitchStacks(void* argument, StackPointer* from,
                                                                  StackPointer to);

}  // namespace xorlane
