// Designs the kernels of segments. device/segment/segments.cuh describes those kernels.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

/// The warps of a block. They do not work together, so a small block only frees its room sooner.
inline constexpr int kSegmentWarps = 2;

struct SegmentDesign {
  Design warp;  ///< How a whole warp covers a segment.
  /// How a few lanes hold a short one, the fewest first. There are none if the rows take all the lanes.
  std::vector<Design> teams;
  Tile totals;
};

/// Whether the call's columns and segments need indices of 64 bits.
bool hasWideColumns(const Problem& problem);
/// The operands whose outermost stride spans the axis. That stride changes with the number of elements or
/// segments, so it comes with the launch.
OperandSet stridesAroundSegments(const Problem& problem);
/// Returns the Problem that stands for all which differ from `problem` only in their numbers of elements and
/// segments. Its kernels serve them all.
Problem forAnySegments(const Problem& problem);

/// `problem` must come from `forAnySegments`.
SegmentDesign designSegments(const Problem& problem, const Target& target, const Schedule& schedule,
                             int stateBytes);

}  // namespace xorlane
