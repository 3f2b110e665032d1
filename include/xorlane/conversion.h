// Moving a tensor from one distributed layout to another. Both map "register", "lane", "warp" and "block" (a
// dim left out has size one) to the same out dims, and the source holds all that the destination does.
#pragma once

#include "xorlane/analysis.h"

namespace xorlane {

struct Swizzle {
  /// From ("vector", "bank", "segment", "reps"), which flatten to an offset, to the tensor. A segment is one
  /// pass over the banks. Reps are registers on both sides, so they can take turns in a buffer of the other
  /// three.
  LinearLayout memory;
  BankConflicts write;
  BankConflicts read;
};
/// The place in shared memory with the widest vectors that both sides allow, and no bank conflicts on either.
/// Both layouts must cover the whole tensor.
Swizzle optimalSwizzle(const LinearLayout& source, const LinearLayout& destination, int elementBits,
                       const Target& target);

/// The shared memory that it needs, if reps take turns.
std::uint64_t bufferBytes(const Swizzle& swizzle, int elementBits);

/// In each round every lane offers one register, and puts what another lane offers into a slot.
struct Shuffles {
  /// From ("round", "lane", "warp", "block") to "register".
  LinearLayout send;
  /// From the same to ("slot", "lane"): where the value goes, and from whom it comes.
  LinearLayout receive;
  /// From the destination's "register" to the "slot" that ends up with its value.
  LinearLayout gather;
  /// This many consecutive rounds have the same sender, and fit in one 32-bit shuffle.
  int packed = 1;
};

struct Conversion {
  enum class Method : std::uint8_t { renaming, shuffles, sharedMemory };

  Method method = Method::renaming;
  /// From each of the destination's (register, lane, warp, block) to the nearest of the source's with its
  /// element.
  LinearLayout holders;
  /// Set for its method.
  std::optional<Shuffles> shuffles;
  std::optional<Swizzle> swizzle;
  /// The shared memory must be that of the whole cluster.
  bool crossesBlocks = false;
  /// A warp's shuffles and shared-memory wavefronts, with a quarter for each select and 8 for a barrier.
  double cost = 0;
};
/// Between warps, both layouts must cover the whole tensor.
Conversion cheapestConversion(const LinearLayout& source, const LinearLayout& destination, int elementBits,
                              const Target& target);
/// A sentence for each bit of the destination that leads to another warp or block. None unless the method is
/// shared memory.
std::vector<std::string> reasonsForSharedMemory(const LinearLayout& source, const LinearLayout& destination,
                                                const Conversion& conversion);

}  // namespace xorlane
