// Chooses the layout of a body in the row language. docs/performance.md has the measurements behind the
// rules.
#pragma once

#include "codegen/schedule/tiling.h"

namespace xorlane {

/// Vectors that a thread loads before it uses any: enough in flight to keep memory busy.
inline constexpr int kUsualVectors = 4;
/// What a thread can hold with several blocks on each multiprocessor, so that one's loads overlap another's
/// stores.
inline constexpr int kMostVectors = 16;

/// The size of a stage's state.
int stateBytes(const Problem& problem);
/// The bytes that a thread holds for each of its elements.
int heldBytes(const Problem& problem);
/// Whether a thread needs few registers besides those that hold the first operand: no other is loaded, no
/// column is compared with a row's own, and there is one small state.
bool isLean(const Problem& problem);
/// Whether each thread has much to do for a row besides its elements, and so had better take many of those.
bool isCostly(const Problem& problem);

struct Choice {
  TileShape shape;
  int slots;
  std::int64_t slices = 1;
};
Choice chooseRows(const Problem& problem, const Target& target, int mostRowLanes, bool isDependent);
/// For rows down an outer axis that meet in scratch memory anyway.
Choice chooseSplitDown(const Problem& problem, const Target& target, int mostRowLanes);

}  // namespace xorlane
