// The interface of platform.cuh on NVIDIA GPUs.
#pragma once

#define XL_KERNEL(threads, residentBlocks) extern "C" __global__ __launch_bounds__(threads, residentBlocks)
#define XL_CLUSTER(blocks) __attribute__((cluster_dims(blocks, 1, 1)))
/// Once constants are folded, a definite mistake leaves its comment in the PTX, and makes the comment of
/// `bodyEnds` unreachable. The JIT looks for that combination.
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
XL_FN u32 blocksInGrid() { return gridDim.x; }
XL_FN void* sharedMemory() {
  extern __shared__ __attribute__((aligned(16))) u8 bytes[];
  return bytes;
}

XL_FN u32 shuffleWord(u32 word, int laneMask) { return __shfl_xor_sync(~0u, word, laneMask); }
template <int kLanes>
XL_FN u32 ballot(bool holds) {
  return __ballot_sync(~0u, holds);
}
template <int kLanes>
XL_FN bool anyLane(bool holds) {
  return __any_sync(~0u, holds) != 0;
}
XL_FN void syncWarp() { __syncwarp(); }
XL_FN void syncBlock() { __syncthreads(); }
XL_FN u32 addTo(u32& counter, u32 amount) { return atomicAdd(&counter, amount); }
XL_FN u32 addInGrid(u32& counter, u32 amount) { return atomicAdd(&counter, amount); }
XL_FN u32 swapInto(u32& word, u32 value) { return atomicExch(&word, value); }
XL_FN void orInGrid(u32& word, u32 bits) { atomicOr(&word, bits); }
XL_FN u32 loadInGrid(const u32& word) {
  u32 value;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(&word) : "memory");
  return value;
}
XL_FN void storeInGrid(u32& word, u32 value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" : : "l"(&word), "r"(value) : "memory");
}
XL_FN u64 loadInGrid(const u64& word) {
  u64 value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(&word) : "memory");
  return value;
}
XL_FN void storeInGrid(u64& word, u64 value) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" : : "l"(&word), "l"(value) : "memory");
}
XL_FN void backOff() { asm volatile("nanosleep.u32 100;"); }
/// The unused counter is incremented too. Lanes with the same address cost as much as one, which is less than
/// a branch costs.
XL_FN void countIn(u32* counters, u32 index, u32 /*unused*/) { atomicAdd(counters + index, 1); }

#if __CUDA_ARCH__ >= 800
[[maybe_unused]] constexpr int kWarpMaxSteps = 5;
XL_FN u32 maxOfWarp(u32 x) { return __reduce_max_sync(~0u, x); }
#else
[[maybe_unused]] constexpr int kWarpMaxSteps = -1;
__device__ u32 maxOfWarp(u32 x);
#endif

XL_FN void awaitEarlierKernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
/// The next kernel's blocks crowd onto whichever multiprocessors have room, which on an H100 can cost that
/// kernel 28%. So this pays only in a kernel that leaves nearly all of them free.
XL_FN void releaseNextKernel() { asm volatile("griddepcontrol.launch_dependents;"); }

XL_FN void joinCluster() { asm volatile("barrier.cluster.arrive.relaxed;"); }
XL_FN void awaitCluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
XL_FN void syncCluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
XL_FN void* inBlock(void* shared, int block) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(block));
  return shared;
}

