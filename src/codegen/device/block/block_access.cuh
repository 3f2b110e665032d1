// Loads and stores of a tile, for a caller's kernel.
#pragma once

#include "../tile/registers.cuh"

namespace xl {

template <class Spec>
class BlockAccess {
  using Tile = typename Spec::Tile;
  using T = typename Spec::Element;
  using Held = Slots<Spec, T>;
  using Run = Packet<T, Spec::kVector>;

 public:
  template <int kRegisters>
  XL_FN static void load(T (&registers)[kRegisters], const T* tile, i64 rowStride, int rows, int cols,
                         T fill) {
    Held held;
    forEachAccess(
        tile, rowStride, rows, cols,
        [&](int first, i64 offset) {
          const Run run = *reinterpret_cast<const Run*>(tile + offset);
          XL_UNROLL
          for (int i = 0; i < Spec::kVector; ++i) held.values[first + i] = run.words[i];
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
          Run run;
          XL_UNROLL
          for (int i = 0; i < Spec::kVector; ++i) run.words[i] = held.values[first + i];
          *reinterpret_cast<Run*>(tile + offset) = run;
        },
        [&](int slot, i64 offset, bool inside) {
          if (inside) tile[offset] = held.values[slot];
        });
  }

 private:
  /// A whole, aligned tile moves in vectors, and any other one element at a time.
  template <class Vector, class Single>
  XL_FN static void forEachAccess(const T* tile, i64 rowStride, int rows, int cols, Vector vector,
                                  Single single) {
    const int thread = threadInBlock();
    const auto offsetOf = [&](int slot) {
      return Tile::row(thread, slot) * rowStride + Tile::col(thread, slot);
    };
    const u64 starts = bitCast<u64>(tile) | (Tile::kRows > 1 ? rowStride * sizeof(T) : 0);
    if (rows >= Tile::kRows && cols >= Tile::kCols && starts % sizeof(Run) == 0) {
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
