// Floats of 8 bits, which kernels write but never take as input. Conversions round to nearest even, and
// saturate.
#pragma once

#include "platform.cuh"

namespace xl {

template <class T>
XL_FN u32 roundToFloat8(f32 x) {
  constexpr int kDropped = 23 - T::kMantissaBits;
  constexpr f32 kLeastNormal = 2.0F / (1 << T::kBias);
  if (x != x) return T::kHasNegativeZero ? 0x7f : 0x80;
  const f32 size = fmin(fabs(x), +T::kGreatest);
  const u32 bits = bitCast<u32>(size);
  const u32 rounded = (bits + (1u << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
  const u32 code = size < kLeastNormal
                       ? static_cast<u32>(rint(size * ((1 << T::kMantissaBits) / kLeastNormal)))
                       : rounded - ((127 - T::kBias) << T::kMantissaBits);
  return code == 0 && !T::kHasNegativeZero ? 0 : code | bitCast<u32>(x) >> 31 << 7;
}

/// Packs the two results in the low half of a word. A platform with an instruction for a type overloads this.
template <int kMantissaBits, int kBias, int kGreatest>
XL_FN u32 roundPair(Float8<kMantissaBits, kBias, kGreatest> type, f32 low, f32 high) {
  return roundToFloat8<decltype(type)>(low) | roundToFloat8<decltype(type)>(high) << 8;
}

template <int kMantissaBits, int kBias, int kGreatest>
XL_FN f32 widen(Float8<kMantissaBits, kBias, kGreatest> x) {
  const u32 bits = u32{x.bits} >> 7 << 31 | (x.bits & 0x7fu) << (23 - kMantissaBits);
  const f32 value = bitCast<f32>(bits) * bitCast<f32>(u32{254 - kBias} << 23);
  return fabs(value) > kGreatest || (!x.kHasNegativeZero && x.bits == 0x80) ? NAN : value;
}

}  // namespace xl
