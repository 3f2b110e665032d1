// The usual layout of a body without scans.
#include <algorithm>

#include "codegen/schedule/rows/row_chooser.h"

namespace xorlane {
namespace {

/// If a thread makes more narrow stores than this, a warp's writes are scattered over too many sectors.
constexpr int kNarrowVectors = 6;
/// A body with more instructions for each element is bound by those, and not by memory.
constexpr int kMostHiddenInstructions = 20;
constexpr int kStreamingBlocks = 8;

class LastAxisChooser : public RowChooser {
 public:
  LastAxisChooser(const Problem& problem, const Target& target)
      : RowChooser(problem, target, traitsOf(problem, kVectorBytes)) {
    leastThreadsPerRow_ = std::max<std::int64_t>(std::min<std::int64_t>(coalescingLanes(), kLanesPerLine),
                                                 groupColsOf(problem) / vector_);
    if (isNarrow() && traits_.revisits) mostVectorsOfShortRows_ = kNarrowVectors;
  }

  LayoutChoice choose() const {
    if (isShortReduction(problem_) && problem_.batchInvariant) return inOneThread();
    if (traits_.sumsRows) return forPersistentTiles();
    return traits_.revisits ? toHoldRows() : toStreamRows();
  }

 private:
  bool isHeavy() const { return problem_.costForRules().perElement > kMostHiddenInstructions; }
  bool isNarrow() const { return vector_ * traits_.leadBytes < kVectorBytes; }

  /// The lanes that a row needs for coalesced accesses. Narrow accesses fill no cache line anyway, and a
  /// short row gains more from fewer shuffles.
  std::int64_t coalescingLanes() const {
    return isNarrow() ? ceilPow2(ceilDiv(vectorsInRow_, kNarrowVectors)) : kLanesPerLine;
  }

  /// Each stage adds an exchange, so a row of more than a warp goes to fewer threads that each hold more. A
  /// body of two stages does best with 4 to 8 vectors for each thread, and with 16 rather than a cluster.
  std::int64_t threadsForStages(int most) const {
    const std::int64_t inWarp =
        std::min<std::int64_t>(threadsPerRowFor(vectorsFitting(kUsualVectors)), target_.warpSize);
    const std::int64_t inBlock =
        std::min<std::int64_t>(threadsPerRowFor(vectorsFitting(2 * kUsualVectors - 1)), kBlockThreads);
    return std::max({inWarp, inBlock, threadsPerRowFor(most)});
  }

  /// Splits the row into at least enough slices to fill the GPU. A long row gets more slices, of a few passes
  /// each, so that the blocks which run together read neighbouring memory and finish together.
  LayoutChoice split(std::int64_t threadsPerRow, int threads, int inFlight = kUsualVectors,
                     int fewPasses = kFewPasses) const {
    const TileShape shape = shapeFor(threadsPerRow, threads, 1);
    const int vectors = vectorsFitting(inFlight);
    const std::int64_t passes = passesOf(shape, vectors);
    const std::int64_t filling = std::clamp<std::int64_t>(busyThreads_ / threadsOf(shape), 1, passes);
    const std::int64_t fine = std::min<std::int64_t>(
        passes / fewPasses, traits_.revisits ? kMostSlices / kUsualVectors : kMostSlices);
    return {shape, vectors * vector_, std::max({filling, fine, ceilDiv(passes, kMostPasses)})};
  }

  /// Holds the row in registers if a block or a cluster can, so that it is read once.
  LayoutChoice toHoldRows() const {
    const bool holdsMost =
        traits_.isLean || ((traits_.hasSeveralStages || traits_.isCostly) && !problem_.pinsColumns());
    const int most = vectorsFitting(holdsMost ? kMostVectors : kMostVectors / 2);
    const std::int64_t threadsPerRow =
        traits_.hasSeveralStages
            ? threadsForStages(most)
            : threadsPerRowUpTo(most, traits_.isCostly ? 2 * kUsualVectors : kUsualVectors);
    // Rows that share a block wait at each other's barriers, so blocks are small, most of all for a costly
    // body. The shortest rows would then make too many blocks.
    const int fewest = kBlockThreads / (traits_.isCostly ? 4 : threadsPerRow < kLanesPerLine ? 1 : 2);
    const int least = pow2Between(threadsPerRow, fewest, kBlockThreads);
    const std::int64_t needed = ceilDiv(vectorsInRow_, most);
    const int threads = pow2Between(ceilDiv(needed, mostUsefulCluster(target_)), least, 2 * kBlockThreads);
    const TileShape shape = shapeFor(threadsPerRow, threads, blocksFor(threadsPerRow, threads));
    // A body with no stage gains nothing from a cluster.
    if (shape.blocks > 1 && problem_.definition->spec.stages == 0)
      return split(kBlockThreads / 2, kBlockThreads / 2, kUsualVectors, 1);
    // A large cluster that holds its row loads and computes in turn. One that streams the row from the L2
    // cache has registers for twice the warps, which then do both at once.
    if (shape.blocks > kStreamingBlocks && isHeavy() && !problem_.storesElements()) {
      const TileShape streaming =
          shapeFor(std::int64_t{kBlockThreads} * kStreamingBlocks, kBlockThreads, kStreamingBlocks);
      if (const int vectors = vectorsFitting(kUsualVectors); passesOf(streaming, vectors) <= 2 * kFewPasses)
        return {streaming, vectors * vector_};
    }
    return suitsRevisits(shape, most) ? LayoutChoice{shape, most * vector_}
                                      : split(threadsPerRow, kBlockThreads);
  }

