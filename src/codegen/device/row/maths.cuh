// Operators and maths functions on the row language's values. Each picks the types of its operands, and
// passes a function of plain numbers to `map`.
#pragma once

#include "map.cuh"

namespace xl::row {

/// The types in which operands of the types `A` are computed. `kHasValue` says whether any of them is a value
/// by row or by element.
template <bool kHasValue, class... A>
struct Promotion;
/// A literal such as 0.5 does not make an expression f64. Integers follow C++.
template <class... A>
struct Promotion<true, A...> {
  static constexpr bool kHasF64 = ((kIsValue<A> && kSame<typename Lifted<A>::Value, f64>) || ...);
  using Float = If<kHasF64, f64, typename FirstEngine<Lifted<A>...>::Type::Real>;
  using Common = If<(kFloat<typename Lifted<A>::Value> || ...), Float,
                    decltype((declared<typename Lifted<A>::Value>() + ... + 0))>;
  using Operand = Common;
};
/// Plain numbers follow C++, and keep its own operators: there is no `Operand` here, which removes ours from
/// overload resolution. They do use our maths functions, because each compiler has different overloads.
template <class... A>
struct Promotion<false, A...> {
  using Common = decltype((declared<A>() + ... + 0));
  using Float = If<kFloat<Common>, Common, f64>;
};
/// The common type of some operands, their float type, and their type for an operator.
template <class... A>
using Common = typename Promotion<(kIsValue<A> || ...), A...>::Common;
template <class... A>
using Float = typename Promotion<(kIsValue<A> || ...), A...>::Float;
template <class... A>
using Operand = typename If<(kIsValue<A> || ...), Promotion<true, A...>, Indices<>>::Operand;
/// A type that holds every operand's value exactly. It is wider than `Common` where signed meets unsigned.
template <class T, class... A>
using ExactIn = Holding<T, typename Lifted<A>::Value...>;
template <class... A>
using Exact = ExactIn<Common<A...>, A...>;
template <class... A>
using ExactOperand = ExactIn<Operand<A...>, A...>;
/// `T`, or its signed form if one of the operands `A` may be negative.
template <class T, class... A>
using KeepingSign = If<kLosesSign<T, typename Lifted<A>::Value...>, Signed<T>, T>;
template <class A, class B>
using Shifted = KeepingSign<Operand<A, B>, A>;

/// Each function's lambda is made in the namespace `steps`, where its type depends only on the types of plain
/// numbers. A lambda made beside the call of `map` would have the whole expression so far in its mangled
/// name, which is slow to compile.
template <class... T>
struct Types {};

#define XL_LIFT_1(name, Type, result)       \
  namespace steps {                         \
  template <class T>                        \
  XL_FN auto name(Types<T> /*type*/) {      \
    return [](T x) { return result; };      \
  }                                         \
  }                                         \
  template <class A, class T = Type<A>>     \
  XL_FN auto name(const A& a) {             \
    return map(steps::name(Types<T>{}), a); \
  }
/// Defines a function of two operands. The expression `result` sees x as a T and y as a U, and may use a
/// third type R. The last three arguments give T, U and R in terms of A, B and Own.
#define XL_LIFT_WITH(name, Type, result, ...)                       \
  namespace steps {                                                 \
  template <class T, class U, class R>                              \
  XL_FN auto name(Types<T, U, R> /*types*/, Types<> /*second*/) {   \
    return [](T x, U y) { return result; };                         \
  }                                                                 \
  }                                                                 \
  template <class A, class B, class Own = Type<A, B>>               \
  XL_FN auto name(const A& a, const B& b) {                         \
    return map(steps::name(Types<__VA_ARGS__>{}, Types<>{}), a, b); \
  }
#define XL_LIFT_2(name, Type, result) XL_LIFT_WITH(name, Type, result, Own, Own, Own)
#define XL_LIFT_ARITHMETIC(op) \
  XL_LIFT_2(operator op, Operand, wrapped<T>(static_cast<Wrapping<T>>(x) op static_cast<Wrapping<T>>(y)))
#define XL_LIFT_TEST(op) XL_LIFT_2(operator op, ExactOperand, x op y)
#define XL_LIFT_SHIFT(op, function) \
  XL_LIFT_WITH(operator op, Shifted, function(x, y), Own, typename Lifted<B>::Value, Own)
/// Defines a function that computes in a type which holds both operands, and returns the type in the last
/// argument.
#define XL_LIFT_EXACTLY(name, Type, function, ...)                                                 \
  XL_LIFT_WITH(name, Type, static_cast<R>(function(x, y)), ExactIn<Own, A, B>, ExactIn<Own, A, B>, \
               __VA_ARGS__)
#define XL_LIFT_MATH_1(name) XL_LIFT_1(name, Float, xl::name(x))
#define XL_LIFT_MATH_2(name) XL_LIFT_2(name, Float, xl::name(x, y))
#define XL_LIFT_UPDATE(op)                                         \
  template <class Engine, class T, class B>                        \
  XL_FN void operator op## = (PerRow<Engine, T> & a, const B& b) { \
    a = map([](auto x) { return static_cast<T>(x); }, a op b);     \
  }

