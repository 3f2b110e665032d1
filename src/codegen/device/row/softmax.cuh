// Softmax and log-softmax.
#pragma once

#include "../tile/exp_sum.cuh"

namespace xl {

template <class Spec, bool kLog>
class Softmax {
  using Real = typename Spec::Real;
  using Col = typename Spec::Col;
  using Mask = typename Spec::Mask;
  static constexpr int kRowSlots = Spec::Tile::kRowSlots;
  static constexpr bool kAddsMask = kFloat<typename Mask::Element>;
  static constexpr bool kLimited = kPresent<typename Spec::Lengths> || kPresent<typename Spec::Queries>;
  /// Keeping each exponential spares computing it again, at the price of a whole register for it.
  static constexpr bool kKeepsPowers =
      !kLog && Spec::kPasses == 1 && Spec::kSlices == 1 &&
      (sizeof(typename Spec::Input::Element) == sizeof(Real) || kRowSlots * Window<Spec>::kSlots <= 40);

 public:
  using State = ExpSum<Real>;

  XL_FN explicit Softmax(const Window<Spec>& window) : window_(window) {
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      limit_[r] = lengthOf<Spec>(window.arguments, window.row(r));
      if constexpr (kPresent<typename Spec::Queries>) {
        const i64 edge =
            Spec::Queries::rowOffset(window.arguments, window.row(r)) + window.arguments.causalShift;
        limit_[r] = static_cast<Col>(lesser<i64>(limit_[r], greater<i64>(edge, 0)));
      }
    }
  }

  XL_FN void load() {
    const auto wanted = [&](int r, int s) { return Spec::kAlongRows || !isPastLimit(r, s); };
    input_.load(window_, lowest<typename Spec::Input::Element>(), wanted);
    mask_.load(window_, {}, wanted);
  }

  XL_FN static State identity() { return State::none(); }
  XL_FN State combine(int r, const State& a, const State& b) const { return State::combine(a, b, decay(r)); }
  XL_FN State partial(int r) {
    constexpr int kSlots = Window<Spec>::kSlots;
    const auto logits = [&](int s) { return logit(r, s); };
    ownMax_[r] = kLimited || kPresent<Mask> ? maxOfSlots<kSlots>(logits) : input_.max(r);
    return State::template of<kSlots, kLog>(logits, ownMax_[r], decay(r),
                                            kKeepsPowers ? powers_[r] : nullptr);
  }

  XL_FN void store(const State (&sums)[kRowSlots]) {
    input_.repack(sums[0].rest);
    Normalizer<Real, kLog> normalize[kRowSlots];
    Real factors[kRowSlots] = {};
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      const bool zeroed = Spec::kZeroesMaskedRows && sums[r].max == lowest<Real>();
      normalize[r] = Normalizer<Real, kLog>::of(zeroed ? State{0, 0} : sums[r], decay(r));
      if constexpr (kKeepsPowers) factors[r] = normalize[r](ownMax_[r]);
    }
    Fragment<Spec, typename Spec::Output>::store(window_, [&](int r, int s) {
      const Real result = kKeepsPowers ? powers_[r][s] * factors[r] : normalize[r](logit(r, s));
      return isPastLimit(r, s) ? (kLog ? lowest<Real>() : 0) : result;
    });
  }

 private:
  XL_FN bool isPastLimit(int r, int s) const {
    return kLimited && window_.distance(r, s) >= limit_[r] - window_.col(r, 0);
  }

  XL_FN Real scale(int r) const { return scaleOf<Spec>(window_.arguments, window_.row(r)); }

  /// An additive mask applies after the scale, which the logit then already has.
  XL_FN Decay<Real> decay(int r) const { return {kAddsMask ? 1 : scale(r)}; }

  XL_FN Real logit(int r, int s) const {
    Real x = input_(r, s);
    if constexpr (kAddsMask) {
      x = fma(x, scale(r), static_cast<Real>(mask_(r, s)));
    } else if constexpr (kPresent<Mask>) {
      x = mask_(r, s) != 0 ? x : lowest<Real>();
    }
    return isPastLimit(r, s) ? lowest<Real>() : x;
  }

  const Window<Spec>& window_;
  Fragment<Spec, typename Spec::Input> input_;
  Fragment<Spec, Mask> mask_;
  Col limit_[kRowSlots];
  Real ownMax_[kRowSlots];
  Real powers_[kRowSlots][Window<Spec>::kSlots];  // Relative to `ownMax_`.
};

}  // namespace xl