#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ == 0
/// CUDA 12.0 has no `st.async`, so its cluster exchange uses plain stores and a barrier across the cluster,
/// as the host back end does.
XL_FN void initMbarriers() {}
template <int kWords>
XL_FN void storeToPeer(const u32* words, void* shared, int block, int /*barrier*/) {
  Packet<u32, kWords> packet;
  XL_COPY(&packet, words, sizeof(packet));
  *static_cast<Packet<u32, kWords>*>(inBlock(shared, block)) = packet;
}
XL_FN void awaitPeers(int /*barrier*/, u32 /*bytes*/) { syncCluster(); }
#else
/// An mbarrier's phase ends when all of its block's warps have arrived, and all the expected bytes have too.
XL_FN u32 mbarrier(int barrier) {
  __shared__ u64 barriers[kMbarriers];
  return static_cast<u32>(__cvta_generic_to_shared(barriers + barrier));
}
XL_FN void initMbarriers() {
  if (threadIdx.x != 0) return;
  for (int barrier = 0; barrier < kMbarriers; ++barrier)
    asm volatile("mbarrier.init.shared.b64 [%0], %1;"
                 :
                 : "r"(mbarrier(barrier)), "r"(blockDim.x / 32)
                 : "memory");
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}
template <int kWords>
XL_FN void storeToPeer(const u32* w, void* shared, int block, int barrier) {
  auto to = static_cast<u32>(__cvta_generic_to_shared(shared));
  u32 theirs = mbarrier(barrier);
  asm("mapa.shared::cluster.u32 %0, %0, %2; mapa.shared::cluster.u32 %1, %1, %2;"
      : "+r"(to), "+r"(theirs)
      : "r"(block));
  if constexpr (kWords == 4) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];"
                 :
                 : "r"(to), "r"(theirs), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3])
                 : "memory");
  } else if constexpr (kWords == 2) {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%2, %3}, [%1];"
                 :
                 : "r"(to), "r"(theirs), "r"(w[0]), "r"(w[1])
                 : "memory");
  } else {
    asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];"
                 :
                 : "r"(to), "r"(theirs), "r"(w[0])
                 : "memory");
  }
}
/// One lane arrives for its warp, but all the lanes wait, and they leave the loop by a vote. If one lane
/// waited alone, ptxas could not prove that the warp is converged afterwards. It would then compile the rest
/// of the kernel twice, and move work across `endOverlap`, which makes a long row spill.
XL_FN void awaitPeers(int barrier, u32 bytes) {
  __syncwarp();
  asm volatile(R"({
    .reg .pred p; .reg .b32 sum, low, high; .reg .b64 phase;
    redux.sync.add.u32 sum, %1, -1;
    setp.eq.u32 p, %2, 0;
    mov.b64 phase, 0;
    @p mbarrier.arrive.expect_tx.shared.b64 phase, [%0], sum;
    mov.b64 {low, high}, phase;
    shfl.sync.idx.b32 low, low, 0, 31, -1;
    shfl.sync.idx.b32 high, high, 0, 31, -1;
    mov.b64 phase, {low, high};
    again: mbarrier.try_wait.acquire.cluster.shared.b64 p, [%0], phase;
    vote.sync.all.pred p, p, -1;
    @!p bra.uni again; })"
               :
               : "r"(mbarrier(barrier)), "r"(bytes), "r"(threadIdx.x % 32)
               : "memory");
}
#endif

// The accesses are in asm because, written in C++, a conditional wide access may become a branch or four
// narrow accesses.
#define XL_LOAD_IF(hint)                                                                               \
  if constexpr (kWords == 4) {                                                                         \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global" hint                             \
                 ".v4.b32 {%0, %1, %2, %3}, [%4]; }"                                                   \
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])                                      \
                 : "l"(from), "r"(int{wanted}));                                                       \
  } else if constexpr (kWords == 2) {                                                                  \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; @p ld.global" hint ".v2.b32 {%0, %1}, [%2]; }" \
                 : "+r"(w[0]), "+r"(w[1])                                                              \
                 : "l"(from), "r"(int{wanted}));                                                       \
  } else if constexpr (sizeof(Word) == 4) {                                                            \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global" hint ".b32 %0, [%1]; }"          \
                 : "+r"(w[0])                                                                          \
                 : "l"(from), "r"(int{wanted}));                                                       \
  } else if constexpr (sizeof(Word) == 2) {                                                            \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global" hint ".b16 %0, [%1]; }"          \
                 : "+h"(w[0])                                                                          \
                 : "l"(from), "r"(int{wanted}));                                                       \
  } else if (wanted) {                                                                                 \
    w[0] = *static_cast<const Word*>(from);                                                            \
  }
