// Integer arithmetic that has one defined result for all operands, on every back end. C++ leaves a signed
// overflow and a long shift undefined, and turns -1 into a large number when it meets an unsigned operand.
#pragma once

#include "../platform/numbers.cuh"

namespace xl::row {

template <class T>
constexpr bool kInteger = !kFloat<T> && !kMinifloat<T>;
template <class T>
constexpr bool kMayBeNegative = T(-1) < T(0);

template <class T>
using Signed = If<sizeof(T) <= 4, i32, If<sizeof(T) == 8, i64, i128>>;

/// Whether C++, in converting operands to their common type `T`, would make a negative one unsigned.
template <class T, class... Operands>
constexpr bool kLosesSign = !kMayBeNegative<T> && (kMayBeNegative<decltype(+Operands{})> || ...);

/// `T`, or a wider type if `T` would lose an operand's sign: i64 for a u32 and an i32, and i128 for a u64 and
/// an i32.
template <class T, class... Operands>
using Holding = If<kLosesSign<T, Operands...>, If<sizeof(T) == 4, i64, i128>, T>;

/// Converts the bits of an unsigned result back to T. An i128 stands for "an i64 or a u64", so a result that
/// fits neither keeps only its low 64 bits.
template <class T, class Bits>
XL_FN T wrapped(Bits bits) {
  if constexpr (sizeof(T) == 16) {
    const bool isNegativeI64 = static_cast<u128>(bits) >> 63 == ~u128{0} >> 63;
    return isNegativeI64 ? static_cast<T>(bits) : static_cast<T>(static_cast<u64>(bits));
  } else {
    return static_cast<T>(bits);
  }
}
/// The type in which arithmetic on a T cannot be undefined.
template <class T>
using Wrapping = If<kFloat<T>, T, Unsigned<sizeof(T)>>;

template <class T>
XL_FN bool isNegative(T x) {
  return kMayBeNegative<T> && static_cast<Signed<T>>(x) < 0;
}
template <class T>
XL_FN T negated(T x) {
  return wrapped<T>(-static_cast<Wrapping<T>>(x));
}
template <class T>
XL_FN T absolute(T x) {
  if constexpr (kFloat<T>) {
    return xl::fabs(x);
  } else {
    return isNegative(x) ? negated(x) : x;
  }
}

/// An integer divided by 0 gives 0 and must not trap, because the slots outside the tensor hold zeros.
template <class T>
XL_FN T quotientOf(T x, T y) {
  if constexpr (kFloat<T>) {
    return x / y;
  } else if constexpr (sizeof(T) == 16) {
    const T size = quotientOf<u64>(absolute(x), absolute(y));
    return (x < 0) != (y < 0) ? negated(size) : size;
  } else {
    return y == 0 ? 0 : kMayBeNegative<T> && y == T(-1) ? negated(x) : x / y;
  }
}
template <class T>
XL_FN T remainderOf(T x, T y) {
  if constexpr (sizeof(T) == 16) {
    const T size = remainderOf<u64>(absolute(x), absolute(y));
    return x < 0 ? -size : size;
  } else {
    return y == 0 || (kMayBeNegative<T> && y == T(-1)) ? 0 : x % y;
  }
}

/// As in NumPy, a count that is negative, or the type's width or more, shifts every bit out.
template <class T, class Count>
XL_FN T shiftedLeft(T x, Count count) {
  constexpr u64 kWidth = lesser<u64>(8 * sizeof(T), 64);
  return static_cast<u64>(count) < kWidth ? wrapped<T>(static_cast<Wrapping<T>>(x) << static_cast<int>(count))
                                          : 0;
}
template <class T, class Count>
XL_FN T shiftedRight(T x, Count count) {
  return static_cast<u64>(count) < 8 * sizeof(T) ? x >> static_cast<int>(count)
         : isNegative(x)                         ? T(-1)
                                                 : T{0};
}

/// Converts like `narrow`, but also saturates integers: 300 gives an i8 of 127, and -1 gives a u8 of 0.
template <class T, class From>
XL_FN T converted(From x) {
  if constexpr (kInteger<T> && kInteger<From> && !kSame<T, bool> && !kSame<T, From>) {
    using Both = Holding<decltype(T{} + From{}), T, From>;
    return static_cast<T>(lesser<Both>(greater<Both>(x, lowest<T>()), highest<T>()));
  } else {
    return narrow<T>(x);
  }
}

}  // namespace xl::row
