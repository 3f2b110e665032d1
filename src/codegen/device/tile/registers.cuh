// Permutations of a thread's own registers, which device functions use to go between the caller's layout and
// a Tile's.
//
// The template parameter `Map` is a linear map from a register and a thread to a register: `ofRegister(reg) ^
// ofThread(thread)`. `kThreadBits` has the bits that `ofThread` can set. print/tile.cpp prints it.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

template <class Map>
XL_FN int apply(int reg) {
  return Map::ofRegister(reg) ^ Map::ofThread(threadInBlock());
}

/// Sets to[i] = from[apply<Map>(i)]. The thread's part of the Map is applied by conditional swaps, since an
/// index that is known only at run time would put the array in local memory.
template <class Map, class T, int kFrom, int kTo>
XL_FN void pick(const T (&from)[kFrom], T (&to)[kTo]) {
  T values[kFrom];
  XL_UNROLL
  for (int i = 0; i < kFrom; ++i) values[i] = from[i];
  const int flips = Map::ofThread(threadInBlock());
  XL_UNROLL
  for (int bit = 0; bit < 16; ++bit) {
    if ((Map::kThreadBits >> bit & 1) == 0) continue;
    const bool flipped = (flips >> bit & 1) != 0;
    XL_UNROLL
    for (int i = 0; i < kFrom; ++i) {
      const int other = (i | 1 << bit) % kFrom;
      if (other == i) continue;
      const T low = values[i];
      const T high = values[other];
      values[i] = flipped ? high : low;
      values[other] = flipped ? low : high;
    }
  }
  XL_UNROLL
  for (int i = 0; i < kTo; ++i) to[i] = values[Map::ofRegister(i)];
}

/// A thread's elements of a tile, in the order of the Tile's slots. The Spec's Maps `ToSlots` and `FromSlots`
/// convert from and to the order of the caller's registers.
template <class Spec, class T>
struct Slots {
  using Tile = typename Spec::Tile;
  static constexpr int kCount = Tile::kRowSlots * Tile::kColSlots;
  T values[kCount];

  template <int kRegisters>
  XL_FN static Slots of(const T (&registers)[kRegisters]) {
    Slots slots;
    pick<typename Spec::ToSlots>(registers, slots.values);
    return slots;
  }
  template <int kRegisters>
  XL_FN void copyTo(T (&registers)[kRegisters]) const {
    pick<typename Spec::FromSlots>(values, registers);
  }

  XL_FN T& operator()(int r, int s) { return values[r * Tile::kColSlots + s]; }
  XL_FN const T& operator()(int r, int s) const { return values[r * Tile::kColSlots + s]; }
  XL_FN static int row(int r) { return Tile::row(threadInBlock(), r * Tile::kColSlots); }
  XL_FN static int col(int r, int s) { return Tile::col(threadInBlock(), r * Tile::kColSlots + s); }
};

struct Position {
  int row;
  int col;
};

/// The scratch of a function that needs none.
struct NoScratch {};

}  // namespace xl
