// `partner<mask>(x)`, which gives each element the value of x at the column `col ^ mask`, as RoPE needs.
//
// The layout is linear, so the partner of the element in (thread, register) lies in (thread ^ t, register ^
// g), where t and g depend on the mask alone. The host finds them by inverting the layout, and prints them as
// the Spec's `Partners`. For example, take a row of 128 columns on 8 lanes, where each lane has two vectors
// of 8. The mask 64 has t = 0 and g = 8, so that partner costs nothing. The mask 32 has t = 4 and g = 0,
// which takes one shuffle for each element. If t reaches another warp or block, the values go through shared
// memory.
#pragma once

#include "../tile/contracts.cuh"
#include "by_pass.cuh"

namespace xl::row {

/// The element that a thread holds in the register `reg ^ kRegister`, or 0 if that is outside the row.
template <class X, int kRegister>
struct InOtherRegister : Composite<X> {
  using Value = typename X::Value;

  XL_FN Value operator()(int r, int s) const {
    constexpr int kColSlots = X::Engine::Tile::kColSlots;
    const int otherRow = r ^ kRegister / kColSlots, otherSlot = s ^ kRegister % kColSlots;
    return this->engine().holds(otherRow, otherSlot) ? itemOf<0>(*this)(otherRow, otherSlot) : Value{};
  }
};

/// The partner of every element, if the row is no longer than the mask.
template <class Engine, class T>
struct NoPartner : Source<Engine, kByColumn> {
  using Value = T;
  XL_FN T operator()(int /*r*/, int /*s*/) const { return {}; }
};

template <int kMask, class X>
XL_FN auto partner(const X& x) {
  static_assert(Lifted<X>::kByElement && (X::kReads & kByPlace) == 0, "partner takes a value by element");
  using Engine = typename X::Engine;
  using Partners = typename Engine::Partners;
  using T = typename X::Value;
  static_assert(kPresent<Partners>, "partner needs a spec with a partnerGroupSize");
  static_assert(kMask >= 0 && kMask < Partners::kGroup, "partner's mask must be below the partnerGroupSize");
  if constexpr (kMask >= Partners::kCols) {
    return NoPartner<Engine, T>{&x.engine()};
  } else {
    const InOtherRegister<X, Partners::reg(kMask)> sent{{{x}}};
    if constexpr (Partners::thread(kMask) == 0) {
      return sent;
    } else {
      return byPass<T>(
          [](BySlot<Engine, T>& slots, const auto& own) {
            XL_UNROLL
            for (int i = 0; i < Engine::kRowSlots * Engine::kSlots; ++i)
              slots[i] = own(i / Engine::kSlots, i % Engine::kSlots);
            own.engine().template exchangeWith<Partners::thread(kMask)>(slots);
          },
          sent);
    }
  }
}

}  // namespace xl::row
