// The operations that give one value a row.
#pragma once

#include "../tile/exp_sum.cuh"

namespace xl {

/// A reduction given by a Rule: a State, its `identity()`, `map(x, col)`, `combine(a, b)` and `finish(a, n)`.
/// A Rule that maps some element to the identity names it as `neutral()`, which spares masking the edges.
template <class Spec, class Rule>
class Fold {
 public:
  using State = typename Rule::State;

  XL_FN explicit Fold(const Window<Spec>& window) : window_(window) {}
  XL_FN void load() { input_.load(window_, Rule::neutral()); }
  XL_FN static State identity() { return Rule::identity(); }
  XL_FN static State combine(int /*r*/, State a, State b) { return Rule::combine(a, b); }
  XL_FN auto result(State state) const { return Rule::finish(state, window_.cols()); }

  XL_FN State partial(int r) const {
    State mapped[Window<Spec>::kSlots];
    XL_UNROLL
    for (int s = 0; s < Window<Spec>::kSlots; ++s) {
      const bool counts = Rule::kHasNeutral || (window_.hasRow(r) && window_.holds(r, s));
      mapped[s] = counts ? Rule::map(input_(r, s), window_.col(r, s)) : identity();
    }
    return foldPairwise<Window<Spec>::kSlots>(mapped, [](State a, State b) { return Rule::combine(a, b); });
  }

 protected:
  const Window<Spec>& window_;
  Fragment<Spec, typename Spec::Input> input_;
};

/// Integers wrap.
template <class Spec>
struct Sum {
  using Element = typename Spec::Input::Element;
  using State = If<kFloat<Element>, typename Spec::Real, typename Spec::Integer>;
  static constexpr bool kHasNeutral = true;
  XL_FN static Element neutral() { return {}; }
  XL_FN static State identity() { return 0; }
  XL_FN static State map(Wide<Element> x, i64 /*col*/) { return static_cast<State>(x); }
  XL_FN static State combine(State a, State b) { return a + b; }
  XL_FN static State finish(State a, i64 /*n*/) { return a; }
};

template <class Spec, class State = typename Sum<Spec>::State>
struct SumOfSquares : Sum<Spec> {
  XL_FN static State map(State x, i64 /*col*/) { return x * x; }
};

template <class Spec, class State = typename Sum<Spec>::State>
struct Mean : Sum<Spec> {
  XL_FN static State finish(State a, i64 n) { return a / static_cast<State>(n); }
};

template <class Spec, class State = typename Sum<Spec>::State>
struct Product : Sum<Spec> {
  XL_FN static auto neutral() { return narrow<typename Spec::Input::Element>(1); }
  XL_FN static State identity() { return 1; }
  XL_FN static State combine(State a, State b) { return a * b; }
};

template <class Spec, bool kMax>
struct Extreme {
  using Element = typename Spec::Input::Element;
  using State = Wide<Element>;
  static constexpr bool kHasNeutral = true;
  XL_FN static Element neutral() { return kMax ? lowest<Element>() : highest<Element>(); }
  XL_FN static State identity() { return widen(neutral()); }
  XL_FN static State map(State x, i64 /*col*/) { return x; }
  XL_FN static State combine(State a, State b) { return kMax ? maxOrNan(a, b) : minOrNan(a, b); }
  XL_FN static State finish(State a, i64 /*n*/) { return a; }
};

/// The column of the first NaN, or else of the first extreme. A filler slot can only tie, and never with a
/// lower column than the true answer, which is then 0.
template <class Spec, bool kMax>
class ArgExtreme : public Fold<Spec, Extreme<Spec, kMax>> {
  using Rule = Extreme<Spec, kMax>;
  using Value = typename Rule::State;
  using Col = typename Spec::Col;

 public:
  struct State {
    Value value;
    Col col;
  };

  using Fold<Spec, Rule>::Fold;
  XL_FN static State identity() { return {Rule::identity(), highest<Col>()}; }
  XL_FN static Col result(const State& state) { return state.col; }

