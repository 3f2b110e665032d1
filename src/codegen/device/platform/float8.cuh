// Converts the floats of 8 and 4 bits to and from f32. A conversion rounds to nearest even, and saturates.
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
/// This type is the high byte of an f16, and has its infinities.
XL_FN f32 widen(f8e5m2 x) { return widen(f16{static_cast<u16>(x.bits << 8)}); }

enum class Rounding : u8 { down, nearest, up };

/// The e8m0 of |x|. A tie goes up, as in PyTorch, so the nearest to 1.5 is 2. The least e8m0 is a subnormal
/// f32, so the sizes below 2^-126 need a test of their own.
template <Rounding kRounding>
XL_FN f8e8m0fnu roundToE8m0(f32 x) {
  constexpr u32 kCarry = kRounding == Rounding::down ? 0 : kRounding == Rounding::up ? 0x7fffff : 0x400000;
  constexpr u32 kLeastForCode1 = 0x800000 - kCarry / 2;
  const u32 size = bitCast<u32>(x) & 0x7fffffff;
  const u32 code = size < kLeastForCode1 ? 0 : (size + kCarry) >> 23;
  return {static_cast<u8>(x != x ? 255 : code < 254 ? code : 254)};
}
XL_FN u32 roundPair(f8e8m0fnu /*type*/, f32 low, f32 high) {
  return roundToE8m0<Rounding::nearest>(low).bits | u32{roundToE8m0<Rounding::nearest>(high).bits} << 8;
}
XL_FN f32 widen(f8e8m0fnu x) {
  return bitCast<f32>(u32{x.bits} << 23 | (x.bits == 0 || x.bits == 255 ? 0x400000 : 0));
}

/// Shifts `codes` left by 4 bits, and puts the e2m1 of `x` in the low ones. NaN gives a size of 6.
///
/// The codes 0 to 7 count the sizes in steps of 0.5 up to 2, of 1 up to 4, and then of 2. So a size's code is
/// the least of 2 |x|, |x| + 2, |x| / 2 + 4 and 7, rounded to an integer: 2.5 gives 4.5, which rounds to the
/// code of 2. Adding 2^23 does the rounding, and leaves the integer in the low bits of the sum.
XL_FN u32 appendE2m1(u32 codes, f32 x) {
  constexpr f32 kRounder = 0x1p23F;
  const auto rounded = [&](f32 slope, f32 offset) {
    return bitCast<u32>(fma(fabs(x), slope, kRounder + offset));
  };
  const auto least = [](u32 a, u32 b) { return b < a ? b : a; };
  const u32 zero = bitCast<u32>(kRounder);
  const u32 code = least(least(least(rounded(2, 0), rounded(1, 2)), rounded(0.5F, 4)), zero + 7) - zero;
  return (codes << 1 | bitCast<u32>(x) >> 31) * 8 + code;
}
XL_FN u32 roundPair(f4e2m1fn /*type*/, f32 low, f32 high) { return appendE2m1(appendE2m1(0, high), low); }

/// The e2m1 in the bits from `4 * index` on. Those bits are spread over the sign, the low bits of the
/// exponent and the first bit of the mantissa of an f32, which is then right but for the exponent's bias.
XL_FN f32 widenE2m1(u32 codes, int index) {
  const i32 spread = static_cast<i32>(codes << (28 - 4 * index)) >> 6;
  return bitCast<f32>(static_cast<u32>(spread) & 0x81c00000) * 0x1p126F;
}
XL_FN f32 widen(f4e2m1fn x) { return widenE2m1(x.bits, 0); }

}  // namespace xl
