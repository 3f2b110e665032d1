// What the choosers of the usual layout share. choose_scans.cpp has the one for a body with scans, and
// choose_rows.cpp the others.
#pragma once

#include "codegen/schedule/rows/choose_rows.h"

namespace xorlane {

/// This many passes take less time than a second kernel's launch.
inline constexpr int kFewPasses = 4;
/// Down an outer axis, each row that a thread holds costs the thread a reduction of its own.
inline constexpr int kMostHeldRows = 4;
/// With this many threads on each multiprocessor, more would not move bytes faster.
inline constexpr int kBusyThreads = 1024;

/// The elements of the widest output that fit in one store. If a thread's vector took two stores, each of a
/// warp's stores would write only half of every sector.
int mostStoredVector(const Problem& problem);

/// All that the choosers know about an operation. choose_rows.h defines heldBytes, isLean and isCostly.
struct BodyTraits {
  int vector;
  int leadBytes;
  int heldBytes;
  bool revisits;
  bool hasSeveralStages;  ///< Whether the body has more than one stage.
  bool isLean;
  bool isCostly;
  bool sumsRows;
};
/// `mostVector` limits the elements in a vector.
BodyTraits traitsOf(const Problem& problem, int mostVector);

/// The base of the choosers, with the quantities in which their rules are written.
class RowChooser {
 public:
  RowChooser(const Problem& problem, const Target& target, const BodyTraits& traits);

 protected:
  /// How many of this tile's vectors fit in the registers that `vectors` vectors of 16 bytes would take.
  int vectorsFitting(int vectors) const;
  /// The threads that share a row if each takes up to `vectors` vectors. There are more if the rows are too
  /// few to fill the GPU.
  std::int64_t threadsPerRowFor(int vectors) const;
  /// The threads that share a row. Each takes `usualVectors` while the row fits in one block, and up to
  /// `most` for a longer row.
  std::int64_t threadsPerRowUpTo(int most, int usualVectors = kUsualVectors) const;
  /// The blocks that a cluster needs to give a row `threadsPerRow` threads.
  int blocksFor(std::int64_t threadsPerRow, int threads) const;
  TileShape shapeFor(std::int64_t threadsPerRow, int threads, int blocks) const;
  /// The shape for a reduction whose rows are too few to fill the GPU with one block each. The clusters fill
  /// only part of the GPU, because clusters are placed sooner when they leave room.
  TileShape inCluster(std::int64_t threadsPerRow) const;
  /// Gives each row to one thread, which has all its loads in flight and needs no exchange.
  LayoutChoice inOneThread() const;
  /// Whether the tile holds a row, or at least reads it again while it is still in the cache.
  bool suitsRevisits(const TileShape& shape, int vectors) const;

  std::int64_t passesOf(const TileShape& shape, int vectors) const {
    return ceilDiv(vectorsInRow_, std::int64_t{shape.threadsPerRow} * shape.blocks * vectors);
  }
  std::int64_t threadsOf(const TileShape& shape) const {
    return rowVectors_ * shape.threadsPerRow * shape.blocks;
  }

  const Problem& problem_;
  const Target& target_;
  const BodyTraits traits_;
  const Along along_;
  const int vector_;
  const std::int64_t vectorsInRow_;  ///< Down an outer axis, a row has one vector for each column.
  /// The number of rows, where all the rows of one vector count as one.
  const std::int64_t rowVectors_;
  /// The threads that keep the whole GPU's memory busy.
  const std::int64_t busyThreads_;

  // Each chooser's constructor sets the members below.
  int rowThreads_ = 1;  ///< The threads of a block that take adjacent rows.
  /// The fewest threads that coalescing, or a row's groups, need.
  std::int64_t leastThreadsPerRow_ = 1;
  int mostVectorsOfShortRows_;  ///< A thread takes several short rows, up to this many vectors in all.
};

/// A thread scans neighbouring vectors serially, which is far cheaper than a butterfly step for each. This
/// gives a thread that has about `vectors` vectors a run of them. Down an outer axis that costs memory
/// nothing. Along the last axis, each 8 lanes still take whole cache lines.
TileShape withRuns(TileShape shape, std::int64_t vectors);
LayoutChoice chooseScans(const Problem& problem, const Target& target, int mostRowLanes);

}  // namespace xorlane