  XL_FN static State combine(int /*r*/, const State& a, const State& b) {
    const Value best = Rule::combine(a.value, b.value);
    const auto colOf = [&](const State& s) {
      return s.value == best || s.value != s.value ? s.col : highest<Col>();
    };
    return {best, lesser(colOf(a), colOf(b))};
  }

  XL_FN State partial(int r) const {
    const Value best = kMax ? this->input_.max(r) : Fold<Spec, Rule>::partial(r);
    if (best != best) return {best, firstCol(r, [](Value x) { return x != x; })};
    return {best, firstCol(r, [&](Value x) { return x == best; })};
  }

 private:
  template <class Test>
  XL_FN Col firstCol(int r, Test test) const {
    Col nearest = highest<Col>();
    XL_UNROLL
    for (int s = Window<Spec>::kSlots - 1; s >= 0; --s) {
      if (test(this->input_(r, s))) nearest = lesser(nearest, this->window_.distance(r, s));
    }
    return this->window_.col(r, 0) + nearest;
  }
};

template <class Spec>
class LogSumExp : public Fold<Spec, Extreme<Spec, true>> {
  using Real = typename Spec::Real;

 public:
  using State = ExpSum<Real>;

  using Fold<Spec, Extreme<Spec, true>>::Fold;
  XL_FN static State identity() { return State::none(); }
  XL_FN static State combine(int /*r*/, const State& a, const State& b) { return State::combine(a, b, {1}); }
  XL_FN static Real result(const State& state) { return state.logSumExp(1); }
  XL_FN State partial(int r) const {
    return State::template of<Window<Spec>::kSlots, true>([&](int s) -> Real { return this->input_(r, s); },
                                                          this->input_.max(r), {1});
  }
};

/// Two passes over a thread's registers, then Chan's update between threads. A mean is measured from one of
/// its elements, so that it keeps its precision when the spread is far below the magnitude.
template <class Spec>
class Variance {
  using Real = typename Spec::Real;
  static constexpr int kSlots = Window<Spec>::kSlots;

 public:
  struct State {
    Real count;
    Real pivot;
    Real mean;  ///< Less the pivot.
    Real squares;
  };

  XL_FN explicit Variance(const Window<Spec>& window) : window_(window) {}
  XL_FN static State identity() { return {0, 0, 0, 0}; }
  XL_FN void load() { input_.load(window_); }

  XL_FN State partial(int r) const {
    Real pivot = 0;
    XL_UNROLL
    for (int s = kSlots - 1; s >= 0; --s) pivot = window_.holds(r, s) ? input_(r, s) : pivot;
    const auto sumOf = [&](auto term) {
      return foldSlots<kSlots>(
          [&](int s) -> Real { return window_.holds(r, s) ? term(input_(r, s) - pivot) : 0; },
          [](Real a, Real b) { return a + b; });
    };
    const Real count = sumOf([](Real /*x*/) { return Real{1}; });
    const Real mean = sumOf([](Real x) { return x; }) / greater<Real>(count, 1);
    return {count, pivot, mean, sumOf([&](Real x) { return (x - mean) * (x - mean); })};
  }

  XL_FN static State combine(int /*r*/, const State& a, const State& b) {
    const Real count = a.count + b.count;
    const Real pivot = a.count > 0 ? a.pivot : b.pivot;
    const Real gap = (b.count > 0 ? b.pivot - pivot : 0) + (b.mean - a.mean);
    const Real shift = gap * (b.count / greater<Real>(count, 1));
    return {count, pivot, a.mean + shift, fma(gap * a.count, shift, a.squares + b.squares)};
  }

  XL_FN Real result(const State& state) const {
    const auto count = window_.cols();
    const auto freedom = static_cast<Real>(count + window_.arguments.addend);
    return count > 0 ? state.squares / greater<Real>(freedom, 0) : notANumber<Real>();
  }

 private:
  const Window<Spec>& window_;
  Fragment<Spec, typename Spec::Input> input_;
};

}  // namespace xl
