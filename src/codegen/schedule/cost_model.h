// Estimates a kernel's time from counts of its work and the Machine's record. docs/cost-model.md describes
// the model, and says how well it predicts.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

/// What one launch of a kernel does.
struct KernelWork {
  double blocks = 1;
  int threads = 0;  ///< In a block.
  int sharedBytes = 0;
  double registers = 64;  ///< Of a thread.
  double bytes = 0;       ///< What the whole grid moves to and from memory.
  /// The 32-byte sectors that the whole grid asks the cache for. Scattered accesses make this exceed the
  /// bytes.
  double sectors = 0;
  double instructions = 0;  ///< Of one thread.
  /// How many times a block waits for memory, one after another. Loads that are in flight together count
  /// once.
  double roundTrips = 1;
  double barriers = 0;  ///< Of one block.
  /// The equal steps in which a block does its work, such as the passes of a loop. All but one of them
  /// overlap the other blocks' work.
  double steps = 1;
};

/// The blocks that fit on one multiprocessor.
double residentBlocks(const KernelWork& work, const Target& target);

double microsecondsOf(const KernelWork& work, const Target& target);

/// A base class with the counts that every family's estimate starts from.
class Estimator {
 public:
  Estimator(const Problem& problem, const Target& target, const Design& design, std::int64_t rows);

 protected:
  /// The instructions that a thread spends whatever its share of the row: on addresses, or on starting a
  /// step.
  static constexpr double kFixedInstructions = 98;
  /// A load or a store, with its address and its predicate.
  static constexpr double kInstructionsPerAccess = 6.2;

  /// Returns the work of a kernel that runs the Design's tile once over every row, and loads `operands`
  /// there.
  KernelWork sweep(OperandSet operands) const;
  /// Returns the sectors that each element of `size` bytes costs, if a warp takes `rowsTogether` adjacent
  /// rows.
  double sectorsEach(double size, int rowsTogether) const;

  const Problem& problem_;
  const Target& target_;
  const Design& design_;
  const Tile& tile_;
  const bool isDown_;
  const double rows_;
  const double cols_;
  /// The elements that one thread takes in a sweep.
  const double elements_;
};

}  // namespace xorlane