template <Reuse kReuse, class Word, int kWords>
XL_FN void loadIf(bool wanted, const void* from, Packet<Word, kWords>& to) {
  Word* w = to.words;
  if constexpr (kReuse == Reuse::never && kWords == 4) {
    XL_LOAD_IF(".cs")
#if __CUDA_ARCH__ >= 800
  } else if constexpr (kReuse == Reuse::nearby) {
    XL_LOAD_IF(".L2::256B")
#endif
  } else {
    XL_LOAD_IF("")
  }
}
#undef XL_LOAD_IF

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

/// This is in asm because the C++ version takes several moves of the address for each item.
template <class T>
class Appender {
 public:
  XL_FN explicit Appender(T* shared) : next_(static_cast<u32>(__cvta_generic_to_shared(shared))) {}

  XL_FN void appendIf(u32 wanted, T item) {
    if constexpr (sizeof(T) == 4) {
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.shared.b32 [%0], %1; @p add.u32 %0, %0, 4; }"
                   : "+r"(next_)
                   : "r"(item), "r"(wanted)
                   : "memory");
    } else {
      XL_UNROLL
      for (int shift = 0; shift < 8 * sizeof(T); shift += 64) {
        asm volatile(
            "{ .reg .pred p; setp.ne.b32 p, %2, 0; @p st.shared.b64 [%0], %1; @p add.u32 %0, %0, 8; }"
            : "+r"(next_)
            : "l"(static_cast<u64>(item >> shift)), "r"(wanted)
            : "memory");
      }
    }
  }

 private:
  u32 next_;
};

/// The compiler then keeps `word` in a register, and not the values derived from it. ptxas would see through
/// an empty asm, but it does not know that blockIdx.y is always 0. The dependence on `after` stops ptxas from
/// making the new word early and holding both.
XL_FN void makeOpaque(u32& word, f32 after) {
#if __CUDA_ARCH__ >= 1000
  // This is the same expression as below. These targets get a newer NVVM, which keeps the derived values
  // unless the expression is in asm.
  asm("lop3.b32 %0, %0, %1, %2, 0x78;" : "+r"(word) : "r"(bitCast<u32>(after)), "r"(blockIdx.y));
#else
  word ^= bitCast<u32>(after) & blockIdx.y;
#endif
}

XL_FN void endOverlap() { __syncwarp(); }

/// To save registers, ptxas would put each load just before its use. It moves nothing past a profiler event,
/// which has no other effect.
XL_FN void endLoads() { asm volatile("pmevent 0;"); }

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

// CUDA 12.0 has these instructions only from sm_90 on, so there sm_89 rounds in software, as in float8.cuh.
#if __CUDA_ARCH__ >= (__CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ == 0 ? 900 : 890)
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
XL_FN f32 widen(f8e4m3fn x) {
  u32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16{x.bits}));
  return widen(f16{static_cast<u16>(halves)});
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
#else
/// These two overloads keep the words packed. If they widened the halves in the usual way, the compiler would
/// keep each widened value for the element's next use, which doubles the registers that a row takes.
XL_FN u32 maxOfPairs(f16 /*type*/, u32 a, u32 b) {
  u32 isGreater, isNan;
  asm("set.gt.u32.f16x2 %0, %1, %2;" : "=r"(isGreater) : "r"(a), "r"(b));
  asm("set.nan.u32.f16x2 %0, %1, %1;" : "=r"(isNan) : "r"(a));
  return (a & (isGreater | isNan)) | (b & ~(isGreater | isNan));
}
XL_FN u32 maxOfPairs(bf16 /*type*/, u32 a, u32 b) {
  const u32 zero = blockIdx.y;  // See `makeOpaque`.
  const auto greater = [](u32 x, u32 y) {
    return bitCast<f32>(x) > bitCast<f32>(y) || bitCast<f32>(x) != bitCast<f32>(x) ? x : y;
  };
  const u32 low = greater(a * (0x10000 + zero), b * (0x10000 + zero));
  const u32 high = greater(a & (0xffff0000 + zero), b & (0xffff0000 + zero));
  return __byte_perm(low, high, 0x7632);
}
#endif

