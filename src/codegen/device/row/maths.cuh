// Arithmetic on the row language's values.
#pragma once

#include "values.cuh"

namespace xl::row {

template <bool kHasValue, class... A>
struct Promotion {};
/// A literal such as 0.5 does not make an expression f64. Integers follow C++.
template <class... A>
struct Promotion<true, A...> {
  static constexpr bool kHasF64 = ((kIsValue<A> && kSame<typename Lifted<A>::Value, f64>) || ...);
  using Float = If<kHasF64, f64, typename FirstEngine<Lifted<A>...>::Type::Real>;
  using Common = If<(kFloat<typename Lifted<A>::Value> || ...), Float,
                    decltype((some<typename Lifted<A>::Value>() + ... + 0))>;
};
/// The types in which values meet. With plain numbers alone there are none, which leaves them to C++.
template <class... A>
using Common = typename Promotion<(kIsValue<A> || ...), A...>::Common;
template <class... A>
using Float = typename Promotion<(kIsValue<A> || ...), A...>::Float;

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
#define XL_LIFT_OPERATOR(op) XL_LIFT_2(operator op, Common, x op y)
#define XL_LIFT_MATH_1(name) \
  using xl::name;            \
  XL_LIFT_1(name, Float, xl::name(x))
#define XL_LIFT_MATH_2(name) \
  using xl::name;            \
  XL_LIFT_2(name, Float, xl::name(x, y))

// clang-format off
XL_LIFT_OPERATOR(+) XL_LIFT_OPERATOR(-) XL_LIFT_OPERATOR(*)
XL_LIFT_OPERATOR(==) XL_LIFT_OPERATOR(!=) XL_LIFT_OPERATOR(<) XL_LIFT_OPERATOR(<=) XL_LIFT_OPERATOR(>) XL_LIFT_OPERATOR(>=)
XL_LIFT_OPERATOR(&&) XL_LIFT_OPERATOR(||)
XL_LIFT_OPERATOR(&) XL_LIFT_OPERATOR(|) XL_LIFT_OPERATOR(^) XL_LIFT_OPERATOR(<<) XL_LIFT_OPERATOR(>>)
XL_LIFT_1(operator-, Common, -x) XL_LIFT_1(operator!, Common, !x) XL_LIFT_1(operator~, Common, ~x)
// Slots outside the tensor hold zeros, and an integer's division by zero would stop the host back end.
XL_LIFT_2(operator/, Common, kFloat<T> || y != 0 ? x / y : 0)
XL_LIFT_2(operator%, Common, y != 0 ? x % y : 0)

XL_EACH_MATH_1(XL_LIFT_MATH_1)
XL_EACH_MATH_2(XL_LIFT_MATH_2)
using xl::abs, xl::fma, xl::max, xl::min;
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

/// A 16-bit float is rounded to, and then held as an f32.
template <class T, class A>
XL_FN auto cast(const A& a) {
  return map([](typename Lifted<A>::Value x) { return widen(narrow<T>(x)); }, a);
}

[[maybe_unused]] XL_CONSTANT f32 kInfinity = __builtin_bit_cast(f32, 0x7f800000);
[[maybe_unused]] XL_CONSTANT f32 kNan = __builtin_bit_cast(f32, 0x7fffffff);

}  // namespace xl::row
