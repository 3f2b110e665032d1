// The intrinsics on NVIDIA GPUs.
#pragma once

#define XL_KERNEL(threads, residentBlocks) extern "C" __global__ __launch_bounds__(threads, residentBlocks)
#define XL_CLUSTER(blocks) __attribute__((cluster_dims(blocks, 1, 1)))
/// Defines a check. Once constants are folded, a sure mistake leaves its mark in the PTX and makes the mark
/// of `bodyEnds` unreachable, which the JIT looks for.
#define XL_MISTAKE(name)                       \
  XL_FN void name(bool isMade) {               \
    if (!isMade) return;                       \
    asm volatile("trap;  // mistake: " #name); \
    __builtin_unreachable();                   \
  }

namespace xl {

[[maybe_unused]] constexpr int kLeastLanes = 32, kMostLanes = 32;

using ::abs;
using ::fma;
using ::max;
using ::min;

XL_FN void bodyEnds() { asm volatile("// the body ends"); }

XL_FN int threadInBlock() { return threadIdx.x; }
XL_FN int threadsInBlock() { return blockDim.x; }
XL_FN void expect(bool /*holds*/, const char* /*otherwise*/) {}
XL_FN u32 blockInGrid() { return blockIdx.x; }
XL_FN void* sharedMemory() {
  extern __shared__ __attribute__((aligned(16))) u8 bytes[];
  return bytes;
}

XL_FN u32 shuffleWord(u32 word, int laneMask) { return __shfl_xor_sync(~0u, word, laneMask); }
XL_FN void syncWarp() { __syncwarp(); }
XL_FN void syncBlock() { __syncthreads(); }
/// Adds to a counter in shared memory, and returns what it held.
XL_FN u32 addTo(u32& counter, u32 amount) { return atomicAdd(&counter, amount); }
/// Likewise in global memory.
XL_FN u32 addInGrid(u32& counter, u32 amount) { return atomicAdd(&counter, amount); }
/// Adds 1 to a counter unless it is the spare one. Here that is counted too: lanes with one address cost as
/// one, which is less than a branch.
XL_FN void countIn(u32* counters, u32 index, u32 /*spare*/) { atomicAdd(counters + index, 1); }

#if __CUDA_ARCH__ >= 800
/// `maxOfWarp` is one instruction, which covers this many steps.
[[maybe_unused]] constexpr int kWarpMaxSteps = 5;
XL_FN u32 maxOfWarp(u32 x) { return __reduce_max_sync(~0u, x); }
#else
[[maybe_unused]] constexpr int kWarpMaxSteps = -1;
__device__ u32 maxOfWarp(u32 x);
#endif

/// Comes first in a kernel that may have started early.
XL_FN void awaitEarlierKernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
/// Lets the next kernel start before this one's blocks end. Its blocks then crowd onto whichever
/// multiprocessors have room, so this pays only in a kernel that leaves nearly all of them free.
XL_FN void releaseNextKernel() { asm volatile("griddepcontrol.launch_dependents;"); }

/// Tells the cluster that this block runs, and so that its shared memory exists. Pairs with `awaitCluster`.
XL_FN void joinCluster() { asm volatile("barrier.cluster.arrive.relaxed;"); }
XL_FN void awaitCluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
XL_FN void syncCluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
/// The same place in the shared memory of another block of the cluster.
XL_FN void* inBlock(void* shared, int block) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(block));
  return shared;
}

template <Reuse kReuse, class Word, int kWords>
XL_FN void loadIf(bool wanted, const void* from, Packet<Word, kWords>& to) {
  Word* w = to.words;
  // Written in C++, a conditional wide access may become a branch, or four narrow accesses.
  if constexpr (kWords == 4 && kReuse == Reuse::never) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.cs.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
                 : "l"(from), "r"(int{wanted}));
  } else if constexpr (kWords == 4) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
                 : "l"(from), "r"(int{wanted}));
  } else if constexpr (kWords == 2) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p ld.global.v2.b32 {%0, %1}, [%2]; }"
                 : "+r"(w[0]), "+r"(w[1])
                 : "l"(from), "r"(int{wanted}));
  } else if constexpr (sizeof(Word) == 4) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
                 : "+r"(w[0])
                 : "l"(from), "r"(int{wanted}));
  } else if constexpr (sizeof(Word) == 2) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.b16 %0, [%1]; }"
                 : "+h"(w[0])
                 : "l"(from), "r"(int{wanted}));
  } else if (wanted) {
    w[0] = *static_cast<const Word*>(from);
  }
}

