// Along the last axis, where a row's own elements are neighbours in memory.
#include <algorithm>

#include "codegen/schedule/rows/row_chooser.h"

namespace xorlane {
namespace {

/// More narrow stores a thread than this scatter a warp's writes over too many sectors.
constexpr int kNarrowVectors = 6;
/// What a thread of a band can hold, its sums included.
constexpr int kPersistentVectors = 36;
/// A row that a cluster takes longer to load than a launch takes, if its start is hidden.
constexpr int kLongVectors = 1 << 14;
constexpr int kMostSlices = 1 << 14;

class AcrossChooser : public RowChooser {
 public:
  AcrossChooser(const Problem& problem, const Target& target, bool isDependent)
      : RowChooser(problem, target, demandsOf(problem, kVectorBytes)),
        startsEarly_(isDependent && !problem.batchInvariant) {
    leastThreadsPerRow_ = std::max<std::int64_t>(std::min<std::int64_t>(coalescingLanes(), kLanesPerLine),
                                                 groupColsOf(problem) / vector_);
    if (isNarrow() && demands_.revisits) vectorsOfShortRows_ = kNarrowVectors;
  }

  Choice choose() const {
    if (isShortReduction(problem_) && problem_.batchInvariant) return inOneThread();
    if (demands_.sumsRows) return forPersistentTiles();
    return demands_.revisits ? forMap() : forReduce();
  }

 private:
  bool isNarrow() const { return vector_ * demands_.leadBytes < kVectorBytes; }
  /// Whether its states are costly to combine.
  bool savesShuffles() const {
    return !demands_.revisits && stateBytes(problem_) > 4 && !problem_.batchInvariant;
  }

  /// Those that a row gets for the sake of its accesses. Narrow ones fill no line anyway, and a short row is
  /// better off with fewer shuffles.
  std::int64_t coalescingLanes() const {
    const auto taking = [&](int vectors) { return ceilPow2(ceilDiv(vectorsInRow_, vectors)); };
    if (savesShuffles()) return taking(isNarrow() ? 2 * kNarrowVectors : kUsualVectors);
    if (!isNarrow()) return kLanesPerLine;
    const int inSector = kSectorBytes / (vector_ * demands_.leadBytes);
    return taking(demands_.revisits && !problem_.batchInvariant ? std::min(kNarrowVectors, inSector)
                                                                : kNarrowVectors);
  }

  /// Each stage is another exchange, so a row of more than a warp goes to fewer threads that hold more.
  std::int64_t threadsForStages(int most) const {
    const std::int64_t inWarp =
        std::min<std::int64_t>(threadsPerRowFor(fitting(kUsualVectors)), target_.warpSize);
    const std::int64_t inBlock =
        std::min<std::int64_t>(threadsPerRowFor(fitting(2 * kUsualVectors - 1)), kBlockThreads);
    return std::max({inWarp, inBlock, threadsPerRowFor(most)});
  }

  /// Enough slices to fill the GPU, or more, of a few passes each: the blocks that run
  /// together then read neighbouring memory, and they finish together.
  Choice split(std::int64_t threadsPerRow, int threads, int inFlight = kUsualVectors,
               int fewPasses = kFewPasses) const {
    const TileShape shape = shapeFor(threadsPerRow, threads, 1);
    const int vectors = fitting(inFlight);
    const std::int64_t passes = passesOf(shape, vectors);
    const std::int64_t filling = std::clamp<std::int64_t>(busyThreads_ / threadsOf(shape), 1, passes);
    const std::int64_t fine = std::min<std::int64_t>(
        passes / fewPasses, demands_.revisits ? kMostSlices / kUsualVectors : kMostSlices);
    return {shape, vectors * vector_, std::max({filling, fine, ceilDiv(passes, kMostPasses)})};
  }