// clang-format off
XL_LIFT_ARITHMETIC(+) XL_LIFT_ARITHMETIC(-) XL_LIFT_ARITHMETIC(*)
XL_LIFT_ARITHMETIC(&) XL_LIFT_ARITHMETIC(|) XL_LIFT_ARITHMETIC(^)
XL_LIFT_TEST(==) XL_LIFT_TEST(!=) XL_LIFT_TEST(<) XL_LIFT_TEST(<=) XL_LIFT_TEST(>) XL_LIFT_TEST(>=)
XL_LIFT_2(operator&&, Operand, x && y) XL_LIFT_2(operator||, Operand, x || y)
XL_LIFT_SHIFT(<<, shiftedLeft) XL_LIFT_SHIFT(>>, shiftedRight)
XL_LIFT_1(operator+, Operand, x) XL_LIFT_1(operator-, Operand, negated(x))
XL_LIFT_1(operator!, Operand, !x) XL_LIFT_1(operator~, Operand, wrapped<T>(~x))
XL_LIFT_2(operator/, ExactOperand, quotientOf(x, y))
XL_LIFT_EXACTLY(operator%, Operand, remainderOf, KeepingSign<Own, A>)
XL_LIFT_UPDATE(+) XL_LIFT_UPDATE(-) XL_LIFT_UPDATE(*) XL_LIFT_UPDATE(/)

XL_EACH_MATH_1(XL_LIFT_MATH_1)
XL_EACH_MATH_2(XL_LIFT_MATH_2)
XL_LIFT_1(isnan, Float, x != x)
XL_LIFT_1(isinf, Float, xl::fabs(x) == highest<T>())
XL_LIFT_1(isfinite, Float, xl::fabs(x) < highest<T>())
XL_LIFT_1(abs, Common, absolute(x))
XL_LIFT_EXACTLY(max, Common, maxOrNan, Own)
XL_LIFT_EXACTLY(min, Common, minOrNan, KeepingSign<Own, A, B>)

namespace steps {
template <class T> XL_FN auto fma() { return [](T x, T y, T z) { return xl::fma(x, y, z); }; }
template <class T> XL_FN auto where() { return [](bool holds, T x, T y) { return holds ? x : y; }; }
template <class T, class From> XL_FN auto cast() { return [](From x) { return widen(converted<T>(x)); }; }
}  // namespace steps
// clang-format on

/// a * b + c, rounded once. No other arithmetic is ever fused, so that a body gives the same bits in each of
/// its kernels.
template <class A, class B, class C, class T = Float<A, B, C>>
XL_FN auto fma(const A& a, const B& b, const C& c) {
  return map(steps::fma<T>(), a, b, c);
}

template <class A>
XL_FN auto rsqrt(const A& a) {
  return 1 / sqrt(a);
}

template <class A, class Low, class High>
XL_FN auto clamp(const A& a, const Low& low, const High& high) {
  return min(max(a, low), high);
}

/// Both `a` and `b` are evaluated.
template <class Condition, class A, class B>
XL_FN auto where(const Condition& condition, const A& a, const B& b) {
  if constexpr (kIsValue<Condition> || kIsValue<A> || kIsValue<B>) {
    using Test = PerRow<typename FirstEngine<Lifted<Condition>, Lifted<A>, Lifted<B>>::Type, bool>;
    using T = Exact<Test, A, B>;
    return map(steps::where<T>(), condition, a, b);
  } else {
    return condition ? a : b;
  }
}

/// For a float narrower than f32, the value is rounded to that type and then held as an f32. For an integer
/// type, the value saturates.
template <class T, class A>
XL_FN auto cast(const A& a) {
  return map(steps::cast<T, typename Lifted<A>::Value>(), a);
}

/// Keeps an integer's low bits, where `cast` and a store would saturate. It changes nothing if `T` or the
/// value is a float.
template <class T, class A>
XL_FN auto wrap(const A& a) {
  using From = typename Lifted<A>::Value;
  if constexpr (kInteger<T> && kInteger<From>) {
    return map([](From x) { return widen(static_cast<T>(x)); }, a);
  } else {
    return a;
  }
}

namespace steps {
template <class To, class From, class Given>
XL_FN auto bitcast() {
  return [](Given x) {
    From bits = narrow<From>(x);
    // Rounding has saturated, but this type has infinities.
    if constexpr (kSame<From, f8e5m2> && kFloat<Given>) bits.bits += xl::fabs(x) == highest<Given>();
    return widen(bitCast<To>(bits));
  };
}
template <Rounding kRounding, class T>
XL_FN auto e8m0() {
  return [](T x) { return widen(roundToE8m0<kRounding>(beforeRounding(x))); };
}
}  // namespace steps

/// Reads the bits of a value as a `To`. An integer gives its low bits. A float is first rounded to `From`,
/// which must be named if it is not the value's own type: `bitcast<u16, bf16>(x)`.
template <class To, class From = void, class A>
XL_FN auto bitcast(const A& a) {
  using Given = typename Lifted<A>::Value;
  using Bits = If<kSame<From, void>, If<kFloat<Given>, Given, Unsigned<sizeof(To)>>, From>;
  static_assert(sizeof(To) == sizeof(Bits),
                "bitcast needs two types of one size; name the float's type, as in bitcast<u16, bf16>(x)");
  return map(steps::bitcast<To, Bits, Given>(), a);
}

/// The scales of the MX formats: |x| rounded down or up to a power of two, from 2^-127 to 2^127. They are
/// exact, where `floor(log2(x))` would give 9 for the float just under 512.
template <class A, class T = Float<A>>
XL_FN auto e8m0Floor(const A& a) {
  return map(steps::e8m0<Rounding::down, T>(), a);
}
template <class A, class T = Float<A>>
XL_FN auto e8m0Ceil(const A& a) {
  return map(steps::e8m0<Rounding::up, T>(), a);
}

[[maybe_unused]] XL_CONSTANT f32 kInfinity = INFINITY;
[[maybe_unused]] XL_CONSTANT f32 kNan = NAN;

}  // namespace xl::row
