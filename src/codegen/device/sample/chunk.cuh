// Loads and stores by chunk. A chunk is 128 consecutive tokens, which a few lanes of one warp hold between
// them. `Chunks` is a Tile in which each row is one chunk.
//
// Chunks start at the row's first token, whatever its alignment, so that every schedule sees the same chunks.
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/vector.cuh"

namespace xl::sampling {

/// Which of the tile's chunks this thread works on.
template <class Chunks>
XL_FN u32 chunkInTile() {
  return Chunks::row(threadInTile<Chunks>(), 0);
}

/// The token in this thread's slot `s` of a chunk.
template <class Chunks>
XL_FN u32 tokenAt(u32 chunk, int s) {
  return chunk * Chunks::kCols + Chunks::col(threadInTile<Chunks>(), s);
}

/// A thread's elements of one chunk of a tensor that has an element for each token.
template <class Spec, class Chunks, class Tensor>
class ChunkFragment {
  using Element = typename Tensor::Element;
  static constexpr int kAccess = Tensor::kAccess;
  static constexpr int kAccesses = Chunks::kColSlots / kAccess;
  static constexpr bool kMayStraddle = kAccess > 1 && Spec::kEdgeCols > 0;
  using Part = Vector<Element, kAccess>;

 public:
  /// Tokens from `end` on are not read, and get `fill`. A vector that straddles `end` is read one element at
  /// a time.
  XL_FN void load(const Arguments& arguments, i64 row, u32 chunk, u32 end, Element fill = {}) {
    if constexpr (kPresent<Tensor>) {
      forEachAccess(arguments, row, chunk, [&](int i, u32 token, const Element* address) {
        parts_[i] = Part::load(token + kAccess <= end, address, fill);
      });
      if (!kMayStraddle || end % kAccess == 0 || end / Chunks::kCols != chunk) return;
      forEachAccess(arguments, row, chunk, [&](int i, u32 token, const Element* address) {
        if (token != end - end % kAccess) return;
        parts_[i] =
            Part::of([&](int j) { return Vector<Element, 1>::load(token + j < end, address + j, fill)[0]; });
      });
    }
  }

  /// Writes `value(s)` for each slot whose token is before `end`.
  template <class Value>
  XL_FN static void store(const Arguments& arguments, i64 row, u32 chunk, u32 end, Value value) {
    forEachAccess(arguments, row, chunk, [&](int i, u32 token, Element* address) {
      const Part part = Part::of([&](int j) { return value(i * kAccess + j); });
      part.store(token + kAccess <= end, address);
      if (!kMayStraddle || token != end - end % kAccess) return;
      XL_UNROLL
      for (int j = 0; j < kAccess; ++j) {
        if (token + j < end) address[j] = narrow<Element>(part[j]);
      }
    });
  }

  XL_FN Wide<Element> operator[](int s) const { return parts_[s / kAccess][s % kAccess]; }

 private:
  template <class Access>
  XL_FN static void forEachAccess(const Arguments& arguments, i64 row, u32 chunk, Access access) {
    const u32 first = tokenAt<Chunks>(chunk, 0);
    Element* const start = addressOf<Tensor>(arguments, row, first);
    XL_UNROLL
    for (int i = 0; i < kAccesses; ++i) {
      const int distance = Chunks::kColsAdd ? Chunks::col(0, i * kAccess)
                                            : static_cast<int>(tokenAt<Chunks>(chunk, i * kAccess) - first);
      access(i, first + distance, start + Tensor::colOffset(arguments, distance));
    }
  }

  Part parts_[kAccesses];
};

}  // namespace xl::sampling
