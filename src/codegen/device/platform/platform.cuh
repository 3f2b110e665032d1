// The interface between the kernels and the hardware. platform_cuda.cuh, platform_hip.cuh and
// platform_host.cuh each implement it, and no device code outside this folder names a vendor.
//
// Macros
//   XL_FN                        Declares a device function that is always inlined.
//   XL_KERNEL(threads, blocks)   Declares a kernel, with its launch bounds.
//   XL_CLUSTER(blocks)           Adds a cluster to that declaration.
//   XL_ENTRY(kernel)             Follows a kernel. It defines the entry point that the host back end calls.
//   XL_MISTAKE(name)             Defines `name(bool isMade)`, with which the row language reports a mistake
//                                in a body. A GPU's compile fails if the condition folds to true. The engine
//                                calls `bodyEnds()` at the end of a body, for that check.
// Threads
//   threadInBlock(), threadsInBlock(), blockInGrid(), blocksInGrid()
//                                threadIdx.x, blockDim.x, blockIdx.x and gridDim.x. Each has one dim.
//   kLeastLanes, kMostLanes      The warp sizes that this compile can run with.
//   expect(holds, message)       An assertion that only the host back end checks.
// Warps and blocks. All of the warp's lanes, or the block's threads, must make these calls.
//   shuffleWord(word, mask)      The word of the lane whose index is this lane's xor `mask`.
//   maxOfWarp(x)                 The maximum over the warp. It exists only if kWarpMaxSteps is not -1, and
//                                then does the work of that many shuffles.
//   ballot<kLanes>(holds)        The set of the warp's `kLanes` lanes for which `holds` is true.
//   anyLane<kLanes>(holds)       Whether that set has any lane.
//   syncWarp(), syncBlock()      Barriers, which also order accesses to memory.
// Memory
//   sharedMemory()               The block's dynamic shared memory, aligned to 16 bytes.
//   loadIf<kReuse>(wanted, from, packet), storeIf(wanted, to, packet)
//                                One predicated, aligned access to global memory, of up to 16 bytes.
//   startCopy(wanted, from, shared), awaitCopies()
//                                Starts to copy 4, 8 or 16 bytes to shared memory, or zeros if they are not
//                                wanted; and waits for this thread's copies.
//   prefetchIf(wanted, from)     Starts to bring an address into the L2 cache. It may do nothing.
//   addTo(counter, n), addInGrid(counter, n)
//                                Atomic additions in shared and in global memory. They return the old value.
//   swapInto(word, value)        An atomic exchange in shared memory. It returns the old value.
//   orInGrid(word, bits)         An atomic or in global memory.
//   loadInGrid(word), storeInGrid(word, value)
//                                Relaxed atomic accesses to global memory, which running blocks see. A word
//                                has 32 or 64 bits.
//   backOff()                    Pauses between two polls of a word that an earlier block is going to write.
//   countIn(counters, i, unused) Adds 1 to counters[i] in shared memory. It may skip the index `unused`.
//   Appender<T>                  Writes a thread's items one after another in shared memory.
// Clusters and dependent launch, which only sm_90 and later, and the host back end, have
//   joinCluster(), awaitCluster()
//                                The halves of a barrier across the cluster, with no fence. After both, every
//                                block has started, so its shared memory exists.
//   syncCluster()                A barrier across the cluster, with a fence.
//   inBlock(shared, block)       The same address in the shared memory of another block of the cluster.
//   initMbarriers(), storeToPeer<kWords>(), awaitPeers()
//                                The means of tile/cluster_exchange.cuh, which describes their use.
//   awaitEarlierKernel()         Waits for the previous kernel, in a kernel that may have started early.
//   releaseNextKernel()          Lets the next kernel start before this one ends.
// Hints to the compiler, which change no result and may do nothing
//   makeOpaque(word, after)      Makes the compiler forget what it has derived from `word`.
//   endOverlap()                 Keeps later work from being moved before this point. For whole warps.
//   endLoads()                   Keeps the loads before it together.
// Numbers
//   widen(f16)                   Converts to f32.
//   roundPair(type, low, high)   Rounds two f32 to nearest even, and packs them in one word.
//   powerOf2(x)                  2^x. In f32 it is within 2 ulp, and may flush a subnormal result to zero.
//   countOnes(x), leadingZeros(x)
//
// numbers.cuh and float8.cuh have portable versions of other arithmetic, which a platform may overload.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)
#define XL_ON_GPU true
#define XL_FN __device__ __attribute__((always_inline)) inline
#define XL_OUT_OF_LINE __device__ __attribute__((noinline))
#define XL_CONSTANT __device__ constexpr
#define XL_UNROLL _Pragma("unroll")
#define XL_PRAGMA(text) _Pragma(#text)
#define XL_UNROLL_BY(count) XL_PRAGMA(unroll count)
#define XL_ENTRY(kernel)
#define XL_MATH_1(name) using ::name;
#define XL_MATH_2(name) using ::name;
#else
#define XL_ON_GPU false
#define XL_FN inline
#define XL_OUT_OF_LINE inline
#define XL_CONSTANT constexpr
#define XL_UNROLL
#define XL_UNROLL_BY(count)
#endif
#define XL_NO_UNROLL XL_UNROLL_BY(1)

