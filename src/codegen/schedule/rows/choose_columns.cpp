// Chooses the layout when the reduced axis is an outer one. Neighbours in memory then belong to different
// rows, so a vector holds one column of several rows, and the lowest lanes take adjacent rows too. A tile's
// "width" is the bytes that it reads contiguously from one column.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/rows/row_chooser.h"

namespace xorlane {
namespace {

/// Up to this length, a row's results are much of its memory traffic, and an exchange is much of its work.
constexpr int kShortCols = 64;
/// The most columns that one block holds, in a tile of half the usual width.
constexpr int kColsInBlock = 2048;
/// In a tile of this width, few of the sectors are shared with another tile.
constexpr int kWideBytes = 512;
/// The states that a block may send to its cluster before the exchange costs more than a wide tile saves.
constexpr int kMostSent = 512;

/// The most rows in one thread's vector. Each row needs a state of its own, and their results should fit in
/// one store.
int mostRowsInThread(const Problem& problem) {
  if (problem.revisits()) return kMostHeldRows;
  // In a long row, combining the states after each pass costs least if the pass has many narrow loads.
  if (problem.colCount() > kShortCols) return std::max(2, 4 / sizeOf(problem.type(kLead)));
  const int results = problem.bytesOf(problem.outputs(Per::row));
  return static_cast<int>(floorPow2(std::clamp(kVectorBytes / std::max(results, 1), 1,
                                               stateBytes(problem) > 4 ? kMostHeldRows : kVectorBytes)));
}

class OuterAxisChooser : public RowChooser {
 public:
  OuterAxisChooser(const Problem& problem, const Target& target, int mostRowLanes)
      : RowChooser(problem, target, traitsOf(problem, mostRowsInThread(problem))),
        mostRowLanes_(mostRowLanes) {
    rowThreads_ = std::min(adjacentRowThreads(), mostAdjacentIfSmall());
    leastThreadsPerRow_ = std::max<std::int64_t>(lanesToStore(), groupColsOf(problem) / kUsualVectors);
  }

  LayoutChoice choose() const {
    if (isShortReduction(problem_)) return inOneThread();
    return traits_.revisits ? toHoldRows() : toStreamRows();
  }

  /// Splits the rows into slices, with a whole warp on adjacent rows. The slices fill the GPU once, so that
  /// they all end together.
  LayoutChoice split() const {
    const int lanes = std::max(rowThreads_, pow2Between(innerVectors_, 1, mostRowLanes_));
    const TileShape shape{
        .along = along_,
        .vector = vector_,
        .threads = kBlockThreads,
        .threadsPerRow = static_cast<int>(std::min<std::int64_t>(threadsToStream(), kBlockThreads / lanes)),
        .rowLanes = lanes};
    const int vectors = vectorsFitting(traits_.revisits ? kUsualVectors : 2 * kUsualVectors);
    const std::int64_t passes = passesOf(shape, vectors);
    std::int64_t filling = (traits_.revisits ? busyThreads_ * 5 / 4 : busyThreads_ / 2) / threadsOf(shape);
    // With several stages, each block reads every slice's states, which must not outweigh its own elements.
    if (traits_.hasSeveralStages)
      filling = std::min<std::int64_t>(filling, std::lround(std::sqrt(vectorsInRow_ / 4)));
    return {shape, vectors * vector_,
            std::max(std::clamp<std::int64_t>(filling, 1, passes), ceilDiv(passes, kMostPasses))};
  }

 private:
  int vectorBytes() const { return vector_ * traits_.leadBytes; }
  /// The fewest threads on adjacent rows with which a held tile's accesses are still efficient.
  int fewestAdjacentRowThreads() const { return kLanesPerLine * kMostHeldRows / vector_; }
  bool widens() const { return splitsSectors(problem_) && mostRowLanes_ == target_.warpSize; }
  /// Whether to halve that number, which lets a cluster hold rows of this length, or hold them in small
  /// blocks. Longer rows get slower by it.
  bool narrows() const {
    return traits_.isLean && !splitsSectors(problem_) && vector_ == kMostHeldRows &&
           mostUsefulCluster(target_) > 1 &&
           ceilPow2(vectorsInRow_) == std::int64_t{kColsInBlock} * mostUsefulCluster(target_);
  }

  /// The threads on adjacent rows: a warp, or the fewest if rows are held. If the inner dim splits sectors,
  /// the tile is as wide as a cluster can hold, since a wider tile splits fewer.
  int adjacentRowThreads() const {
    const int usual = traits_.revisits ? fewestAdjacentRowThreads() : target_.warpSize;
    if (!widens()) return pow2Between(innerVectors_, 1, std::min(mostRowLanes_, usual / (narrows() ? 2 : 1)));
    const std::int64_t held =
        std::int64_t{kBlockThreads} * mostUsefulCluster(target_) * vectorsFitting(2 * kUsualVectors);
    const std::int64_t wide = kWideBytes / vectorBytes();
    const std::int64_t most = floorPow2(traits_.revisits ? std::min(wide, held / vectorsInRow_) : wide / 4);
    return pow2Between(innerVectors_, 1,
                       std::min<std::int64_t>(std::max<std::int64_t>(usual, most), kBlockThreads / 2));
  }

