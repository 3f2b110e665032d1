// The loads and stores that `DeviceHeader::addLoad` and `addStore` generate. `Spec` has the Tile of the
// caller's layout, the Element type, the vector width kVector, and the Maps between the caller's registers
// and the Tile's slots (header/tiles.cpp).
#pragma once

#include "../tile/registers.cuh"

namespace xl {

template <class Spec>
class BlockAccess {
  using Tile = typename Spec::Tile;
  using T = typename Spec::Element;
  using Held = Slots<Spec, T>;
  using Vec = Packet<T, Spec::kVector>;

 public:
  template <int kRegisters>
  XL_FN static void load(T (&registers)[kRegisters], const T* tile, i64 rowStride, int rows, int cols,
                         T fill) {
    Held held;
    forEachAccess(
        tile, rowStride, rows, cols,
        [&](int first, i64 offset) {
          const Vec vec = *reinterpret_cast<const Vec*>(tile + offset);
          XL_UNROLL
          for (int i = 0; i < Spec::kVector; ++i) held.values[first + i] = vec.words[i];
        },
        [&](int slot, i64 offset, bool inside) {
          held.values[slot] = fill;
          if (inside) held.values[slot] = tile[offset];
        });
    held.copyTo(registers);
  }

  template <int kRegisters>
  XL_FN static void store(const T (&registers)[kRegisters], T* tile, i64 rowStride, int rows, int cols) {
    if (Tile::copy(threadInBlock()) != 0) return;
    const Held held = Held::of(registers);
    forEachAccess(
        tile, rowStride, rows, cols,
        [&](int first, i64 offset) {
          Vec vec;
          XL_UNROLL
          for (int i = 0; i < Spec::kVector; ++i) vec.words[i] = held.values[first + i];
          *reinterpret_cast<Vec*>(tile + offset) = vec;
        },
        [&](int slot, i64 offset, bool inside) {
          if (inside) tile[offset] = held.values[slot];
        });
  }

 private:
  /// Calls `vector` for each of the thread's vectors if the tile is whole and aligned, and otherwise calls
  /// `single` for each of its elements.
  template <class Vector, class Single>
  XL_FN static void forEachAccess(const T* tile, i64 rowStride, int rows, int cols, Vector vector,
                                  Single single) {
    const int thread = threadInBlock();
    const auto offsetOf = [&](int slot) {
      return Tile::row(thread, slot) * rowStride + Tile::col(thread, slot);
    };
    const u64 starts = bitCast<u64>(tile) | (Tile::kRows > 1 ? rowStride * sizeof(T) : 0);
    if (rows >= Tile::kRows && cols >= Tile::kCols && starts % sizeof(Vec) == 0) {
      XL_UNROLL
      for (int slot = 0; slot < Held::kCount; slot += Spec::kVector) vector(slot, offsetOf(slot));
    } else {
      XL_UNROLL
      for (int slot = 0; slot < Held::kCount; ++slot) {
        single(slot, offsetOf(slot), Tile::row(thread, slot) < rows && Tile::col(thread, slot) < cols);
      }
    }
  }
};

}  // namespace xl
