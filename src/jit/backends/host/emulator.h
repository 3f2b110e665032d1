// The emulator runs a kernel's grid on the CPU, one cluster at a time, with a fiber for each GPU thread. A
// fiber runs until it reaches a shuffle or a barrier, and pauses there until the other threads have arrived.
// If no fiber can go on and some have not finished, the kernel would hang on a GPU too.
#pragma once

#include <functional>

#include "codegen/device/platform/host_hooks.cuh"
#include "codegen/program.h"

namespace xorlane {

/// The functions through which a kernel's intrinsics call back into the emulator.
xl::HostHooks emulatorHooks();

/// Runs `body` once for each thread of `blocks` blocks, a cluster at a time. Throws DriverError if the kernel
/// does what would hang or fault on a GPU.
void emulate(const Kernel& kernel, int warpSize, unsigned blocks, const std::function<void()>& body);

}  // namespace xorlane
