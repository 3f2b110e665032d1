// What an access to memory costs. Each function takes a layout from "register" and "lane" (and any other
// dims) to offsets in elements, as the first two give. The first out dim is the offset. An `accessBits` of 0
// is the widest that the layout allows.
#pragma once

#include "xorlane/layout.h"
#include "xorlane/target.h"

namespace xorlane {

/// Where each element lies if the last out dim, or "col" or "offset", is the fastest.
LinearLayout rowMajorOffsets(const LinearLayout& layout);
/// `memory` is from offsets to the tensor, as in Triton, or from the tensor to "offset", as in CuTe.
LinearLayout offsetsIn(const LinearLayout& layout, const LinearLayout& memory);

struct Vectorisation {
  /// How many a thread moves in one access of up to 128 bits.
  int elements = 1;
  /// For `permuteBases`: puts each access's elements in consecutive registers.
  std::vector<int> registerOrder;
};
Vectorisation largestVectorisation(const LinearLayout& toOffsets, int elementBits);

/// For one of a warp's accesses to global memory, from an aligned base.
struct Coalescing {
  int elements = 1;
  int sectors = 1;  ///< Of 32 bytes.
  int lines = 1;    ///< Of 128 bytes.
  /// The share of the sectors' bytes that the warp uses.
  double efficiency = 1;
};
Coalescing coalescing(const LinearLayout& toOffsets, int elementBits, int accessBits = 0);

enum class Direction : std::uint8_t { read, write };

/// For a warp's accesses to shared memory. Lanes that use the same word do not conflict.
struct BankConflicts {
  int elements = 1;
  /// The groups of lanes in which one access is served.
  int phases = 1;
  /// The most words that a phase needs from one bank. 1 is free of conflicts.
  int ways = 1;
  /// The cycles for all of the warp's registers: accesses * phases * ways.
  std::uint64_t wavefronts = 1;
};
BankConflicts bankConflicts(const LinearLayout& toOffsets, int elementBits, const Target& target,
                            Direction direction = Direction::read, int accessBits = 0);
/// Likewise, where each bit of an offset adds its step to the address. `ways` is that of the worst phase.
BankConflicts paddedBankConflicts(const LinearLayout& toOffsets, const std::vector<std::uint64_t>& steps,
                                  int elementBits, const Target& target,
                                  Direction direction = Direction::read, int accessBits = 0);

}  // namespace xorlane
