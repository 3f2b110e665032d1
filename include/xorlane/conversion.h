// Plans how to move a tensor from one layout over threads to another.
//
// Both layouts map "register", "lane", "warp" and "block" to the same out dims. A missing in dim has size
// one. The source must hold every element that the destination holds.
//
// For example, let the source give lane i the elements 2i and 2i + 1. If the destination only swaps those two
// registers, the conversion is a renaming. If the destination gives lane i the elements i and i + 32, values
// change lanes, which takes shuffles. If a value must go to another warp, it takes shared memory.
#pragma once

#include "xorlane/analysis.h"

namespace xorlane {

struct Swizzle {
  /// Maps ("vector", "bank", "segment", "reps") to the tensor. Flattened, those four dims are the offset. A
  /// segment is a stretch of memory that covers each bank once. "reps" counts the parts of the tensor that
  /// are in different registers on both sides, so those parts can take turns in one smaller buffer.
  LinearLayout memory;
  BankConflicts write;
  BankConflicts read;
};
/// Finds a layout of shared memory that `source` writes and `destination` reads with no bank conflicts, in
/// the widest vectors that both allow. Both layouts must cover the whole tensor.
Swizzle optimalSwizzle(const LinearLayout& source, const LinearLayout& destination, int elementBits,
                       const Target& target);

/// The bytes of shared memory that the swizzle needs, if its reps take turns in one buffer.
std::uint64_t bufferBytes(const Swizzle& swizzle, int elementBits);

/// A conversion by warp shuffles. In each round, every lane offers one of its registers, reads the offer of
/// one lane, and keeps that value in a temporary register called a slot.
struct Shuffles {
  /// Maps ("round", "lane", "warp", "block") to the "register" that the lane offers.
  LinearLayout send;
  /// Maps the same dims to the "slot" that the value goes to, and the "lane" that it comes from.
  LinearLayout receive;
  /// Maps each "register" of the destination to the "slot" that ends up with its value.
  LinearLayout gather;
  /// This many consecutive rounds have the same sender, and fit in one 32-bit shuffle.
  int packed = 1;
};

struct Conversion {
  enum class Method : std::uint8_t { renaming, shuffles, sharedMemory };

  Method method = Method::renaming;
  /// Maps each (register, lane, warp, block) of the destination to the nearest one of the source that holds
  /// the same element.
  LinearLayout holders;
  /// Each of these two is set only if it is the method.
  std::optional<Shuffles> shuffles;
  std::optional<Swizzle> swizzle;
  /// Whether elements move between blocks, which takes the distributed shared memory of a cluster.
  bool crossesBlocks = false;
  /// The estimated cycles for one warp. A shuffle or a shared-memory wavefront counts 1, a select instruction
  /// 0.25, and a barrier 8.
  double cost = 0;
};
/// Picks the method with the least cost. If elements move between warps, both layouts must cover the whole
/// tensor.
Conversion cheapestConversion(const LinearLayout& source, const LinearLayout& destination, int elementBits,
                              const Target& target);
/// Explains why a conversion takes shared memory, with a sentence for each input bit of the destination that
/// leads to an element of another warp or block. The list is empty for the other methods.
std::vector<std::string> reasonsForSharedMemory(const LinearLayout& source, const LinearLayout& destination,
                                                const Conversion& conversion);

}  // namespace xorlane
