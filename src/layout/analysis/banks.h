// The model of shared memory: banks of 4 bytes, which serve a warp in phases of a word from each.
#pragma once

#include "layout/algebra/span.h"
#include "xorlane/analysis.h"

namespace xorlane {

inline constexpr int kWordBits = 2;
inline constexpr int kWidestAccess = 128;

/// The log2 of the number of banks.
inline int bankBitsOf(const Target& target) {
  return target.name == "gfx950" || target.name.starts_with("gfx125") ? 6 : 5;
}

/// The log2 of an element's bytes. Throws unless it has 4 to 128 bits.
int byteBitsOf(int elementBits, std::string_view operation);

/// The lane masks that lead from a lane to the others in its phase, for accesses of 2^`accessBits` bytes.
Vectors phaseMasks(int accessBits, const Target& target, Direction direction);

/// The bases of `in`, which are none if the layout lacks that dim.
inline Vectors basesOf(const LinearLayout& layout, DimName in) {
  return layout.hasInDim(in) ? toVectors(layout.flatBases(in)) : Vectors();
}

/// What `masks` give when the lanes have these bases. Lanes that the layout lacks hold copies.
Vectors acrossLanes(const Vectors& laneBases, const Vectors& masks);

/// As `bankConflicts`, for accesses of `elements`, which the layout must allow.
BankConflicts conflictsOfAccess(const LinearLayout& toOffsets, int elements, int byteBits,
                                const Target& target, Direction direction);

/// Throws if `layout` has more lanes than a warp of `target`.
void checkLanes(const LinearLayout& layout, const Target& target, std::string_view operation);

}  // namespace xorlane
