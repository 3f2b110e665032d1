// Picks the dialect. Each platform file gives the same small set of intrinsics; nothing else names a vendor.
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

/// The compiler does not know which memory a wide store's asm writes, nor that words of two types overlap.
XL_FN void keepStoresInOrder() { asm volatile("" ::: "memory"); }

/// Whether loaded data should stay in the cache, and whether what lies around it is soon wanted too.
enum class Reuse : u8 { likely, never, nearby };

/// Those of each block of a cluster: see cluster_exchange.cuh.
[[maybe_unused]] constexpr int kMbarriers = 3;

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
