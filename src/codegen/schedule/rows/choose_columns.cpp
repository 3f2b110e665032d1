// Down an outer axis, where the neighbours in memory are of different rows.
#include <algorithm>

#include "codegen/schedule/rows/row_chooser.h"

namespace xorlane {
namespace {

/// Each row that a thread holds costs it a reduction.
constexpr int kMostHeldRows = 4;
/// Up to this length, a row's results are much of its traffic, and an exchange much of its work.
constexpr int kShortCols = 64;
/// What one block holds of each column at most, in a tile of half the usual width.
constexpr int kColsInBlock = 2048;
/// In a stretch of this length, few sectors are split.
constexpr int kWideBytes = 512;
/// The states that a block may send round its cluster before they cost more than a wide stretch saves.
constexpr int kMostSent = 512;

/// Each has its own state, and their results should make one access.
int mostRowsInThread(const Problem& problem) {
  if (problem.revisits()) return kMostHeldRows;
  // Down a long column, a pass's states cost least beside many narrow loads.
  if (problem.colCount() > kShortCols) return std::max(2, 4 / sizeOf(problem.type(kLead)));
  const int results = problem.bytesOf(problem.outputs(Per::row));
  return static_cast<int>(floorPow2(std::clamp(kVectorBytes / std::max(results, 1), 1,
                                               stateBytes(problem) > 4 ? kMostHeldRows : kVectorBytes)));
}

class DownChooser : public RowChooser {
 public:
  DownChooser(const Problem& problem, const Target& target, int mostRowLanes)
      : RowChooser(problem, target, demandsOf(problem, mostRowsInThread(problem))),
        mostRowLanes_(mostRowLanes) {
    rowThreads_ = sideBySide();
    leastThreadsPerRow_ = std::max<std::int64_t>(lanesToStore(), groupColsOf(problem) / kUsualVectors);
  }

  Choice choose() const {
    if (isShortReduction(problem_)) return inOneThread();
    return demands_.revisits ? forMap() : forReduce();
  }

  /// With a warp's lanes side by side. The slices fill the GPU once, so that they end together.
  Choice split() const {
    const int lanes = std::max(rowThreads_, pow2Between(innerVectors_, 1, mostRowLanes_));
    const TileShape shape{
        .along = along_,
        .vector = vector_,
        .threads = kBlockThreads,
        .threadsPerRow = static_cast<int>(std::min<std::int64_t>(threadsToStream(), kBlockThreads / lanes)),
        .rowLanes = lanes};
    const int vectors = fitting(demands_.revisits ? kUsualVectors : 2 * kUsualVectors);
    const std::int64_t passes = passesOf(shape, vectors);
    const std::int64_t filling =
        (demands_.revisits ? busyThreads_ * 5 / 4 : busyThreads_ / 2) / threadsOf(shape);
    return {shape, vectors * vector_,
            std::max(std::clamp<std::int64_t>(filling, 1, passes), ceilDiv(passes, kMostPasses))};
  }

 private:
  int vectorBytes() const { return vector_ * demands_.leadBytes; }
  /// Those that keep a held tile's accesses efficient.
  int fewestSideBySide() const { return kLanesPerLine * kMostHeldRows / vector_; }
  bool widens() const { return splitsSectors(problem_) && mostRowLanes_ == target_.warpSize; }
  /// Half the fewest let a cluster hold these columns, or do so in small blocks. Longer ones lose by it.
  bool narrows() const {
    return demands_.isLean && !splitsSectors(problem_) && vector_ == kMostHeldRows &&
           mostUsefulCluster(target_) > 1 &&
           ceilPow2(vectorsInRow_) == std::int64_t{kColsInBlock} * mostUsefulCluster(target_);
  }

  /// A warp, or the fewest if rows are held. Split sectors are fewer in a wider tile, as long as a cluster
  /// can hold that.
  int sideBySide() const {
    const int usual = demands_.revisits ? fewestSideBySide() : target_.warpSize;
    if (!widens()) return pow2Between(innerVectors_, 1, std::min(mostRowLanes_, usual / (narrows() ? 2 : 1)));
    const std::int64_t held =
        std::int64_t{kBlockThreads} * mostUsefulCluster(target_) * fitting(2 * kUsualVectors);
    const std::int64_t wide = kWideBytes / vectorBytes();
    const std::int64_t most = floorPow2(demands_.revisits ? std::min(wide, held / vectorsInRow_) : wide / 4);
    return pow2Between(innerVectors_, 1,
                       std::min<std::int64_t>(std::max<std::int64_t>(usual, most), kBlockThreads / 2));
  }

  /// Over an inner dim within a sector, a thread that stored a column alone would split one with each store.
  std::int64_t lanesToStore() const {
    const std::int64_t innerBytes = problem_.rows.back().extent * demands_.leadBytes;
    if (!demands_.revisits || innerBytes >= kSectorBytes || innerBytes % kVectorBytes == 0) return 1;
    return std::min<std::int64_t>(
        {ceilPow2(ceilDiv(vectorsInRow_, 3)), kUsualVectors, std::max(target_.warpSize / rowThreads_, 1)});
  }

