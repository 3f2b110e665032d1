// Philox4x32-10 (Salmon and others, 2011): random bits as a pure function of a key and a counter.
#pragma once

#include "numbers.cuh"

namespace xl {

struct RandomBits {
  u64 first;
  u64 second;
};

XL_FN RandomBits philox(u64 key, u64 counterLow, u64 counterHigh) {
  const auto low = [](u64 x) { return static_cast<u32>(x); };
  const auto high = [](u64 x) { return static_cast<u32>(x >> 32); };
  u32 x0 = low(counterLow), x1 = high(counterLow), x2 = low(counterHigh), x3 = high(counterHigh);
  XL_UNROLL
  for (u32 round = 0; round < 10; ++round) {
    const u64 a = wideProduct(x0, 0xd2511f53), b = wideProduct(x2, 0xcd9e8d57);
    x0 = high(b) ^ x1 ^ (low(key) + round * 0x9e3779b9);
    x1 = low(b);
    x2 = high(a) ^ x3 ^ (high(key) + round * 0xbb67ae85);
    x3 = low(a);
  }
  return {u64{x1} << 32 | x0, u64{x3} << 32 | x2};
}

/// Turns 64 uniform bits into a uniform integer below `end`. Even bits that are all ones give less than
/// `end`.
XL_FN u64 uniformBelow(u64 end, u64 bits) { return static_cast<u64>(u128{bits} * end >> 64); }

}  // namespace xl
