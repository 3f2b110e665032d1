// The gradient of the logits, from the forward pass's output y and that output's gradient g.
#pragma once

#include "../tile/exp_sum.cuh"
#include "summing.cuh"

namespace xl {

/// y * (g - sum(y * g)), or for the log form g - exp(y) * sum(g); times the forward pass's scale.
template <class Spec, bool kLog>
class SoftmaxBackward : public Summing<Spec> {
  using Real = typename Spec::Real;
  using Summing<Spec>::window_;

 public:
  using Summing<Spec>::Summing;

  XL_FN void load() {
    y_.load(window_);
    g_.load(window_);
  }

  XL_FN Real partial(int r) const {
    return this->dot([&](int s) { return kLog ? 1 : y_(r, s); }, [&](int s) { return g_(r, s); });
  }

  XL_FN void store(const Real (&sums)[Spec::Tile::kRowSlots]) {
    y_.repack(sums[0]);
    g_.repack(sums[0]);
    Real scales[Spec::Tile::kRowSlots];
    XL_UNROLL
    for (int r = 0; r < Spec::Tile::kRowSlots; ++r)
      scales[r] = scaleOf<Spec>(window_.arguments, window_.row(r));
    Fragment<Spec, typename Spec::Output>::store(window_, [&](int r, int s) {
      const Real y = y_(r, s);
      const Real g = g_(r, s);
      if (!kLog) return scales[r] * (g - sums[r]) * y;
      const Real root = Decay<Real>{1}.root(y);
      return scales[r] * fma(-sums[r] * root, root, g);
    });
  }

 private:
  Fragment<Spec, typename Spec::Input> y_;
  Fragment<Spec, typename Spec::Gradient> g_;
};

}  // namespace xl
