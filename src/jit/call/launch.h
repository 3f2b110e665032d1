#pragma once

#include "jit/cache/kernel_cache.h"
#include "jit/call/call.h"

namespace xorlane {

/// Checks the tensors' addresses, fills in the kernel parameter, and enqueues the kernels. `rows` replaces
/// the row count of `problem`, so that a Plan can reuse its Problem. If the kernels need scratch memory and
/// `scratch` is empty, this borrows some from the device.
void launch(const Device& device, const Executable& executable, const Call& call, const Tensors& tensors,
            const Problem& problem, std::int64_t rows, Stream stream, Scratch scratch);

}  // namespace xorlane
