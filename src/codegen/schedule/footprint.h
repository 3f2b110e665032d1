// Counts the sectors and cache lines that a part of a layout touches in one tensor.
//
// Each bit of a lane, a warp or a register moves an element by a fixed distance in memory, so a set of bits
// covers all the sums of their distances. For example, if a lane loads 4 bytes and its bits have the
// distances 4, 8, 16, 4000 and 8000, the warp covers 4 runs of 32 bytes. That is 4 sectors and 4 lines.
#pragma once

#include <span>

#include "codegen/problem.h"

namespace xorlane {

/// The distance in bytes from an operand's first element to the one in that row and column.
double distanceTo(const Problem& problem, int operand, std::int64_t row, std::int64_t col);

struct Footprint {
  /// The footprint of `bytes` at each sum of the `distances`, which this sorts. A gap of less than `granule`
  /// bytes does not end a run.
  Footprint(std::span<double> distances, double bytes, double granule);

  /// The sectors or lines that are touched on average, if the runs start at multiples of `alignment`.
  double granules(double alignment) const;

  double runs = 1;
  double runBytes;

 private:
  double granule_;
};

}  // namespace xorlane
