// Loads and stores by chunk. A chunk is 128 consecutive tokens, which a few lanes of one warp hold between
// them. `Chunks` is a Tile in which each row is one chunk.
//
// Chunks start at the row's first token, whatever its alignment, so that every schedule sees the same chunks.
// A row that is not aligned still gets wide accesses, because it does not matter which slot holds which of a
// chunk's tokens. Take chunks of 12 tokens and vectors of 4, in a row that starts 1 element past an aligned
// address. Its `shift` is 1, and the chunk of tokens 12 to 23 overlaps four aligned vectors:
//
//     in memory     (11) 12 13 14  |  15 16 17 18  |  19 20 21 22  |  23 (24 25 26)
//     in the slots   23  12 13 14  |  15 16 17 18  |  19 20 21 22
//
// The thread that holds the first vector loads the last one too, and merges the two. The tokens are thus
// rotated by `shift` columns, and no element moves between registers or lanes.
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/vector.cuh"
#include "requests.cuh"

namespace xl::sampling {

/// Which of the tile's chunks this thread works on.
template <class Chunks>
XL_FN u32 chunkInTile() {
  return Chunks::row(threadInTile<Chunks>(), 0);
}

/// A value for each of a thread's tokens of one chunk, such as their logits.
template <class Chunks>
struct Values {
  f32 of[Chunks::kColSlots];
};

/// One row of the launch, and the place of its tokens in the threads' slots.
template <class Spec>
struct RowPlace {
  const Arguments& arguments;
  const i64 row;
  const i64 inLogits = logitsRowOf<Spec>(arguments, row);
  /// The elements from the last aligned address to the row's first logit.
  const u32 shift = Spec::kPeelsHead
                        ? static_cast<u32>(bitCast<u64>(addressOf<typename Spec::Lead>(arguments, inLogits)) /
                                           sizeof(typename Spec::Lead::Element) % Spec::kVector)
                        : 0;
  /// With slots, `Logits::loadRequest` sets this.
  TableRow inTables{row, true};

  /// The address of the row's element `col` in a tensor.
  template <class Tensor>
  XL_FN typename Tensor::Element* addressIn(i64 col) const {
    constexpr u32 kOwn = 1U << Tensor::kIndex;
    const i64 own = (Spec::kBySlot & kOwn) != 0   ? inTables.index
                    : (Spec::kRagged & kOwn) != 0 ? inLogits
                                                  : row;
    return addressOf<Tensor>(arguments, own, col);
  }

  /// The token in this thread's slot `s` of a chunk.
  template <class Chunks>
  XL_FN u32 tokenAt(u32 chunk, int s) const {
    const u32 unwrapped = Chunks::col(threadInTile<Chunks>(), s) - shift;
    const bool mayWrap = Spec::kPeelsHead && (!Chunks::kColsAdd || s < Spec::kVector);
    return chunk * Chunks::kCols + (mayWrap ? unwrapped % Chunks::kCols : unwrapped);
  }

  /// Replaces the value of `token` by `changed(value)`, if this thread has that token in this chunk. A layout
  /// is linear, so one xor removes the thread's part of the column, and each slot is compared with a
  /// constant.
  template <class Chunks, class Changed>
  XL_FN void change(Values<Chunks>& values, u32 chunk, u32 token, Changed changed) const {
    if (token / Chunks::kCols != chunk) return;
    const u32 ofSlot = ((token + shift) % Chunks::kCols) ^ Chunks::col(threadInTile<Chunks>(), 0);
    // The other lanes wait meanwhile, so a branch first finds the vector.
    constexpr int kVector = Spec::kVector;
    XL_UNROLL
    for (int first = 0; first < Chunks::kColSlots; first += kVector) {
      if (ofSlot / kVector != static_cast<u32>(Chunks::col(0, first)) / kVector) continue;
      keepStoresInOrder();
      XL_UNROLL
      for (int s = first; s < first + kVector; ++s) {
        if (ofSlot == static_cast<u32>(Chunks::col(0, s))) values.of[s] = changed(values.of[s]);
      }
    }
  }
};

/// A thread's elements of one chunk of a tensor that has an element for each token.
template <class Spec, class Chunks, class Tensor>
class ChunkFragment {
  using Element = typename Tensor::Element;
  static constexpr int kAccess = Tensor::kAccess;
  static constexpr int kAccesses = Chunks::kColSlots / kAccess;
  static constexpr bool kMayStraddle = kAccess > 1 && Spec::kEdgeCols > 0;
  /// The accesses that load the vector past the chunk's last column.
  static constexpr int kExtras = kAccess > 1 && Spec::kPeelsHead ? Spec::kVector / kAccess : 0;
  using Part = Vector<Element, kAccess>;

 public:
  /// Tokens from `end` on are not read, and get `fill`. Nothing before the row is read either.
  XL_FN void load(const RowPlace<Spec>& place, u32 chunk, u32 end, Element fill = {}) {
    if constexpr (kPresent<Tensor>) {
      const u32 wholeEnd = greater<u32>(end, kAccess - 1) - (kAccess - 1);
      forEachAccess(place, chunk, [&](int i, u32 token, const Element* address) {
        const bool isNeeded = i < kAccesses || !Chunks::kColsAdd || colOf(0) == 0;
        parts_[i] = Part::load(isNeeded && token < wholeEnd, address, fill);
      });
      if constexpr (kMayStraddle) loadEdges(place, chunk, end, fill);
    }
  }