/// Starts to copy 4, 8 or 16 bytes to shared memory, or zeros unless they are `wanted`. `awaitCopies` waits
/// for those of its own thread.
#if __CUDA_ARCH__ >= 800
template <class Word, int kWords>
XL_FN void startCopy(bool wanted, const void* from, Packet<Word, kWords>& shared) {
  constexpr int kBytes = sizeof(shared);
  const auto to = static_cast<u32>(__cvta_generic_to_shared(&shared));
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(to), "l"(from), "r"(wanted ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;"
                 :
                 : "r"(to), "l"(from), "r"(wanted ? kBytes : 0), "n"(kBytes)
                 : "memory");
  }
}
XL_FN void awaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
XL_COPY_AT_ONCE
#endif

/// Starts to bring what lies at an address into the L2 cache.
XL_FN void prefetchIf(bool wanted, const void* from) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p prefetch.global.L2 [%0]; }"
               :
               : "l"(from), "r"(int{wanted}));
}

template <class Word, int kWords>
XL_FN void storeIf(bool wanted, void* to, const Packet<Word, kWords>& from) {
  const Word* w = from.words;
  if constexpr (kWords == 4) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%4], {%0, %1, %2, %3}; }"
                 :
                 : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "l"(to), "r"(int{wanted}));
  } else if constexpr (kWords == 2) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p st.global.v2.b32 [%2], {%0, %1}; }"
                 :
                 : "r"(w[0]), "r"(w[1]), "l"(to), "r"(int{wanted}));
  } else if (wanted) {
    *static_cast<Word*>(to) = w[0];
  }
}

/// Makes the compiler forget what it derived from `word`, so that it keeps the word and not the derivations.
/// The assembler would see through an empty asm, but does not know that our grids have one dim. Depending on
/// `after` stops it from making the copy early and holding both.
XL_FN void launder(u32& word, f32 after) { word ^= bitCast<u32>(after) & blockIdx.y; }

/// Stops the assembler from starting on what follows before it is done with what precedes. For whole warps.
XL_FN void endOverlap() { __syncwarp(); }

XL_FN f32 widen(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

XL_FN u32 roundPair(f16 /*type*/, f32 low, f32 high) {
  u32 pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
  asm("{ .reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

XL_FN u32 roundPair(bf16 /*type*/, f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return roundToBf16Bits(low) | u32{roundToBf16Bits(high)} << 16;
#endif
}

#if __CUDA_ARCH__ >= 890
XL_FN u32 roundPair(f8e4m3fn /*type*/, f32 low, f32 high) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}
XL_FN u32 roundPair(f8e5m2 /*type*/, f32 low, f32 high) {
  u16 pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}
#endif

#if __CUDA_ARCH__ >= 800
XL_FN f32 maxOrNan(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
XL_FN f32 minOrNan(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
XL_FN u32 maxOfPairs(f16 /*type*/, u32 a, u32 b) {
  asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
XL_FN u32 maxOfPairs(bf16 /*type*/, u32 a, u32 b) {
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
#endif

#if __CUDA_ARCH__ >= 860
XL_FN f32 limitSize(f32 x, f32 limit) {
  asm("min.NaN.xorsign.abs.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  return x;
}
#endif

/// It folds into the instruction before it.
XL_FN f32 saturate(f32 x) { return __saturatef(x); }

/// Gives +0 for -0 and one positive NaN for any NaN, as this hardware's addition does.
XL_FN f32 canonical(f32 x) {
  asm("add.rn.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}

/// Within 2 ulp. A subnormal result may be flushed to zero.
XL_FN f32 powerOf2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
/// Within 1 ulp, likewise.
XL_FN f32 reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
/// Within 2 ulp.
XL_FN f32 reciprocalRoot(f32 x) { return ::rsqrtf(x); }
XL_FN f64 powerOf2(f64 x) { return ::exp2(x); }
XL_FN int countOnes(u32 x) { return __popc(x); }
XL_FN int leadingZeros(u64 x) { return __clzll(static_cast<i64>(x)); }

}  // namespace xl
