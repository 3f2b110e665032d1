// What a layout's loads or stores ask of the caches and of memory. The counts follow from the layout's bases
// and each operand's strides (footprint.h), so they also hold for operands that are transposed, stepped or
// misaligned.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

struct Traffic {
  // These are for one pass of one thread.
  double accesses = 0;
  double pieces = 0;  ///< The further loads that unaligned vectors take.
  double heldBytes = 0;
  /// The cache lines that one pass of a warp touches. The L1 cache takes a cycle for each.
  double lines = 0;
  /// The cycles that one pass of a block takes to move its sectors from or to the L2 cache.
  double sectorCycles = 0;
  /// The bytes of all the rows, and how many contiguous bytes take as long in the runs that the tile has.
  double bytes = 0;
  double costInBytes = 0;
};

/// `operands` are all inputs or all outputs.
Traffic trafficOf(const Problem& problem, const Target& target, const Design& design, std::int64_t rows,
                  OperandSet operands);
/// The registers in which a thread holds one pass of an input.
double wordsHeld(const Problem& problem, const Design& design, int operand);

}  // namespace xorlane
