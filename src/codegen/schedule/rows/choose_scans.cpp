// Chooses the layout for a body that has scans, along any axis. A scan's results stay in registers, so a tile
// makes just one pass. A row that is too long for one block is split, which costs a scan no second read.
#include <algorithm>

#include "codegen/schedule/rows/row_chooser.h"

namespace xorlane {
namespace {

/// A body with more instructions for each element needs half of the registers for its temporaries.
constexpr int kMostLightInstructions = 80;
constexpr int kManySlices = 256;

class ScanChooser : public RowChooser {
 public:
  ScanChooser(const Problem& problem, const Target& target, int mostRowLanes)
      : RowChooser(problem, target,
                   traitsOf(problem, contiguousDim(problem) == Along::rows ? kMostHeldRows : kVectorBytes)),
        // The table of parts has an entry for each of a block's rows, so large states get smaller blocks.
        usualThreads_(std::max(kBlockThreads * mostRowLanes / target.warpSize, target.warpSize)) {
    if (along_ == Along::rows) {
      rowThreads_ = pow2Between(ceilDiv(problem.rows.back().extent, vector_), 1,
                                std::min(mostRowLanes, kLineBytes / (vector_ * traits_.leadBytes)));
      leastThreadsPerRow_ = sharesSectors() ? std::max(kLanesPerLine / rowThreads_, 1) : 1;
    } else {
      leastThreadsPerRow_ = kLanesPerLine;
    }
    leastThreadsPerRow_ = std::max<std::int64_t>(
        leastThreadsPerRow_, groupColsOf(problem) / (along_ == Along::rows ? kUsualVectors : vector_));
    if (mostRowLanes < target.warpSize) mostVectorsOfShortRows_ = 1;
  }

  LayoutChoice choose() const {
    // Without runs, each element down an outer axis keeps a prefix of its own.
    const bool isLight = problem_.costForRules().perElement <= kMostLightInstructions &&
                         !(along_ == Along::rows && sharesSectors());
    const int most = static_cast<int>(floorPow2(vectorsFitting(isLight ? 2 * kUsualVectors : kUsualVectors)));
    // The other verbs of a split row each read it again, which a cluster saves.
    const int mostBlocks = problem_.definition->spec.stages > 0 ? mostUsefulCluster(target_) : 1;
    const std::int64_t needed = ceilPow2(ceilDiv(vectorsInRow_, most)) * rowThreads_;
    if (needed > std::int64_t{2} * usualThreads_ * mostBlocks) return split(most);

    const int threads =
        pow2Between(ceilDiv(needed, mostBlocks), usualThreads_, std::int64_t{2} * usualThreads_);
    const int blocks = pow2Between(ceilDiv(needed, threads), 1, mostBlocks);
    const std::int64_t threadsPerRow =
        std::max(threadsPerRowUpTo(most, isCostly() ? most : kUsualVectors), needed / rowThreads_);
    return withRuns(shapeFor(threadsPerRow, threads, blocks), most);
  }

 private:
  /// Whether a butterfly step costs several shuffles and much arithmetic.
  bool isCostly() const { return stateBytes(problem_) > std::max(traits_.leadBytes, 4); }
  /// Whether neighbouring columns down an outer axis share sectors, so that lanes must take them together.
  bool sharesSectors() const {
    const std::int64_t innerBytes = problem_.rows.back().extent * traits_.leadBytes;
    return innerBytes < kLineBytes && innerBytes % kSectorBytes != 0;
  }

  /// Larger slices wait for fewer others, but a small call needs many blocks.
  LayoutChoice split(int most) const {
    const auto sliceOf = [&](int threads) {
      TileShape shape = shapeFor(threads, threads, 1);
      shape.rowSlots = 1;
      return shape;
    };
    const TileShape usual = sliceOf(usualThreads_);
    const std::int64_t blocks = threadsOf(usual) / usual.threads * passesOf(usual, most);
    if (isCostly() || problem_.costForRules().liveBytes > 0 ||
        blocks < std::int64_t{8} * target_.multiprocessors)
      return withRuns(usual, most);
    // Down an outer axis, a row has few lanes, and so a tree of many levels.
    const bool isDeep = along_ == Along::rows && passesOf(usual, most) > kManySlices;
    return withRuns(sliceOf((isDeep ? 4 : 2) * usualThreads_), most);
  }

  LayoutChoice withRuns(TileShape shape, int most) const {
    const std::int64_t tiles = ceilDiv(vectorsInRow_, std::int64_t{shape.threadsPerRow} * shape.blocks);
    if (along_ == Along::rows ? !sharesSectors() : isCostly() && vector_ * traits_.leadBytes == kVectorBytes)
      shape = xorlane::withRuns(shape, ceilDiv(tiles, ceilDiv(tiles, most)));
    return {shape, most * vector_ * shape.rowSlots};
  }

  const int usualThreads_;
};

}  // namespace

TileShape withRuns(TileShape shape, std::int64_t vectors) {
  const std::int64_t own = roundUp(vectors, std::max<std::int64_t>(floorPow2(vectors) / 2, 1));
  shape.run = static_cast<int>(own & -own);
  shape.runLanes = shape.along == Along::rows ? 1 : std::min(shape.threadsPerRow, kLanesPerLine);
  return shape;
}

LayoutChoice chooseScans(const Problem& problem, const Target& target, int mostRowLanes) {
  return ScanChooser(problem, target, mostRowLanes).choose();
}

}  // namespace xorlane
