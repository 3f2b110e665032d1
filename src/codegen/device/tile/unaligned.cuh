// Loads a Vector from an address that is not aligned to the Vector's size.
//
// The elements are cut into aligned pieces whose sizes are the same at any address: a half of the Vector, a
// quarter, and so on, and then the smallest size once more. Only their places depend on the address. So there
// is no branch, no exchange between lanes, and no read of a byte outside the Vector. The pieces share their
// sectors with those of neighbouring lanes, and the L1 cache fetches each sector once.
//
// For example, take the 8 bf16 elements a to h, of which `d` is the first on an 8-byte boundary. The pieces
// are [d e f g], [b c], [a] and [h]. The two smallest make [a h]. Each larger piece is then inserted where it
// belongs, which gives [a b c h] and then [a b c d e f g h]. That takes 4 loads and 13 other instructions.
#pragma once

#include "vector.cuh"

namespace xl {

/// Returns the first `at` elements of `outer`, then those of `inner`, and then the rest of `outer`.
template <class T, int kSize>
XL_FN Vector<T, 2 * kSize> inserted(Vector<T, kSize> outer, Vector<T, kSize> inner, u32 at) {
  using Half = Unsigned<sizeof(outer)>;
  constexpr u32 kBits = 8 * sizeof(Half);
  const u32 shift = at * 8 * sizeof(T);
  const auto before = static_cast<Half>((Half{1} << shift) - 1);
  const auto ends = bitCast<Half>(outer);
  const auto middle = bitCast<Half>(inner);
  const Packet<Half, 2> both{{static_cast<Half>((ends & before) | middle << shift),
                              static_cast<Half>((middle >> -shift % kBits & before) | (ends & ~before))}};
  return bitCast<Vector<T, 2 * kSize>>(both);
}

/// Loads the `kSize` elements at `address`, which is aligned only to `kAccess` elements. `head` counts the
/// elements before the first one that is aligned to `kSize`. `wanted` and `fill` are as for `Vector::load`.
/// The recursion lowers `kCount`, and then returns only the elements that are in no larger piece.
template <int kSize, int kAccess, int kCount = kSize, class T, class Fill>
XL_FN Vector<T, kCount> loadUnaligned(bool wanted, const T* address, u32 head, Fill fill) {
  if constexpr (kCount == kAccess) {
    return Vector<T, kCount>::load(wanted, address + (kSize - kCount), fill);
  } else {
    constexpr u32 kPiece = kCount / 2;
    const u32 before = head & (kPiece - kAccess);
    const u32 offset = before + ((head & kPiece) != 0 ? 0 : kSize - kCount);
    const auto piece = Vector<T, kPiece>::load(wanted, address + offset, fill);
    return inserted(loadUnaligned<kSize, kAccess, kPiece>(wanted, address, head, fill), piece, before);
  }
}

}  // namespace xl
