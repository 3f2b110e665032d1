// Portable arithmetic on any element type. A platform that has an instruction for one of these functions
// overloads it.
#pragma once

#include "float8.cuh"

namespace xl {

template <class T>
XL_FN constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
XL_FN constexpr T greater(T a, T b) {
  return b > a ? b : a;
}
template <class T>
XL_FN T maxOrNan(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
XL_FN T minOrNan(T a, T b) {
  return a < b || a != a ? a : b;
}

/// The lesser of `a` and `b`, given that `one` is the greater. A platform can use `one` to avoid a
/// comparison.
template <class T>
XL_FN T otherOf(T a, T b, T /*one*/) {
  return lesser(a, b);
}

/// Folds `value(s)` over a thread's slots.
template <int kSlots, class Value, class Combine>
XL_FN auto foldSlots(Value value, Combine combine) {
  auto state = value(0);
  XL_UNROLL
  for (int s = 1; s < kSlots; ++s) state = combine(state, value(s));
  return state;
}
/// Folds as a tree, whose branches are independent and so can overlap.
template <int kCount, class T, class Combine>
XL_FN T foldPairwise(const T* values, Combine combine) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    constexpr int kLeft = kCount / 2;
    const T left = foldPairwise<kLeft>(values, combine);
    return combine(left, foldPairwise<kCount - kLeft>(values + kLeft, combine));
  }
}
template <int kSlots, class Value>
XL_FN auto maxOfSlots(Value value) {
  return foldSlots<kSlots>(value, [](auto a, auto b) { return maxOrNan(a, b); });
}

template <class T>
XL_FN T notANumber() {
  return bitCast<T>(static_cast<Unsigned<sizeof(T)>>(~u64{0} >> (65 - 8 * sizeof(T))));
}
/// Gives +0 for -0, and one positive NaN for any NaN, so that equal values have equal bits.
template <class T>
XL_FN T canonical(T x) {
  return x != x ? notANumber<T>() : x + T{0};
}

template <class T>
XL_FN T reciprocal(T x) {
  return 1 / x;
}

template <class T>
XL_FN T reciprocalRoot(T x) {
  return 1 / sqrt(x);
}

template <class T>
XL_FN T roughLog2(T x) {
  return log2(x);
}

template <class T>
XL_FN u64 wideProduct(T a, u32 b) {
  return u64{a} * b;
}

/// Clamps to [0, 1]. NaN gives 0.
template <class T>
XL_FN T saturate(T x) {
  return x > 0 ? lesser<T>(x, 1) : 0;
}

/// Clamps to [-limit, limit]. NaN stays NaN.
template <class T>
XL_FN T limitSize(T x, T limit) {
  return minOrNan(maxOrNan(x, -limit), limit);
}

XL_FN f32 widen(bf16 x) { return x; }
template <class T>
XL_FN Wide<T> widen(T x) {
  return x;
}

/// `maxOrNan` on each half of two words of 16-bit floats.
template <class T>
XL_FN u32 maxOfPairs(T type, u32 a, u32 b) {
  const auto half = [&](int shift) {
    return maxOrNan(widen(T{static_cast<u16>(a >> shift)}), widen(T{static_cast<u16>(b >> shift)}));
  };
  return roundPair(type, half(0), half(16));
}

/// Compares two words of 16-bit floats. Each half of the result is all ones if `a`'s float is at least `b`'s,
/// or with `kOrNan` if either is NaN.
template <bool kOrNan, class T>
XL_FN u32 pairsAtLeast(T /*type*/, u32 a, u32 b) {
  const auto half = [&](int shift) {
    const f32 x = widen(T{static_cast<u16>(a >> shift)}), y = widen(T{static_cast<u16>(b >> shift)});
    return (kOrNan ? !(x < y) : x >= y) ? 0xffffU << shift : 0;
  };
  return half(0) | half(16);
}

/// Infinity, or an integer type's maximum.
template <class T>
XL_FN T highest() {
  if constexpr (kHalf<T>) {
    return T{kSame<T, f16> ? 0x7c00 : 0x7f80};
  } else if constexpr (kFloat<T>) {
    return bitCast<f32>(0x7f800000u);
  } else if constexpr (sizeof(T) == 16) {
    return static_cast<T>(~u128{0} >> kSigned<T>);
  } else {
    return static_cast<T>(~u64{0} >> (64 - 8 * sizeof(T) + kSigned<T>));
  }
}
template <class T>
XL_FN T lowest() {
  if constexpr (kHalf<T>) {
    return T{static_cast<u16>(highest<T>().bits | 0x8000)};
  } else if constexpr (kFloat<T>) {
    return -highest<T>();
  } else {
    return static_cast<T>(~highest<T>());
  }
}

/// Converts `x` to an f32 that then rounds to the same narrower float as `x` itself would. An inexact f64 is
/// rounded to odd, which avoids the error of rounding twice.
template <class From>
XL_FN f32 beforeRounding(From x) {
  const auto near = static_cast<f32>(x);
  if constexpr (kSame<From, f64>) {
    if (near != x && x == x) return bitCast<f32>((bitCast<u32>(near) - (fabs(f64{near}) > fabs(x))) | 1);
  }
  return near;
}

/// Converts a result to its type in memory. A float is rounded only once. A float that becomes an integer is
/// truncated and saturates, and NaN gives 0.
template <class T, class From>
XL_FN T narrow(From x) {
  if constexpr (kHalf<T> || kMinifloat<T>) {
    return T{static_cast<Unsigned<sizeof(T)>>(roundPair(T{}, beforeRounding(x), 0))};
  } else if constexpr (kFloat<From> && !kFloat<T> && !kSame<T, bool>) {
    if (x >= static_cast<From>(highest<T>())) return highest<T>();
    return x > static_cast<From>(lowest<T>()) ? static_cast<T>(x) : x == x ? lowest<T>() : T{0};
  } else {
    return static_cast<T>(x);
  }
}

template <class Lanes>
XL_FN int countLanes(Lanes lanes) {
  return countOnes(static_cast<u32>(lanes)) + countOnes(static_cast<u32>(u64{lanes} >> 32));
}

/// Returns those of the lanes `among` that have the same byte as this lane. The whole warp must call it.
template <class Lanes>
XL_FN Lanes lanesWithByte(Lanes among, u32 byte) {
  XL_UNROLL
  for (int bit = 0; bit < 8; ++bit) {
    const bool isSet = (byte >> bit & 1) != 0;
    const Lanes lanes = ballot<8 * sizeof(Lanes)>(isSet);
    among &= isSet ? lanes : ~lanes;
  }
  return among;
}

template <class T>
XL_FN int bitWidth(T x) {
  if constexpr (sizeof(T) == 16) {
    if (x >> 64 != 0) return 64 + bitWidth(static_cast<u64>(x >> 64));
  }
  return 64 - leadingZeros(static_cast<u64>(x));
}

}  // namespace xl