  /// Threads that share rows exchange a state for each, so they do so only for a long column, an idle GPU, or
  /// to fill two sectors.
  std::int64_t threadsToStream() const {
    const std::int64_t coalescing =
        (stateBytes(problem_) > 8 ? 2 : 4) * kSectorBytes / (rowThreads_ * vectorBytes());
    return std::min(ceilPow2(vectorsInRow_), std::max(threadsPerRowFor(2 * kShortCols), coalescing));
  }

  /// Holds the columns in registers if a block or a cluster can, so that they are read once.
  Choice forMap() const {
    if (const std::optional<Choice> wide = widens() && demands_.isLean ? inWideCluster() : std::nullopt)
      return *wide;
    // Each of the narrow accesses that split sectors has an address of its own, so the registers go less far.
    const std::int64_t mostThreadsPerRow =
        std::int64_t{2 * kBlockThreads} * mostUsefulCluster(target_) / rowThreads_;
    const bool holdsHalf =
        !demands_.isLean ||
        (splitsSectors(problem_) && vectorsInRow_ <= mostThreadsPerRow * fitting(kMostVectors / 2));
    const int most = fitting(holdsHalf ? kMostVectors / 2 : kMostVectors);
    if (const std::optional<Choice> small = inSmallBlock(most)) return *small;
    const std::int64_t threadsPerRow = threadsPerRowUpTo(most);
    const std::int64_t needed = ceilDiv(vectorsInRow_, most) * rowThreads_;
    const int threads = pow2Between(ceilDiv(needed, splitsSectors(problem_) ? 1 : mostUsefulCluster(target_)),
                                    kBlockThreads, 2 * kBlockThreads);
    const TileShape shape = shapeFor(threadsPerRow, threads, blocksFor(threadsPerRow, threads));
    return suitsMap(shape, most) ? Choice{shape, most * vector_} : split();
  }

  /// Where a few lanes lie side by side and load one short element at a time, a larger block's exchanges
  /// would be much of its work.
  std::optional<Choice> inSmallBlock(int most) const {
    const std::int64_t threads = threadsPerRowFor(most) * rowThreads_;
    if (vectorBytes() >= 4 || rowThreads_ > kUsualVectors || threads < kBlockThreads / 4 ||
        threads >= kBlockThreads)
      return std::nullopt;
    return Choice{shapeFor(threadsPerRowFor(most), static_cast<int>(threads), 1), most * vector_};
  }

  /// For columns that one block does not hold: the widest stretch whose exchange stays small, in small blocks
  /// that hold much.
  std::optional<Choice> inWideCluster() const {
    const int most = fitting(vectorBytes() >= 8 ? 12 : 10);
    const std::int64_t threadsPerRow = threadsPerRowFor(most);
    if (threadsPerRow * rowThreads_ <= kBlockThreads) return std::nullopt;
    for (int lanes = rowThreads_; lanes >= std::min(rowThreads_, 2 * fewestSideBySide()); lanes /= 2) {
      for (const int threads : {kBlockThreads, 2 * kBlockThreads}) {
        const std::int64_t blocks = std::max<std::int64_t>(threadsPerRow * lanes / threads, 1);
        if (blocks > std::min(mostUsefulCluster(target_), 8) || blocks * lanes * vector_ > kMostSent)
          continue;
        const TileShape shape{.along = along_,
                              .vector = vector_,
                              .threads = threads,
                              .threadsPerRow = static_cast<int>(threadsPerRow / blocks),
                              .blocks = static_cast<int>(blocks),
                              .rowLanes = lanes};
        return Choice{shape, most * vector_};
      }
    }
    return std::nullopt;
  }

  /// Streams the columns. A long one does best with half the usual threads, and twice the loads in flight.
  Choice forReduce() const {
    const int vectors = fitting(vectorsInRow_ > kShortCols ? 2 * kUsualVectors : kUsualVectors);
    const std::int64_t threadsPerRow = threadsToStream();
    const TileShape own = shapeFor(threadsPerRow, kBlockThreads, 1);
    if (threadsOf(own) >= busyThreads_ * 3 / 8 && passesOf(own, vectors) <= kMostPasses)
      return {own, vectors * vector_};
    const TileShape shared = inCluster(threadsPerRow);
    return passesOf(shared, vectors) <= kFewPasses / 2 ? Choice{shared, vectors * vector_} : split();
  }

  const int mostRowLanes_;
  const std::int64_t innerVectors_ = ceilDiv(problem_.rows.back().extent, vector_);
};

}  // namespace

Choice chooseColumns(const Problem& problem, const Target& target, int mostRowLanes) {
  return DownChooser(problem, target, mostRowLanes).choose();
}

Choice chooseSplitDown(const Problem& problem, const Target& target, int mostRowLanes) {
  return DownChooser(problem, target, mostRowLanes).split();
}

}  // namespace xorlane
