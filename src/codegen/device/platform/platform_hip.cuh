// The interface of platform.cuh on AMD GPUs. It uses compiler builtins, which do not change between ROCm
// releases.
#pragma once

#define XL_KERNEL(threads, residentBlocks) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads)))
/// Once constants are folded, a definite mistake leaves a call that does not link.
#define XL_MISTAKE(name)                                                          \
  extern "C" __attribute__((visibility("hidden"), device)) void mistake_##name(); \
  XL_FN void name(bool isMade) {                                                  \
    if (__builtin_constant_p(isMade) && isMade) mistake_##name();                 \
    if (isMade) __builtin_trap();                                                 \
  }

namespace xl {

#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
constexpr int kLeastLanes = 32, kMostLanes = 32;
#else
constexpr int kLeastLanes = 64, kMostLanes = 64;
#endif

using ::fma;

XL_FN void bodyEnds() {}

XL_FN int threadInBlock() { return __builtin_amdgcn_workitem_id_x(); }
XL_FN int threadsInBlock() { return __builtin_amdgcn_workgroup_size_x(); }
XL_FN void expect(bool /*holds*/, const char* /*otherwise*/) {}
XL_FN u32 blockInGrid() { return __builtin_amdgcn_workgroup_id_x(); }
XL_FN u32 blocksInGrid() { return __builtin_amdgcn_grid_size_x() / threadsInBlock(); }
XL_FN void* sharedMemory() {
  extern __attribute__((shared, aligned(16))) u8 bytes[];
  return bytes;
}

XL_FN u32 shuffleWord(u32 word, int laneMask) {
  const u32 lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
  return __builtin_amdgcn_ds_bpermute((lane ^ laneMask) * 4, word);
}
template <int kLanes>
XL_FN LaneSet<kLanes> ballot(bool holds) {
  return static_cast<LaneSet<kLanes>>(__builtin_amdgcn_ballot_w64(holds));
}
template <int kLanes>
XL_FN bool anyLane(bool holds) {
  return __builtin_amdgcn_ballot_w64(holds) != 0;
}
XL_FN void syncWarp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
XL_FN void syncBlock() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
XL_FN u32 addTo(u32& counter, u32 amount) {
  return __hip_atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}
XL_FN u32 addInGrid(u32& counter, u32 amount) {
  return __hip_atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
XL_FN u32 swapInto(u32& word, u32 value) {
  return __hip_atomic_exchange(&word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}
XL_FN void orInGrid(u32& word, u32 bits) {
  __hip_atomic_fetch_or(&word, bits, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
template <class Word>
XL_FN Word loadInGrid(const Word& word) {
  return __hip_atomic_load(&word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
XL_FN void storeInGrid(u32& word, u32 value) {
  __hip_atomic_store(&word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
XL_FN void storeInGrid(u64& word, u64 value) {
  __hip_atomic_store(&word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
XL_FN void backOff() { __builtin_amdgcn_s_sleep(2); }

XL_FN void countIn(u32* counters, u32 index, u32 unused) {
  if (index != unused) addTo(counters[index], 1);
}

// AMD GPUs have no clusters, and no instruction for a warp's maximum. These are only declared, since only
// discarded branches name them.
constexpr int kWarpMaxSteps = -1;
__device__ u32 maxOfWarp(u32 x);
__device__ void joinCluster();
__device__ void awaitCluster();
__device__ void syncCluster();
__device__ void* inBlock(void* shared, int block);
template <int kWords>
__device__ void storeToPeer(const u32* words, void* shared, int block, int barrier);
__device__ void awaitPeers(int barrier, u32 bytes);

template <Reuse kReuse, class Word, int kWords>
XL_FN void loadIf(bool wanted, const void* from, Packet<Word, kWords>& to) {
  if (wanted) to = *static_cast<const Packet<Word, kWords>*>(from);
}
template <class Word, int kWords>
XL_FN void storeIf(bool wanted, void* to, const Packet<Word, kWords>& from) {
  if (wanted) *static_cast<Packet<Word, kWords>*>(to) = from;
}
XL_COPY_AT_ONCE
XL_FN void prefetchIf(bool /*wanted*/, const void* /*from*/) {}
XL_FN void endOverlap() {}
XL_FN void endLoads() {}
XL_FN void makeOpaque(u32& word, f32 /*after*/) { asm volatile("" : "+v"(word)); }

XL_FN f32 widen(f16 x) { return bitCast<_Float16>(x); }
XL_FN u32 roundPair(f16 /*type*/, f32 low, f32 high) {
  return bitCast<u16>(static_cast<_Float16>(low)) | u32{bitCast<u16>(static_cast<_Float16>(high))} << 16;
}
XL_FN u32 roundPair(bf16 /*type*/, f32 low, f32 high) {
  return roundToBf16Bits(low) | u32{roundToBf16Bits(high)} << 16;
}

XL_FN f32 powerOf2(f32 x) { return __builtin_amdgcn_exp2f(x); }
XL_FN f64 powerOf2(f64 x) { return ::exp2(x); }
XL_FN int countOnes(u32 x) { return __builtin_popcount(x); }
XL_FN int leadingZeros(u64 x) { return x == 0 ? 64 : __builtin_clzll(x); }

}  // namespace xl
