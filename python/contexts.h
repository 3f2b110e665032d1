// The package's Contexts, which xorlane/_contexts.py opens and keeps for good.
#pragma once

#include "bindings.h"
#include "xorlane/context.h"

namespace xorlane::python {

/// As an array's `gpu`.
inline constexpr int kCpu = -1;

/// The ordinal, or None for the CPU.
nb::object placeOf(int gpu);

const Context& contextFor(int gpu);
/// The same, for a thread that does not hold the GIL. It takes that only the first time.
const Context& contextWithoutGil(int gpu, bool isAmd);
/// After the package has replaced one.
void forgetContexts();

}  // namespace xorlane::python
