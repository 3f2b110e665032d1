// A thread's share of one tensor under a Window, and the loads and stores that move it.
#pragma once

#include "vector.cuh"
#include "window.cuh"

namespace xl {

template <class Spec, class Tensor>
class Fragment {
  using Element = typename Tensor::Element;
  using Place = Window<Spec>;
  using Body = Vector<Element, Tensor::kAccess>;
  using Single = Vector<Element, 1>;
  static constexpr int kRowStep = Spec::kAlongRows ? Tensor::kAccess : 1;
  static constexpr int kColStep = Spec::kAlongRows ? 1 : Tensor::kAccess;
  static constexpr int kBodyAccesses = Place::kBodySlots / kColStep;

 public:
  /// Slots outside the tensor get `fill`, so that a reduction to which it is neutral needs no mask.
  XL_FN void load(const Place& window, Element fill = {}) {
    load(window, fill, [](int /*r*/, int /*s*/) { return true; });
  }

  /// So do those of an access that starts at a slot where `wanted(r, s)` is false.
  template <class Wanted>
  XL_FN void load(const Place& window, Element fill, Wanted wanted) {
    if constexpr (kPresent<Tensor>) {
      forEachAccess(window, [&](int r, int s, bool inside, const Element* address) {
        if (s < Place::kBodySlots) {
          body_[r / kRowStep][s / kColStep] =
              Body::template load<Spec::kReuse>(inside && wanted(r, s), address, fill);
        } else {
          fringe_[r][s - Place::kBodySlots] = Single::load(inside && wanted(r, s), address, fill);
        }
      });
    }
  }

  /// Writes `value(r, s)` to each slot.
  template <class Value>
  XL_FN static void store(const Place& window, Value value) {
    forEachAccess(window, [&](int r, int s, bool inside, Element* address) {
      const auto element = [&](int i) { return Spec::kAlongRows ? value(r + i, s) : value(r, s + i); };
      if (s < Place::kBodySlots) {
        Body::of(element).store(inside && window.owns(), address);
      } else {
        Single::of(element).store(inside && window.owns(), address);
      }
    });
  }

  XL_FN Wide<Element> operator()(int r, int s) const {
    if (s >= Place::kBodySlots) return fringe_[r][s - Place::kBodySlots][0];
    return body_[r / kRowStep][s / kColStep][r % kRowStep + s % kColStep];
  }

  /// The greatest of `kCount` slots from `first` on, or NaN. Whole words of 16-bit floats need no widening.
  template <int kCount = Place::kSlots>
  XL_FN Wide<Element> max(int r, int first = 0) const {
    constexpr int kPairs = kHalf<Element> && kColStep > 1 ? lesser(kCount, Place::kBodySlots) / 2 : 0;
    Vector<Element, kPairs == 0 ? 1 : 2> best{};
    if constexpr (kPairs > 0) {
      const auto pair = [&](int i) {
        return body_[r][(first + 2 * i) / kColStep].packet.words[(first + 2 * i) % kColStep / 2];
      };
      best.packet.words[0] =
          foldSlots<kPairs>(pair, [](u32 a, u32 b) { return maxOfPairs(Element{}, a, b); });
    }
    constexpr int kHalves = kPairs > 0 ? 2 : 0;
    return maxOfSlots<kHalves + kCount - 2 * kPairs>(
        [&](int i) { return i < kHalves ? best[i] : (*this)(r, first + 2 * kPairs + i - kHalves); });
  }

  /// Comes between two uses of the elements, with the last result of the first.
  XL_FN void repack(f32 after) {
    XL_UNROLL
    for (auto& row : body_) {
      XL_UNROLL
      for (Body& vector : row) vector.repack(after);
    }
  }

 private:
  template <class Access>
  XL_FN static void forEachAccess(const Place& window, Access access) {
    XL_UNROLL
    for (int r = 0; r < Place::kRowSlots; r += kRowStep) {
      const auto exact = [&](int s) {
        return addressOf<Tensor>(window.arguments, window.row(r), window.col(r, s));
      };
      Element* const start = exact(0);
      XL_UNROLL
      for (int i = 0; i < kBodyAccesses + Place::kFringeSlots; ++i) {
        const int s = i < kBodyAccesses ? i * kColStep : Place::kBodySlots + (i - kBodyAccesses);
        const bool isStep = Spec::kColsAreLinear && s < Place::kBodySlots;
        access(r, s, window.hasRow(r) && window.holds(r, s),
               isStep ? start + Tensor::colOffset(window.arguments, window.distance(r, s)) : exact(s));
      }
    }
  }

  Body body_[Place::kRowSlots / kRowStep][kBodyAccesses];
  Single fringe_[Place::kRowSlots][greater(Place::kFringeSlots, 1)];
};

}  // namespace xl
