// Philox4x32-10 (Salmon and others, 2011): random bits as a pure function of a key and a counter.
#pragma once

#include "platform.cuh"

namespace xl {

struct RandomBits {
  u64 first;
  u64 second;
};

XL_FN RandomBits philox(u64 key, u64 counterLow, u64 counterHigh) {
  const auto low = [](u64 x) { return static_cast<u32>(x); };
  const auto high = [](u64 x) { return static_cast<u32>(x >> 32); };
  RandomBits state{counterLow, counterHigh};
  XL_UNROLL
  for (u32 round = 0; round < 10; ++round) {
    const u64 a = u64{0xd2511f53} * low(state.first);
    const u64 b = u64{0xcd9e8d57} * low(state.second);
    state = {b << 32 | (high(b) ^ high(state.first) ^ (low(key) + round * 0x9e3779b9)),
             a << 32 | (high(a) ^ high(state.second) ^ (high(key) + round * 0xbb67ae85))};
  }
  return state;
}

/// Turns 64 uniform bits into a uniform integer below `end`. Even bits that are all ones give less than
/// `end`.
XL_FN u64 uniformBelow(u64 end, u64 bits) { return static_cast<u64>(u128{bits} * end >> 64); }

}  // namespace xl
