// What the choices of a body's layout share, along the last axis (choose_rows.cpp) and down an outer one
// (choose_columns.cpp).
#pragma once

#include "codegen/schedule/rows/choose_rows.h"

namespace xorlane {

/// This many passes take less time than a second kernel's launch.
inline constexpr int kFewPasses = 4;

/// All that the choice of a layout knows of an operation.
struct Demands {
  int vector;
  int leadBytes;
  int heldBytes;
  bool revisits;
  bool hasStages;  ///< Several.
  bool isLean;
  bool isCostly;
  bool sumsRows;
};
/// With vectors of up to `mostVector` elements.
Demands demandsOf(const Problem& problem, int mostVector);

/// What their rules are written in.
class RowChooser {
 public:
  RowChooser(const Problem& problem, const Target& target, const Demands& demands);

 protected:
  /// How many of the tile's vectors take the registers of `vectors` 16-byte ones.
  int fitting(int vectors) const;
  /// The threads that share a row if each takes up to `vectors`. They are more if the rows leave the GPU
  /// idle.
  std::int64_t threadsPerRowFor(int vectors) const;
  /// As that, with the usual vectors up to one block, and then up to `most`.
  std::int64_t threadsPerRowUpTo(int most, int usualVectors = kUsualVectors) const;
  /// The blocks of a cluster that give a row `ranks` threads.
  int blocksFor(std::int64_t threadsPerRow, int threads) const;
  TileShape shapeFor(std::int64_t threadsPerRow, int threads, int blocks) const;
  /// For a reduction of rows too few to fill the GPU with a block each.
  TileShape inCluster(std::int64_t threadsPerRow) const;
  /// With all of its loads in flight, and no exchange.
  Choice inOneThread() const;
  /// Whether the tile holds a row, or else reads it again while the cache has it.
  bool suitsMap(const TileShape& shape, int vectors) const;

  std::int64_t passesOf(const TileShape& shape, int vectors) const {
    return ceilDiv(vectorsInRow_, std::int64_t{shape.threadsPerRow} * shape.blocks * vectors);
  }
  std::int64_t threadsOf(const TileShape& shape) const {
    return rowVectors_ * shape.threadsPerRow * shape.blocks;
  }

  const Problem& problem_;
  const Target& target_;
  const Demands demands_;
  const Along along_;
  const int vector_;
  const std::int64_t vectorsInRow_;  ///< Along rows a vector spans rows, and there is one for each column.
  const std::int64_t rowVectors_;
  const std::int64_t busyThreads_;

  // Each kind of axis sets these.
  int rowThreads_ = 1;                   ///< The threads of a block that lie side by side along rows.
  std::int64_t leastThreadsPerRow_ = 1;  ///< For the sake of a row's accesses or its groups.
  int vectorsOfShortRows_;               ///< Such rows come several to a thread, up to this.
};

Choice chooseColumns(const Problem& problem, const Target& target, int mostRowLanes);

}  // namespace xorlane
