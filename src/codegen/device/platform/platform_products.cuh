// The part of the hardware that only the kernels of products use: copies in the background, and tensor cores.
// NVIDIA's GPUs and the host back end have all of it, and AMD's only what is marked "everywhere".
//
//   unspecified()                An f32 of any value, which takes no instruction to make. Everywhere.
//   sameInWarp(x)                Returns x, which all lanes must agree on, so that one register can hold it
//                                for the whole warp.
// Shared memory
//   sharedAddressOf(pointer)     The pointer's offset in the block's shared memory. Everywhere.
//   commitCopies(), awaitCopiesBut<n>()
//                                Ends a group of `startCopy`s, and waits for all but this thread's last n
//                                groups. Everywhere.
//   isLastWarpToCount(counter, last)
//                                The warp adds 1 to the counter, or takes it from `last` to 0. In that case,
//                                one of its lanes gets true.
//   fenceSharedWrites()          Lets TMA and wgmma see what this thread has written to shared memory.
// TMA, from sm_90 on
//   XL_GRID_CONSTANT             Marks a kernel's parameter that holds a TensorMap. Everywhere.
//   initMbarrier(barrier)        Prepares an mbarrier, each of whose phases one thread starts with:
//   expectBytes(barrier, bytes)  The phase ends when copies have delivered this many bytes.
//   startBoxCopy(map, element, row, batch, shared, barrier)
//                                Copies the box that starts at those coordinates: see tensor_map.cuh.
//   awaitMbarrier(barrier, parity)
//                                The whole warp waits for the end of the latest phase with that parity.
// mma.sync, from sm_80 on. `type` is f16, bf16, or f32 for TF32.
//   loadMatrices(words, row)     ldmatrix.x4: lane 8i + j gives the address of row j of matrix i, and lane l
//                                gets word l % 4 of row l / 4 of each matrix.
//   mma(type, sums, a, b)        Adds the products of 16 x 8 rows of 32 bytes to four sums in each lane.
// wgmma, only on sm_90. Four warps make these calls together.
//   beginWgmmas(sums), wgmma(type, sums, a, b, adds), commitWgmmas(), awaitWgmmasBut<n>(sums)
//                                Multiplies 64 x 128 rows of 32 bytes in the background. `a` and `b` are
//                                matrix descriptors. The products replace the sums, unless `adds`.
#pragma once

#include "numbers.cuh"
#include "tensor_map.cuh"

#if defined(__HIP__)
#define XL_GRID_CONSTANT const
namespace xl {
XL_FN f32 unspecified() { return 0; }
XL_FN u32 sharedAddressOf(const void* pointer) { return static_cast<u32>(bitCast<u64>(pointer)); }
XL_FN void commitCopies() {}
template <int kGroups>
XL_FN void awaitCopiesBut() {}
// Templates that are never instantiated here name these.
__device__ int sameInWarp(int x);
__device__ bool isLastWarpToCount(u32& counter, u32 last);
__device__ void fenceSharedWrites();
__device__ void initMbarrier(u64& barrier);
__device__ void expectBytes(u64& barrier, u32 bytes);
__device__ void awaitMbarrier(u64& barrier, u32 parity);
__device__ void loadMatrices(u32 (&words)[4], const void* row);
__device__ void commitWgmmas();
template <int kGroups>
__device__ void awaitWgmmasBut(f32 (&sums)[64]);
}  // namespace xl
#elif defined(__CUDACC__)
#include "platform_products_cuda.cuh"
#else
#include "platform_products_host.cuh"
#endif
