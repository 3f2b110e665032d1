// Finds the package's Contexts, which xorlane/_contexts.py opens and never closes.
#pragma once

#include "bindings.h"
#include "xorlane/context.h"

namespace xorlane::python {

/// The `gpu` of an array that is on the CPU.
inline constexpr int kCpu = -1;

/// Returns the GPU's ordinal as a Python int, or None for the CPU.
nb::object ordinalOrNone(int gpu);

const Context& contextFor(int gpu);
/// As `contextFor`, for a thread that does not hold the GIL. Only the first call for a device takes the GIL.
const Context& contextWithoutGil(int gpu, bool isAmd);
/// Clears the cached pointers, after the package has replaced a Context.
void forgetContexts();

}  // namespace xorlane::python