  /// A call whose loads are all in flight at once is bound by latency, and gains nothing from a wide tile. It
  /// gets many tiles as narrow as a sector, so that one block holds a row and needs no cluster.
  int mostAdjacentIfSmall() const {
    if (rowVectors_ * vectorsInRow_ > busyThreads_ * kUsualVectors) return kBlockThreads;
    const std::int64_t inBlock = floorPow2(kBlockThreads * kUsualVectors / vectorsInRow_);
    return static_cast<int>(std::max<std::int64_t>(inBlock, kSectorBytes / vectorBytes()));
  }

  /// The fewest threads for a row whose inner dim is smaller than a sector. A thread that stored such a row
  /// alone would write part of a sector with each store.
  std::int64_t lanesToStore() const {
    const std::int64_t innerBytes = problem_.rows.back().extent * traits_.leadBytes;
    if (!traits_.revisits || innerBytes >= kSectorBytes || innerBytes % kVectorBytes == 0) return 1;
    return std::min<std::int64_t>(
        {ceilPow2(ceilDiv(vectorsInRow_, 3)), kUsualVectors, std::max(target_.warpSize / rowThreads_, 1)});
  }

  /// The threads for a streamed row. Threads that share rows must exchange a state for each row, so they
  /// share only if the rows are long, if the GPU would be idle, or to fill two sectors.
  std::int64_t threadsToStream() const {
    const std::int64_t coalescing =
        (stateBytes(problem_) > 8 ? 2 : 4) * kSectorBytes / (rowThreads_ * vectorBytes());
    return std::min(ceilPow2(vectorsInRow_), std::max(threadsPerRowFor(2 * kShortCols), coalescing));
  }

  /// Holds the rows in registers if a block or a cluster can, so that they are read once.
  LayoutChoice toHoldRows() const {
    if (const std::optional<LayoutChoice> wide = widens() && traits_.isLean ? inWideCluster() : std::nullopt)
      return *wide;
    // Where sectors are split, accesses are narrow and each needs an address of its own, so a thread has
    // registers for fewer elements.
    const std::int64_t mostThreadsPerRow =
        std::int64_t{2 * kBlockThreads} * mostUsefulCluster(target_) / rowThreads_;
    const bool holdsHalf =
        !traits_.isLean ||
        (splitsSectors(problem_) && vectorsInRow_ <= mostThreadsPerRow * vectorsFitting(kMostVectors / 2));
    const int most = vectorsFitting(holdsHalf ? kMostVectors / 2 : kMostVectors);
    if (const std::optional<LayoutChoice> small = inSmallBlock(most)) return *small;
    const std::int64_t threadsPerRow = threadsPerRowUpTo(most);
    const std::int64_t needed = ceilDiv(vectorsInRow_, most) * rowThreads_;
    const int threads = pow2Between(ceilDiv(needed, splitsSectors(problem_) ? 1 : mostUsefulCluster(target_)),
                                    kBlockThreads, 2 * kBlockThreads);
    const TileShape shape = shapeFor(threadsPerRow, threads, blocksFor(threadsPerRow, threads));
    return suitsRevisits(shape, most) ? LayoutChoice{shape, most * vector_} : split();
  }

  /// Where few lanes take adjacent rows and each loads one short element at a time, a larger block would
  /// spend much of its time in exchanges.
  std::optional<LayoutChoice> inSmallBlock(int most) const {
    const std::int64_t threads = threadsPerRowFor(most) * rowThreads_;
    if (vectorBytes() >= 4 || rowThreads_ > kUsualVectors || threads < kBlockThreads / 4 ||
        threads >= kBlockThreads)
      return std::nullopt;
    return LayoutChoice{shapeFor(threadsPerRowFor(most), static_cast<int>(threads), 1), most * vector_};
  }

  /// For rows that one block cannot hold, picks the widest tile whose cluster exchange stays small, in small
  /// blocks whose threads hold many elements.
  std::optional<LayoutChoice> inWideCluster() const {
    const int most = vectorsFitting(vectorBytes() >= 8 ? 12 : 10);
    const std::int64_t threadsPerRow = threadsPerRowFor(most);
    if (threadsPerRow * rowThreads_ <= kBlockThreads) return std::nullopt;
    for (int lanes = rowThreads_; lanes >= std::min(rowThreads_, 2 * fewestAdjacentRowThreads());
         lanes /= 2) {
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
        return LayoutChoice{shape, most * vector_};
      }
    }
    return std::nullopt;
  }

  /// Streams the rows. Long rows do best with half the usual threads and twice the loads in flight.
  LayoutChoice toStreamRows() const {
    const int vectors = vectorsFitting(vectorsInRow_ > kShortCols ? 2 * kUsualVectors : kUsualVectors);
    const std::int64_t threadsPerRow = threadsToStream();
    const TileShape own = shapeFor(threadsPerRow, kBlockThreads, 1);
    if (threadsOf(own) >= busyThreads_ * 3 / 8 && passesOf(own, vectors) <= kMostPasses)
      return {own, vectors * vector_};
    const TileShape shared = inCluster(threadsPerRow);
    return passesOf(shared, vectors) <= kFewPasses / 2 ? LayoutChoice{shared, vectors * vector_} : split();
  }

  const int mostRowLanes_;
  const std::int64_t innerVectors_ = ceilDiv(problem_.rows.back().extent, vector_);
};

}  // namespace

LayoutChoice chooseOuterAxis(const Problem& problem, const Target& target, int mostRowLanes) {
  return OuterAxisChooser(problem, target, mostRowLanes).choose();
}

LayoutChoice chooseOuterAxisSplit(const Problem& problem, const Target& target, int mostRowLanes) {
  return OuterAxisChooser(problem, target, mostRowLanes).split();
}

}  // namespace xorlane
