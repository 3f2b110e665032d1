// The interface of platform.cuh on the host back end, where each GPU thread is a fiber.
#pragma once

#include "host_hooks.cuh"

#define XL_KERNEL(threads, residentBlocks) extern "C" __attribute__((visibility("default")))
#define XL_CLUSTER(blocks)
/// Lets the loader pass a kernel its parameters as a driver does: as an array of their addresses.
#define XL_ENTRY(kernel) \
  XL_KERNEL(0, 0) void kernel##_entry(void** parameters) { xl::enter(kernel, parameters); }
/// The host compiler may not fold the condition, so a mistake is reported when the kernel runs.
#define XL_MISTAKE(name)                                 \
  XL_FN void name(bool isMade) {                         \
    if (isMade) xorlaneHooks.fault("a mistake: " #name); \
  }

extern "C" {
__attribute__((visibility("default"))) xl::HostHooks xorlaneHooks;  // Filled by the loader.
/// The compiler's check calls these in place of an integer division by zero, which would end the process. A
/// GPU would give an arbitrary number.
__attribute__((weak, visibility("hidden"))) void __ubsan_handle_divrem_overflow(void*, void*, void*) {
  xorlaneHooks.fault("an integer division by zero");
}
__attribute__((weak, visibility("hidden"))) void __ubsan_handle_divrem_overflow_abort(void*, void*, void*) {
  __ubsan_handle_divrem_overflow(nullptr, nullptr, nullptr);
}
}

namespace xl {

template <class... Parameters>
void enter(void (*kernel)(Parameters...), void** addresses) {
  struct InOrder {  // Only in braces are arguments evaluated from left to right.
    InOrder(void (*function)(Parameters...), Parameters... values) { function(values...); }
  };
  InOrder{kernel, *static_cast<Parameters*>(*addresses++)...};
}

constexpr int kLeastLanes = 32, kMostLanes = 64;

XL_FN void bodyEnds() {}

XL_FN int threadInBlock() { return xorlaneHooks.threadInBlock(); }
XL_FN int threadsInBlock() { return xorlaneHooks.threadsInBlock(); }
XL_FN void expect(bool holds, const char* otherwise) {
  if (!holds) xorlaneHooks.fault(otherwise);
}
XL_FN u32 blockInGrid() { return xorlaneHooks.blockInGrid(); }
XL_FN u32 blocksInGrid() { return xorlaneHooks.blocksInGrid(); }
XL_FN void* sharedMemory() { return xorlaneHooks.sharedMemory(); }

XL_FN u32 shuffleWord(u32 word, int laneMask) { return xorlaneHooks.shuffleWord(word, laneMask); }
XL_FN void syncWarp() { shuffleWord(0, 0); }
/// Each lane sets its bit in a word of its warp. A lane may be one ballot ahead of another, so two words take
/// turns. That needs one switch between fibers, where shuffles would need five.
template <int kLanes>
XL_FN LaneSet<kLanes> ballot(bool holds) {
  using Lanes = LaneSet<kLanes>;
  struct Votes {
    Lanes words[2];
    Lanes turns;
  };
  static thread_local Votes ofWarps[16][1024 / kLanes];  // A thread of the host runs one cluster at a time.
  const int thread = threadInBlock();
  Votes& votes = ofWarps[xorlaneHooks.blockInCluster()][thread / kLanes];
  const Lanes own = Lanes{1} << thread % kLanes;
  Lanes& word = votes.words[((votes.turns ^= own) & own) != 0];
  word = holds ? word | own : word & ~own;
  syncWarp();
  return word;
}
template <int kLanes>
XL_FN bool anyLane(bool holds) {
  return ballot<kLanes>(holds) != 0;
}
XL_FN void syncBlock() { xorlaneHooks.syncBlock(); }
XL_FN u32 addTo(u32& counter, u32 amount) { return (counter += amount) - amount; }
XL_FN u32 addInGrid(u32& counter, u32 amount) { return addTo(counter, amount); }
XL_FN u32 swapInto(u32& word, u32 value) { return addTo(word, value - word); }
XL_FN void orInGrid(u32& word, u32 bits) { word |= bits; }
XL_FN u32 loadInGrid(const u32& word) { return word; }
XL_FN void storeInGrid(u32& word, u32 value) { word = value; }
XL_FN u64 loadInGrid(const u64& word) { return word; }
XL_FN void storeInGrid(u64& word, u64 value) { word = value; }
/// The earlier blocks have all ended, so the word would never be written.
XL_FN void backOff() { xorlaneHooks.fault("a wait for a block that has not started"); }
XL_FN void countIn(u32* counters, u32 index, u32 /*unused*/) { ++counters[index]; }
constexpr int kWarpMaxSteps = -1;
u32 maxOfWarp(u32 x);

XL_FN void awaitEarlierKernel() {}
XL_FN void releaseNextKernel() {}
XL_FN void joinCluster() { xorlaneHooks.joinCluster(); }
XL_FN void awaitCluster() { xorlaneHooks.awaitCluster(); }
XL_FN void syncCluster() {
  joinCluster();
  awaitCluster();
}
XL_FN void* inBlock(void* shared, int block) { return xorlaneHooks.inBlock(shared, block); }

/// A CPU would allow a misaligned access that faults on a GPU.
XL_FN void requireAligned(const void* address, u64 bytes) {
  if (bitCast<u64>(address) % bytes != 0) xorlaneHooks.fault("a misaligned access");
}

/// The bytes that a block has received, less those that it expects. A GPU would hang unless they agree.
XL_FN i64& pendingBytes(u32 block, int barrier) {
  static thread_local i64 balances[16][kMbarriers];  // A thread of the host runs one cluster at a time.
  return balances[block][barrier];
}
XL_FN void initMbarriers() {}
template <int kWords>
XL_FN void storeToPeer(const u32* words, void* shared, int block, int barrier) {
  requireAligned(shared, 4 * kWords);
  __builtin_memcpy(inBlock(shared, block), words, 4 * kWords);
  pendingBytes(block, barrier) += 4 * kWords;
}
XL_FN void awaitPeers(int barrier, u32 bytes) {
  i64& balance = pendingBytes(xorlaneHooks.blockInCluster(), barrier);
  balance -= bytes;
  syncCluster();
  const bool agrees = balance == 0;
  balance = 0;
  expect(agrees, "a block was sent more or fewer bytes than it awaits");
}

template <Reuse kReuse, class Word, int kWords>
XL_FN void loadIf(bool wanted, const void* from, Packet<Word, kWords>& to) {
  if (!wanted) return;
  requireAligned(from, sizeof(to));
  __builtin_memcpy(&to, from, sizeof(to));
}
template <class Word, int kWords>
XL_FN void storeIf(bool wanted, void* to, const Packet<Word, kWords>& from) {
  if (!wanted) return;
  requireAligned(to, sizeof(from));
  __builtin_memcpy(to, &from, sizeof(from));
}
XL_COPY_AT_ONCE
XL_FN void prefetchIf(bool /*wanted*/, const void* /*from*/) {}
XL_FN void endOverlap() {}
XL_FN void endLoads() {}
XL_FN void makeOpaque(u32& /*word*/, f32 /*after*/) {}

XL_FN f32 widen(f16 x) { return bitCast<_Float16>(x); }
XL_FN u32 roundPair(f16 /*type*/, f32 low, f32 high) {
  return bitCast<u16>(static_cast<_Float16>(low)) | u32{bitCast<u16>(static_cast<_Float16>(high))} << 16;
}
XL_FN u32 roundPair(bf16 /*type*/, f32 low, f32 high) {
  return roundToBf16Bits(low) | u32{roundToBf16Bits(high)} << 16;
}

XL_FN f32 powerOf2(f32 x) { return x < -126 ? 0 : __builtin_exp2f(x); }
XL_FN f64 powerOf2(f64 x) { return __builtin_exp2(x); }
XL_FN int countOnes(u32 x) { return __builtin_popcount(x); }
XL_FN int leadingZeros(u64 x) { return x == 0 ? 64 : __builtin_clzll(x); }

/// The C library's `fmin` gives NaN for a signalling one, where a GPU's gives the other number.
template <class T>
XL_FN T quieted(T x) {
  return x != x ? x + x : x;
}

// The GPU compilers declare the C maths functions by themselves.
#define XL_MATH_1(name)                                    \
  XL_FN f32 name(f32 x) { return __builtin_##name##f(x); } \
  XL_FN f64 name(f64 x) { return __builtin_##name(x); }
#define XL_MATH_2(name)                                                                \
  XL_FN f32 name(f32 x, f32 y) { return __builtin_##name##f(quieted(x), quieted(y)); } \
  XL_FN f64 name(f64 x, f64 y) { return __builtin_##name(quieted(x), quieted(y)); }
XL_FN f32 fma(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
XL_FN f64 fma(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }

}  // namespace xl
