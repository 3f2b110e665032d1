// Arithmetic on the row language's values.
#pragma once

#include "values.cuh"

namespace xl::row {

template <bool kHasValue, class... A>
struct Promotion;
/// A literal such as 0.5 does not make an expression f64. Integers follow C++.
template <class... A>
struct Promotion<true, A...> {
  static constexpr bool kHasF64 = ((kIsValue<A> && kSame<typename Lifted<A>::Value, f64>) || ...);
  using Float = If<kHasF64, f64, typename FirstEngine<Lifted<A>...>::Type::Real>;
  using Common = If<(kFloat<typename Lifted<A>::Value> || ...), Float,
                    decltype((some<typename Lifted<A>::Value>() + ... + 0))>;
  using Operand = Common;
};
/// Plain numbers follow C++ too, whose own operators they keep. Each compiler's overloads of the functions
/// differ, so these are ours.
template <class... A>
struct Promotion<false, A...> {
  using Common = decltype((some<A>() + ... + 0));
  using Float = If<kFloat<Common>, Common, f64>;
};
/// The types in which values meet.
template <class... A>
using Common = typename Promotion<(kIsValue<A> || ...), A...>::Common;
template <class... A>
using Float = typename Promotion<(kIsValue<A> || ...), A...>::Float;
template <class... A>
using Operand = typename If<(kIsValue<A> || ...), Promotion<true, A...>, Indices<>>::Operand;

#define XL_LIFT_1(name, Type, result)          \
  template <class A, class T = Type<A>>        \
  XL_FN auto name(const A& a) {                \
    return map([](T x) { return result; }, a); \
  }
#define XL_LIFT_2(name, Type, result)                  \
  template <class A, class B, class T = Type<A, B>>    \
  XL_FN auto name(const A& a, const B& b) {            \
    return map([](T x, T y) { return result; }, a, b); \
  }
#define XL_LIFT_OPERATOR(op) XL_LIFT_2(operator op, Operand, x op y)
#define XL_LIFT_MATH_1(name) XL_LIFT_1(name, Float, xl::name(x))
#define XL_LIFT_MATH_2(name) XL_LIFT_2(name, Float, xl::name(x, y))
#define XL_LIFT_UPDATE(op)                                         \
  template <class Engine, class T, class B>                        \
  XL_FN void operator op## = (PerRow<Engine, T> & a, const B& b) { \
    a = map([](auto x) { return static_cast<T>(x); }, a op b);     \
  }

/// Slots outside the tensor hold zeros, and an integer's division that has no result stops the host back end.
template <class T>
XL_FN T quotientOf(T x, T y) {
  if constexpr (!kFloat<T>) {
    if (y == 0 || (kSigned<T> && y == T(-1)))
      return static_cast<T>(static_cast<u64>(x) * static_cast<u64>(y));
  }
  return x / y;
}

// clang-format off
XL_LIFT_OPERATOR(+) XL_LIFT_OPERATOR(-) XL_LIFT_OPERATOR(*)
XL_LIFT_OPERATOR(==) XL_LIFT_OPERATOR(!=) XL_LIFT_OPERATOR(<) XL_LIFT_OPERATOR(<=) XL_LIFT_OPERATOR(>) XL_LIFT_OPERATOR(>=)
XL_LIFT_OPERATOR(&&) XL_LIFT_OPERATOR(||)
XL_LIFT_OPERATOR(&) XL_LIFT_OPERATOR(|) XL_LIFT_OPERATOR(^) XL_LIFT_OPERATOR(<<) XL_LIFT_OPERATOR(>>)
XL_LIFT_1(operator+, Operand, x) XL_LIFT_1(operator-, Operand, -x)
XL_LIFT_1(operator!, Operand, !x) XL_LIFT_1(operator~, Operand, ~x)
XL_LIFT_2(operator/, Operand, quotientOf(x, y))
XL_LIFT_2(operator%, Operand, y == 0 || (kSigned<T> && y == T(-1)) ? 0 : x % y)
XL_LIFT_UPDATE(+) XL_LIFT_UPDATE(-) XL_LIFT_UPDATE(*) XL_LIFT_UPDATE(/)

XL_EACH_MATH_1(XL_LIFT_MATH_1)
XL_EACH_MATH_2(XL_LIFT_MATH_2)
XL_LIFT_1(isnan, Float, x != x)
XL_LIFT_1(isinf, Float, xl::fabs(x) == highest<T>())
XL_LIFT_1(isfinite, Float, xl::fabs(x) < highest<T>())
XL_LIFT_1(abs, Common, magnitude(x))
XL_LIFT_2(max, Common, maxOrNan(x, y))
XL_LIFT_2(min, Common, minOrNan(x, y))
    // clang-format on

    /// Rounded once. Nothing else is ever fused, so that a body gives the same bits in each of its kernels.
    template <class A, class B, class C, class T = Float<A, B, C>>
    XL_FN auto fma(const A& a, const B& b, const C& c) {
  return map([](T x, T y, T z) { return xl::fma(x, y, z); }, a, b, c);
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
    using T = Common<Test, A, B>;
    return map([](bool holds, T x, T y) { return holds ? x : y; }, condition, a, b);
  } else {
    return condition ? a : b;
  }
}

/// A narrower float is rounded to, and then held as an f32.
template <class T, class A>
XL_FN auto cast(const A& a) {
  return map([](typename Lifted<A>::Value x) { return widen(narrow<T>(x)); }, a);
}

[[maybe_unused]] XL_CONSTANT f32 kInfinity = INFINITY;
[[maybe_unused]] XL_CONSTANT f32 kNan = NAN;

}  // namespace xl::row
