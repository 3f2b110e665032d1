// Loads a chunk's part of a bitmask, which has one bit for each token in words of 32 bits. chunk.cuh says
// which tokens a thread holds.
#pragma once

#include "chunk.cuh"

namespace xl::sampling {

/// The word that has the bit of `token`, or 0 if the token is not before `end`.
template <class Bitmask, class Spec>
XL_FN u32 wordOf(const RowPlace<Spec>& place, u32 token, u32 end) {
  if constexpr (kPresent<Bitmask>) {
    return static_cast<u32>(loadVector<1>(token < end, place.template addressIn<Bitmask>(token / 32))[0]);
  } else {
    return 0;
  }
}

/// The words with the bits of a thread's tokens. In a row that is not aligned, a vector's bits may go on into
/// the next word, or wrap round to the chunk's first word.
template <class Spec, class Chunks, class Bitmask>
class ChunkBits {
  static constexpr int kVector = Spec::kVector, kVectors = Chunks::kColSlots / kVector;

  /// Whether the thread's vectors are one word apart, as they are in the usual layout. The word after each
  /// vector's own is then the next vector's, and is not loaded twice.
  XL_FN static constexpr bool areWordApart() {
    bool are = Chunks::kColsAdd && kVectors * 32 == Chunks::kCols;
    for (int i = 0; i < kVectors; ++i) are &= Chunks::col(0, i * kVector) == 32 * i;
    return are;
  }
  static constexpr bool kLoadsNext = Spec::kPeelsHead && !areWordApart();

 public:
  XL_FN void load(const RowPlace<Spec>& place, u32 chunk, u32 end) {
    if constexpr (kPresent<Bitmask>) {
      XL_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const u32 first = place.template tokenAt<Chunks>(0, i * kVector) / 32 * 32;
        words_[i] = wordOf<Bitmask>(place, chunk * Chunks::kCols + first, end);
        if constexpr (kLoadsNext)
          words_[kVectors + i] =
              wordOf<Bitmask>(place, chunk * Chunks::kCols + (first + 32) % Chunks::kCols, end);
      }
    }
  }

  /// Returns a word whose bit 0 belongs to the token in slot `s`.
  XL_FN u32 from(const RowPlace<Spec>& place, int s) const {
    if constexpr (!kPresent<Bitmask>) return 0;
    const int i = s / kVector;
    const u64 next = Spec::kPeelsHead ? words_[kLoadsNext ? kVectors + i : (i + 1) % kVectors] : 0;
    const u32 shift = place.template tokenAt<Chunks>(0, i * kVector) % 32;
    return static_cast<u32>((next << 32 | words_[i]) >> shift) >> s % kVector;
  }

 private:
  u32 words_[kLoadsNext ? 2 * kVectors : kVectors];
};

}  // namespace xl::sampling