  /// Holds the row in registers if a block or a cluster can, so that it is read once.
  Choice forMap() const {
    const bool holdsMost =
        demands_.isLean || ((demands_.hasStages || demands_.isCostly) && !problem_.pinsColumns());
    const int most = fitting(holdsMost ? kMostVectors : kMostVectors / 2);
    std::int64_t threadsPerRow =
        demands_.hasStages ? threadsForStages(most)
                           : threadsPerRowUpTo(most, demands_.isCostly ? 2 * kUsualVectors : kUsualVectors);
    // With its start hidden, one block is quicker on a middling row than a cluster's exchange.
    if (startsEarly_ && vectorsInRow_ <= std::int64_t{kBlockThreads} * fitting(2 * kUsualVectors))
      threadsPerRow = std::min<std::int64_t>(threadsPerRow, kBlockThreads);
    // Rows that share a block wait for each other's barriers.
    const int least =
        demands_.isCostly ? pow2Between(threadsPerRow, kBlockThreads / 4, kBlockThreads) : kBlockThreads;
    const std::int64_t needed = ceilDiv(vectorsInRow_, most);
    const int threads = pow2Between(ceilDiv(needed, mostUsefulCluster(target_)), least, 2 * kBlockThreads);
    const TileShape shape = shapeFor(threadsPerRow, threads, blocksFor(threadsPerRow, threads));
    // With its start hidden, a second kernel takes less time than a few clusters do to load their rows.
    if (startsEarly_ && shape.blocks > 1 && !demands_.hasStages && vectorsInRow_ >= kLongVectors &&
        threadsOf(shape) * 8 <= busyThreads_)
      return split(kBlockThreads / 2, kBlockThreads / 2,
                   2 * static_cast<int>(std::min<std::int64_t>(rowVectors_, 2)), 1);
    return suitsMap(shape, most) ? Choice{shape, most * vector_} : split(threadsPerRow, kBlockThreads);
  }

  /// A band's loads run ahead of it, so it needs no other blocks beside it. Its threads hold all that their
  /// registers can before the row goes to a cluster, whose barriers would wait for those loads.
  Choice forPersistentTiles() const {
    const int most = fitting(kPersistentVectors);
    const int usual = std::min(most, isNarrow() ? kMostVectors : kUsualVectors + 1);
    const std::int64_t threadsPerRow =
        std::max(std::min<std::int64_t>(threadsPerRowFor(usual), kBlockThreads),
                 ceilPow2(ceilDiv(vectorsInRow_, most)));
    const int threads =
        threadsPerRow > target_.warpSize ? pow2Between(threadsPerRow, 1, kBlockThreads) : kBlockThreads;
    const TileShape shape = shapeFor(threadsPerRow, threads, blocksFor(threadsPerRow, threads));
    return passesOf(shape, most) == 1 ? Choice{shape, most * vector_} : split(threadsPerRow, kBlockThreads);
  }

  /// Streams the row. Many rows get a block each, as large as they can use; few get a cluster, or else a
  /// split.
  Choice forReduce() const {
    const int vectors = fitting(2 * kUsualVectors);
    // A body with several inputs or a wide state takes many registers and much arithmetic. Small blocks keep
    // every multiprocessor full to the end. Where only one input is by element, those of a single pass also
    // read memory in its order.
    const bool sweepsOne = std::has_single_bit(problem_.inputs(Per::element));
    if (!sweepsOne || demands_.isCostly) {
      const std::int64_t few = threadsPerRowFor(vectors * kFewPasses);
      const bool isLong = vectorsInRow_ > std::int64_t{kBlockThreads / 2} * vectors * kFewPasses;
      if (rowVectors_ * few >= busyThreads_ * 3 / 4)
        return split(sweepsOne ? threadsPerRowFor(vectors) : few, kBlockThreads / 2, 2 * kUsualVectors,
                     sweepsOne && isLong ? 1 : kFewPasses);
    }
    const std::int64_t threadsPerRow =
        threadsPerRowUpTo(vectors, (savesShuffles() && demands_.leadBytes < 4 ? 2 : 1) * kUsualVectors);
    const TileShape own =
        shapeFor(threadsPerRow, pow2Between(threadsPerRow, kBlockThreads, mostUsefulThreads(target_)), 1);
    if (threadsOf(own) >= busyThreads_ && passesOf(own, vectors) <= kMostPasses)
      return {own, vectors * vector_};

    const TileShape shared = inCluster(threadsPerRow);
    if (passesOf(shared, vectors) > kFewPasses) return split(threadsPerRow, 2 * kBlockThreads);
    if (startsEarly_ && shared.blocks > 1 && vectorsInRow_ >= kLongVectors)
      return split(kBlockThreads / 2, kBlockThreads / 2, kUsualVectors, 1);
    return {shared, vectors * vector_};
  }

  const bool startsEarly_;
};

}  // namespace

Choice chooseRows(const Problem& problem, const Target& target, int mostRowLanes, bool isDependent) {
  if (contiguousDim(problem) == Along::rows) return chooseColumns(problem, target, mostRowLanes);
  return AcrossChooser(problem, target, isDependent).choose();
}

}  // namespace xorlane
