// x / sqrt(mean(x^2) + epsilon) * weight.
#pragma once

#include "summing.cuh"

namespace xl {

template <class Spec>
class RmsNorm : public Summing<Spec> {
  using Real = typename Spec::Real;
  using Summing<Spec>::window_;

 public:
  using Summing<Spec>::Summing;

  XL_FN void load() { input_.load(window_); }

  XL_FN Real partial(int r) const {
    const auto x = [&](int s) { return input_(r, s); };
    return this->dot(x, x);
  }

  XL_FN void store(const Real (&squares)[Spec::Tile::kRowSlots]) {
    input_.repack(squares[0]);
    Fragment<Spec, typename Spec::Weights> weights;
    weights.load(window_);
    const auto epsilon = static_cast<Real>(window_.arguments.addend);
    Real factors[Spec::Tile::kRowSlots];
    XL_UNROLL
    for (int r = 0; r < Spec::Tile::kRowSlots; ++r)
      factors[r] = 1 / sqrt(squares[r] / window_.cols() + epsilon);
    Fragment<Spec, typename Spec::Output>::store(window_, [&](int r, int s) {
      const Real normalized = input_(r, s) * factors[r];
      return kPresent<typename Spec::Weights> ? normalized * static_cast<Real>(weights(r, s)) : normalized;
    });
  }

 private:
  Fragment<Spec, typename Spec::Input> input_;
};

}  // namespace xl
