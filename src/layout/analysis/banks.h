// The model of shared memory. Consecutive 4-byte words lie in consecutive banks, and a bank serves one word
// in each cycle. A warp's access is served in phases, each with as many lanes as could fill the banks. With
// 32 banks, an access of 4 bytes a lane has one phase of 32 lanes, and one of 16 bytes has four phases of 8.
#pragma once

#include "layout/algebra/span.h"
#include "xorlane/analysis.h"

namespace xorlane {

/// The log2 of the bytes in a bank's word.
inline constexpr int kWordBits = 2;
/// The number of bits in a thread's widest access.
inline constexpr int kWidestAccess = 128;

/// The log2 of the number of banks.
inline int bankBitsOf(const Target& target) {
  return target.name == "gfx950" || target.name.starts_with("gfx125") ? 6 : 5;
}

/// The log2 of an element's bytes. Throws unless it has 4 to 128 bits.
int byteBitsOf(int elementBits, std::string_view operation);

/// The lanes of one phase differ by xors of these masks, for accesses of 2^`accessBits` bytes. For 16-byte
/// accesses on NVIDIA's GPUs, the masks are {1, 2, 4}.
Vectors phaseMasks(int accessBits, const Target& target, Direction direction);

/// The bases of `in`, which are none if the layout lacks that dim.
inline Vectors basesOf(const LinearLayout& layout, DimName in) {
  return layout.hasInDim(in) ? toVectors(layout.flatBases(in)) : Vectors();
}

/// Applies the map with these `laneBases` to each mask. Lanes beyond those bases hold copies.
Vectors acrossLanes(const Vectors& laneBases, const Vectors& masks);

/// As `bankConflicts`, for accesses of `elements`, which the layout must allow.
BankConflicts conflictsOfAccess(const LinearLayout& toOffsets, int elements, int byteBits,
                                const Target& target, Direction direction);

/// Throws if `layout` has more lanes than a warp of `target`.
void checkLanes(const LinearLayout& layout, const Target& target, std::string_view operation);

}  // namespace xorlane