#define XL_PAIRS_AT_LEAST(T)                                                          \
  template <bool kOrNan>                                                              \
  XL_FN u32 pairsAtLeast(T /*type*/, u32 a, u32 b) {                                  \
    if constexpr (kOrNan) asm("set.geu.u32." #T "x2 %0, %0, %1;" : "+r"(a) : "r"(b)); \
    if constexpr (!kOrNan) asm("set.ge.u32." #T "x2 %0, %0, %1;" : "+r"(a) : "r"(b)); \
    return a;                                                                         \
  }
XL_PAIRS_AT_LEAST(f16)
#if __CUDA_ARCH__ >= 900
XL_PAIRS_AT_LEAST(bf16)
#endif
#undef XL_PAIRS_AT_LEAST

#if __CUDA_ARCH__ >= 860
XL_FN f32 limitSize(f32 x, f32 limit) {
  asm("min.NaN.xorsign.abs.f32 %0, %0, %1;" : "+f"(x) : "f"(limit));
  return x;
}
#endif

/// This becomes a modifier of the instruction before it.
XL_FN f32 saturate(f32 x) { return __saturatef(x); }

/// Gives +0 for -0 and one positive NaN for any NaN, as this hardware's addition does.
XL_FN f32 canonical(f32 x) {
  asm("add.rn.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}

XL_FN f32 powerOf2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
/// Within 1 ulp. A subnormal result may be flushed to zero.
XL_FN f32 reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
/// Within 2 ulp.
XL_FN f32 reciprocalRoot(f32 x) { return ::rsqrtf(x); }
/// Within 2^-22 from 0.5 to 2, and within 2 ulp elsewhere.
XL_FN f32 roughLog2(f32 x) { return __log2f(x); }
XL_FN f64 powerOf2(f64 x) { return ::exp2(x); }
/// Computes a + b - one with two multiply-adds, whose pipe is idle while a sorting network fills the pipe for
/// integer comparisons. ptxas does not know that gridDim.y is always 1, or it would turn them into one
/// addition on the busy pipe.
XL_FN u32 otherOf(u32 a, u32 b, u32 one) {
  u32 other;
  asm("{ .reg .b32 sum; mad.lo.u32 sum, %1, %4, %2; mad.lo.u32 %0, %3, %5, sum; }"
      : "=r"(other)
      : "r"(a), "r"(b), "r"(one), "r"(gridDim.y), "r"(-gridDim.y));
  return other;
}
/// This takes a third of the instructions that the portable version compiles to. As in `otherOf`, a
/// multiply-add inverts each ballot on an idle pipe. `match.any` would take a step for each distinct byte.
XL_FN u32 lanesWithByte(u32 among, u32 byte) {
  // Given the whole byte, ptxas moves its bits to all 7 predicates at once, and can then fail to allocate
  // them.
  u32 high;
  asm("shr.u32 %0, %1, 4;" : "=r"(high) : "r"(byte));
  u32 alike[8];
  XL_UNROLL
  for (int bit = 0; bit < 8; ++bit) {
    asm volatile(R"({
      .reg .pred p; .reg .b32 lanes;
      setp.ne.u32 p, %1, 0;
      vote.sync.ballot.b32 lanes, p, -1;
      @!p mad.lo.u32 lanes, lanes, %2, %2;
      mov.b32 %0, lanes; })"
                 : "=r"(alike[bit])
                 : "r"((bit < 4 ? byte : high) & 1U << bit % 4), "r"(-gridDim.y));
    if (bit % 2 == 1)
      asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(among) : "r"(alike[bit - 1]), "r"(alike[bit]));
  }
  return among;
}
/// In C++, a chain of these products becomes arithmetic of 64 bits, which takes three instructions for each.
XL_FN u64 wideProduct(u32 a, u32 b) {
  u64 product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
}
XL_FN int countOnes(u32 x) { return __popc(x); }
XL_FN int leadingZeros(u64 x) { return __clzll(static_cast<i64>(x)); }

}  // namespace xl
