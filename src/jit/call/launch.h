#pragma once

#include "jit/cache/kernel_cache.h"
#include "jit/call/call.h"

namespace xorlane {

/// Checks the tensors' memory, and enqueues the kernels. They have `rows` rows, and are otherwise as
/// `problem`.
void launch(const Device& device, const Executable& executable, const Call& call, const Tensors& tensors,
            const Problem& problem, std::int64_t rows, Stream stream, Scratch scratch);

}  // namespace xorlane