  /// A persistent tile loads its next rows ahead of time, so it needs no other blocks on its multiprocessor.
  /// Its threads hold as much as their registers allow before the row goes to a cluster, whose barriers would
  /// wait for those loads.
  LayoutChoice forPersistentTiles() const {
    const int most = vectorsFitting(kPersistentVectors);
    const int usual = std::min(most, isNarrow() ? kMostVectors : kUsualVectors + 1);
    // If there are fewer rows than multiprocessors, a cluster shares each row that is long enough to repay
    // it.
    const std::int64_t spare = vectorsInRow_ / 2 > kBlockThreads ? target_.multiprocessors / rowVectors_ : 1;
    const std::int64_t blocks = std::min<std::int64_t>(floorPow2(spare), mostUsefulCluster(target_));
    const std::int64_t threadsPerRow = std::max(std::min(threadsPerRowFor(usual), kBlockThreads * blocks),
                                                ceilPow2(ceilDiv(vectorsInRow_, most)));
    const int threads =
        threadsPerRow > target_.warpSize ? pow2Between(threadsPerRow, 1, kBlockThreads) : kBlockThreads;
    const TileShape shape = shapeFor(threadsPerRow, threads, blocksFor(threadsPerRow, threads));
    return passesOf(shape, most) == 1 ? LayoutChoice{shape, most * vector_}
                                      : split(threadsPerRow, kBlockThreads);
  }

  /// Streams the row. If there are many rows, each gets a block as large as it can use. If there are few,
  /// each gets a cluster, or else is split.
  LayoutChoice toStreamRows() const {
    const int inFlight = isHeavy() ? kUsualVectors : 2 * kUsualVectors;
    const int vectors = vectorsFitting(inFlight);
    // A body with several inputs or a large state takes many registers and much arithmetic. Small,
    // short-lived blocks keep every multiprocessor full to the end, whereas a block for each long row leaves
    // the last wave nearly empty, and takes 1.1 to 1.2 times the memory floor. If only one input is by
    // element, blocks of a single pass also read memory in address order.
    const bool sweepsOne = std::has_single_bit(problem_.inputs(Per::element));
    if (!sweepsOne || traits_.isCostly || isHeavy()) {
      const std::int64_t few = threadsPerRowFor(vectors * kFewPasses);
      const bool isLong = vectorsInRow_ > std::int64_t{kBlockThreads / 2} * vectors * kFewPasses;
      if (rowVectors_ * few >= busyThreads_ * 3 / 4)
        return split(sweepsOne ? threadsPerRowFor(vectors) : few, kBlockThreads / 2, inFlight,
                     sweepsOne && isLong && !isHeavy() ? 1 : kFewPasses);
    }
    const std::int64_t threadsPerRow = threadsPerRowUpTo(vectors);
    const TileShape own =
        shapeFor(threadsPerRow, pow2Between(threadsPerRow, kBlockThreads, mostUsefulThreads(target_)), 1);
    if (threadsOf(own) >= busyThreads_ && passesOf(own, vectors) <= kMostPasses)
      return {own, vectors * vector_};

    const TileShape shared = inCluster(threadsPerRow);
    return passesOf(shared, vectors) <= kFewPasses ? LayoutChoice{shared, vectors * vector_}
                                                   : split(threadsPerRow, 2 * kBlockThreads);
  }
};

/// Down an outer axis the cost model chooses, so this layout need only work for any call. The lowest lanes
/// take adjacent rows, and the row is split as far as its length needs.
class OuterAxisChooser : public RowChooser {
 public:
  OuterAxisChooser(const Problem& problem, const Target& target, int mostRowLanes)
      : RowChooser(problem, target, traitsOf(problem, kMostHeldRows)) {
    rowThreads_ = pow2Between(ceilDiv(problem.rows.back().extent, vector_), 1, mostRowLanes);
  }

  LayoutChoice choose() const {
    if (isShortReduction(problem_)) return inOneThread();
    const int vectors = vectorsFitting(2 * kUsualVectors);
    const TileShape shape = shapeFor(threadsPerRowFor(vectors), kBlockThreads, 1);
    return {shape, vectors * vector_, ceilDiv(passesOf(shape, vectors), kMostPasses)};
  }
};

}  // namespace

LayoutChoice chooseRows(const Problem& problem, const Target& target, int mostRowLanes) {
  if (problem.hasScans()) return chooseScans(problem, target, mostRowLanes);
  if (contiguousDim(problem) == Along::rows) return OuterAxisChooser(problem, target, mostRowLanes).choose();
  return LastAxisChooser(problem, target).choose();
}

}  // namespace xorlane
