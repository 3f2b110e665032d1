// Element types and type traits. Kernels include no standard header, so they define their own.
#pragma once

namespace xl {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using i128 = __int128;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using u128 = unsigned __int128;
using f32 = float;
using f64 = double;
struct f16 {
  u16 bits;
  XL_FN operator f32() const;
};
struct bf16 {
  u16 bits;
  XL_FN operator f32() const;
};
using boolean = u8;

template <int kMantissa, int kExponentBias, int kMost>
struct Float8 {
  static constexpr int kMantissaBits = kMantissa, kBias = kExponentBias;
  static constexpr f32 kGreatest = kMost;
  static constexpr bool kHasNegativeZero = kBias % 2 == 1;  // AMD's type spends that code on NaN.
  u8 bits;
};
using f8e4m3fn = Float8<3, 7, 448>;
using f8e5m2 = Float8<2, 15, 57344>;
using f8e4m3fnuz = Float8<3, 8, 240>;
/// The scale of the MX formats: 2^(bits - 127), with no sign and no zero. The bits 255 are NaN.
struct f8e8m0fnu {
  u8 bits;
};
/// 0, 0.5, 1, 1.5, 2, 3, 4 or 6, with a sign. It has no infinity and no NaN.
struct f4e2m1fn {
  u8 bits;
};
/// How a tensor holds f4e2m1fn: two neighbouring columns in a byte, with the even one in the low bits.
struct f4e2m1x2 {
  u8 bits;
};

template <bool kFirst, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using If = typename Choice<kFirst, A, B>::Type;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
constexpr bool kHalf = kSame<T, f16> || kSame<T, bf16>;
template <class T>
constexpr bool kFloat8 = kSame<T, f8e4m3fn> || kSame<T, f8e5m2> || kSame<T, f8e4m3fnuz>;
template <class T>
constexpr bool kPacked = kSame<T, f4e2m1x2>;
/// The floats of 8 bits or fewer. Most have no infinity, so they are only converted to and from f32.
template <class T>
constexpr bool kMinifloat = kFloat8<T> || kSame<T, f8e8m0fnu> || kSame<T, f4e2m1fn> || kPacked<T>;
/// The floats of 16 bits or more.
template <class T>
constexpr bool kFloat = kHalf<T> || kSame<T, f32> || kSame<T, f64>;
template <class T>
constexpr bool kSigned = kSame<T, i8> || kSame<T, i16> || kSame<T, i32> || kSame<T, i64> || kSame<T, i128>;

template <int kBytes>
using Unsigned = If<kBytes == 1, u8, If<kBytes == 2, u16, If<kBytes == 4, u32, If<kBytes == 8, u64, u128>>>>;

/// The type of a register that holds a T exactly.
template <class T>
using Wide = If<sizeof(T) >= 4, T, If<kHalf<T> || kMinifloat<T>, f32, If<kSigned<T>, i32, u32>>>;

}  // namespace xl
