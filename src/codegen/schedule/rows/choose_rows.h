// The usual layout of a body in the row language: a few rules that suit a light body on plain rows. A
// batch-invariant call always gets it, and in any other call it competes with the other candidates.
#pragma once

#include "codegen/schedule/tiling.h"

namespace xorlane {

/// The vectors that a thread loads before it uses any. Four 16-byte loads in flight for each of 1024 threads
/// on a multiprocessor saturate memory.
inline constexpr int kUsualVectors = 4;
/// The most vectors that a thread can hold while several blocks fit on each multiprocessor. A kernel that
/// holds its rows needs several, so that one block's loads overlap another's stores.
inline constexpr int kMostVectors = 16;
/// The vectors that a thread of a persistent tile can hold, including its column sums.
inline constexpr int kPersistentVectors = 36;
inline constexpr int kMostSlices = 1 << 14;

/// The bytes that the Engine reserves for the state of one stage.
int stateBytes(const Problem& problem);
/// The bytes that a thread holds for each of its elements.
int heldBytes(const Problem& problem);
/// Whether a thread needs few registers besides those that hold the lead operand: it loads no other operand
/// by element or column, compares no column with a row's length or target, and has one small state and little
/// arithmetic.
bool isLean(const Problem& problem);
/// Whether each thread has much work for each row (a large state to combine, or groups), so that it should
/// take many elements to spread that cost.
bool isCostly(const Problem& problem);

/// A tile's shape, the most elements that a thread should hold in a pass, and the slices of a row.
struct LayoutChoice {
  TileShape shape;
  int slots;
  std::int64_t slices = 1;
  int folds = 1;  ///< See folding.h. The other members are then those of the subrows.
};
/// `mostRowLanes` limits the lanes that take adjacent rows.
LayoutChoice chooseRows(const Problem& problem, const Target& target, int mostRowLanes);

}  // namespace xorlane
