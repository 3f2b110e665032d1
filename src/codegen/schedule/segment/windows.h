// Cuts the axis of a call with segments into windows. That depends on the call's sizes, and so happens at
// each launch. device/segment/segments.cuh says what the windows are for.
#pragma once

#include "codegen/problem.h"

namespace xorlane {

struct Windows {
  std::int64_t width;
  std::int64_t count;
  std::int64_t warps;
  /// Whether the axis has room for a long segment, without which the first launch does all the work.
  bool maySplit;
  std::int64_t scratchBytes;
};

/// What a design fixes about the windows.
struct WindowRule {
  int tileRows = 1;
  std::int64_t passCols = 1;  ///< A window is a whole number of the warp's passes, between these two.
  int leastPasses = 1;
  int mostPasses = 1;
  std::int64_t wantedWarps = 1;
  int weight = 1;  ///< The columns that a segment counts as, besides its own.
  int stages = 0;
  int stateBytes = 0;

  Windows windowsFor(const Problem& problem, std::int64_t rows) const;
};

}  // namespace xorlane