#include "arguments.cuh"
#include "types.cuh"

#if defined(__CUDACC__)
#define XL_COPY memcpy
#else
#define XL_COPY __builtin_memcpy
#endif

namespace xl {

template <class To, class From>
XL_FN To bitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  XL_COPY(&to, &from, sizeof(To));
  return to;
}

/// A barrier for the compiler alone. The compiler does not know which memory the asm of a wide store writes,
/// nor that words of two types overlap, so it could otherwise reorder two stores to one place.
XL_FN void keepStoresInOrder() { asm volatile("" ::: "memory"); }

/// A load's cache hint: the data will `likely` be read again, or `never`, or the data `nearby` is wanted
/// soon.
enum class Reuse : u8 { likely, never, nearby };

/// The mbarriers that each block of a cluster has. See tile/cluster_exchange.cuh.
[[maybe_unused]] constexpr int kMbarriers = 3;

/// A bit for each lane of a warp.
template <int kLanes>
using LaneSet = Unsigned<kLanes / 8>;

/// What one load or store moves.
template <class Word, int kWords>
struct alignas(sizeof(Word) * kWords) Packet {
  Word words[kWords];
};

/// For hardware that cannot copy to shared memory in the background.
#define XL_COPY_AT_ONCE                                                               \
  template <class Word, int kWords>                                                   \
  XL_FN void startCopy(bool wanted, const void* from, Packet<Word, kWords>& shared) { \
    Packet<Word, kWords> loaded{};                                                    \
    loadIf<Reuse::likely>(wanted, from, loaded);                                      \
    shared = loaded;                                                                  \
  }                                                                                   \
  XL_FN void awaitCopies() {}

#if defined(__HIP__) || !defined(__CUDACC__)
/// Writes items one after another in shared memory.
template <class T>
class Appender {
 public:
  XL_FN explicit Appender(T* shared) : next_(shared) {}

  XL_FN void appendIf(u32 wanted, T item) {
    if (wanted != 0) *next_++ = item;
  }

 private:
  T* next_;
};
#endif

/// Rounds to nearest even, for hardware with no instruction that does.
XL_FN u16 roundToBf16Bits(f32 x) {
  const u32 bits = bitCast<u32>(x);
  return x != x ? 0x7fff : static_cast<u16>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

}  // namespace xl

#if defined(__HIP__)
#include "platform_hip.cuh"
#elif defined(__CUDACC__)
#include "platform_cuda.cuh"
#else
#include "platform_host.cuh"
#endif

#include "platform_maths.cuh"
