// What a caller's kernel needs on the host back end, so that plain CUDA or HIP runs there.
#pragma once

#include "platform.cuh"

#if !defined(__CUDACC__) && !defined(__HIP__)
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static thread_local  // A thread of the host runs one block at a time.
#define __syncthreads xl::syncBlock
#define threadIdx (xl::Index{static_cast<unsigned>(xl::threadInBlock())})
#define blockIdx (xl::Index{xl::blockInGrid()})
#define blockDim (xl::Index{xorlaneHooks.threadsInBlock()})
#define gridDim (xl::Index{xorlaneHooks.blocksInGrid()})

namespace xl {
struct Index {
  unsigned x;
};
}  // namespace xl
#endif

namespace xl {

template <int... kBytes>
struct Sizes;

/// Whether a kernel's parameters have these sizes.
template <class Kernel, int... kSizes>
constexpr bool kTakes = false;
template <class... Parameters, int... kSizes>
constexpr bool kTakes<void(Parameters...), kSizes...> =
    kSame<Sizes<int{sizeof(Parameters)}...>, Sizes<kSizes...>>;

}  // namespace xl