  /// Starts to bring a chunk into the L2 cache. The chunk's lanes share its sectors of 32 bytes.
  XL_FN static void prefetch(const RowPlace<Spec>& place, u32 chunk, u32 end) {
    if constexpr (kPresent<Tensor>) {
      const u32 first =
          chunk * Chunks::kCols + Chunks::indexInRow(threadInTile<Chunks>()) * Chunks::kColSlots;
      XL_UNROLL
      for (u32 i = 0; i < Chunks::kColSlots; i += 32 / sizeof(Element))
        prefetchIf(first + i < end, place.template addressIn<Tensor>(i64{first} + i));
    }
  }

  /// Writes `value(s)` for each slot whose token is before `end`.
  template <class Value>
  XL_FN static void store(const RowPlace<Spec>& place, u32 chunk, u32 end, Value value) {
    forEachAccess(place, chunk, [&](int i, u32 token, Element* address) {
      if (i >= kAccesses) return;
      const Part part = Part::of([&](int j) { return value(i * kAccess + j); });
      const bool isWhole = (kExtras == 0 || colOf(i) >= place.shift) && token + kAccess <= end;
      part.store(isWhole, address);
      if (isWhole) return;
      XL_UNROLL
      for (int j = 0; j < kAccess; ++j) {
        if (const u32 own = place.template tokenAt<Chunks>(chunk, i * kAccess + j); kMayStraddle && own < end)
          *place.template addressIn<Tensor>(own) = part.element(j);
      }
    });
  }

  /// The element of the token in slot `s`.
  XL_FN Wide<Element> at(const RowPlace<Spec>& place, int s) const {
    const int i = s / kAccess;
    Part part = parts_[i];
    if constexpr (kExtras > 0) {
      if (Chunks::kColsAdd && i >= kExtras) return part[s % kAccess];
      using Word = typename Part::Word;
      constexpr int kWordBits = 8 * sizeof(Word), kElementBits = 8 * sizeof(Element);
      const int wrappedBits = static_cast<int>(place.shift - colOf(i)) * kElementBits;
      XL_UNROLL
      for (int w = 0; w < Part::kWords; ++w) {
        const int bits = lesser(greater(wrappedBits - w * kWordBits, 0), kWordBits);
        const auto mask = static_cast<Word>((u64{1} << bits) - 1);
        Word& word = part.packet.words[w];
        word = static_cast<Word>((word & ~mask) | (parts_[kAccesses + i % kExtras].packet.words[w] & mask));
      }
    }
    return part[s % kAccess];
  }

 private:
  XL_FN static u32 colOf(int i) {
    return i < kAccesses ? Chunks::col(threadInTile<Chunks>(), i * kAccess)
                         : Chunks::kCols + (i - kAccesses) * kAccess;
  }

  /// Calls `access(i, token, address)` with the first token of each access. Before the row's start, that
  /// token wraps round to nearly 2^32.
  template <class Access>
  XL_FN static void forEachAccess(const RowPlace<Spec>& place, u32 chunk, Access access) {
    const u32 first = chunk * Chunks::kCols + colOf(0);
    Element* const start = place.template addressIn<Tensor>(i64{first} - place.shift);
    XL_UNROLL
    for (int i = 0; i < kAccesses + kExtras; ++i) {
      int distance = Chunks::kColsAdd && i < kAccesses ? Chunks::col(0, i * kAccess)
                                                       : static_cast<int>(colOf(i) - colOf(0));
      if (Spec::kPeelsHead && kAccess == 1 && (!Chunks::kColsAdd || i < Spec::kVector) &&
          colOf(i) < place.shift)
        distance += Chunks::kCols;
      access(i, first - place.shift + distance, start + Tensor::colOffset(place.arguments, distance));
    }
  }

  /// A vector that straddles the row's start or `end` is read one element at a time.
  XL_FN void loadEdges(const RowPlace<Spec>& place, u32 chunk, u32 end, Element fill) {
    const u32 head = -(place.shift % kAccess), tail = end - (end + place.shift) % kAccess;
    const bool hasHead = head != 0 && chunk == 0;
    const bool hasTail =
        tail != end && (tail + kAccess - 1 - chunk * Chunks::kCols < Chunks::kCols + kAccess - 1);
    if (!hasHead && !hasTail) return;
    XL_NO_UNROLL
    for (u32 edge = hasHead ? head : tail;; edge = tail) {
      const Element* const address = place.template addressIn<Tensor>(static_cast<i32>(edge));
      const Part part = kSame<Chunks, typename Spec::RereadTile> ? loadSinglyByCall(address, edge, end, fill)
                                                                 : loadSingly(address, edge, end, fill);
      forEachAccess(place, chunk, [&](int i, u32 token, const Element* /*address*/) {
        if (token == edge) parts_[i] = part;
      });
      if (kExtras == 0 || edge == tail || !hasTail) return;
    }
  }

  XL_FN static Part loadSingly(const Element* address, u32 first, u32 end, Element fill) {
    return Part::of([&](int j) { return Vector<Element, 1>::load(first + j < end, address + j, fill)[0]; });
  }
  /// The later reads have six copies of `load` between them, and at most two of a row's vectors come here.
  /// A call costs those vectors little, and saves the compiler five copies of this code.
  XL_OUT_OF_LINE static Part loadSinglyByCall(const Element* address, u32 first, u32 end, Element fill) {
    return loadSingly(address, first, end, fill);
  }

  Part parts_[kAccesses + kExtras];
};

}  // namespace xl::sampling
