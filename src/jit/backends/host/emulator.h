// Runs a kernel's grid on the CPU, each GPU thread as a fiber.
#pragma once

#include <functional>

#include "codegen/device/platform/host_hooks.cuh"
#include "codegen/program.h"

namespace xorlane {

/// What a kernel calls while `emulate` runs it.
xl::HostHooks emulatorHooks();

/// Runs `body` once for each thread of `blocks` blocks, a cluster at a time. Throws DriverError if the kernel
/// does what would hang or fault on a GPU.
void emulate(const Kernel& kernel, int warpSize, unsigned blocks, const std::function<void()>& body);

}  // namespace xorlane
