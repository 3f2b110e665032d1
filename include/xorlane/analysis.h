// Predicts what a warp's accesses to global and shared memory cost.
//
// The analyses take a layout `toOffsets`, which maps "register", "lane" and any other in dims to offsets in
// elements. Its first out dim is the offset. `rowMajorOffsets` and `offsetsIn` make such a layout.
// `accessBits` is the width of one thread's access, and 0 asks for the widest that the layout allows.
//
// For example, let lane i hold row i of a row-major 32 x 32 matrix of floats. Each lane can load 4 floats at
// once. In global memory, one such load by the warp touches 32 sectors and uses half of each. In shared
// memory, it is served 8 lanes at a time, and those 8 lanes all need the same 4 banks: an 8-way conflict.
#pragma once

#include "xorlane/layout.h"
#include "xorlane/target.h"

namespace xorlane {

/// Maps each input to its element's offset in a packed row-major tensor. The contiguous dim is "offset" or
/// "col" if the layout has one, and otherwise the last out dim.
LinearLayout rowMajorOffsets(const LinearLayout& layout);
/// Maps each input to its element's offset in `memory`. That layout may map offsets to the tensor, as in
/// Triton, or the tensor to "offset", as in CuTe.
LinearLayout offsetsIn(const LinearLayout& layout, const LinearLayout& memory);

struct Vectorisation {
  /// The number of elements that a thread moves in one access of up to 128 bits.
  int elements = 1;
  /// The order for `permuteBases` that puts each access's elements in consecutive registers.
  std::vector<int> registerOrder;
};
Vectorisation largestVectorisation(const LinearLayout& toOffsets, int elementBits);

/// Describes one access by a warp to global memory, assuming that the tensor's address is aligned.
struct Coalescing {
  int elements = 1;
  int sectors = 1;  ///< The number of 32-byte sectors that the access touches.
  int lines = 1;    ///< The number of 128-byte cache lines.
  /// The share of the sectors' bytes that the warp uses.
  double efficiency = 1;
};
Coalescing coalescing(const LinearLayout& toOffsets, int elementBits, int accessBits = 0);

enum class Direction : std::uint8_t { read, write };

/// Describes a warp's accesses to shared memory. Lanes that use the same word do not conflict.
struct BankConflicts {
  int elements = 1;
  /// The hardware serves one access in this many phases, each for a different set of lanes.
  int phases = 1;
  /// The most different words that one phase needs from one bank. A value of 1 means no conflicts.
  int ways = 1;
  /// The cycles to move all of the warp's registers: accesses * phases * ways.
  std::uint64_t wavefronts = 1;
};
BankConflicts bankConflicts(const LinearLayout& toOffsets, int elementBits, const Target& target,
                            Direction direction = Direction::read, int accessBits = 0);
/// As `bankConflicts`, for padded memory, where bit i of an offset adds `steps[i]` to the address. Rows of 4
/// elements that are padded to 5 have the steps 1, 2, 5, 10 and so on. `ways` is that of the worst phase.
BankConflicts paddedBankConflicts(const LinearLayout& toOffsets, const std::vector<std::uint64_t>& steps,
                                  int elementBits, const Target& target,
                                  Direction direction = Direction::read, int accessBits = 0);

}  // namespace xorlane
