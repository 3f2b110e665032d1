#include "codegen/schedule/choose_rows.h"

#include <algorithm>

#include "layout/fail.h"

namespace xorlane {
namespace {

/// This many passes take less time than a second kernel's launch.
constexpr int kFewPasses = 4;
/// More narrow stores a thread than this scatter a warp's writes over too many sectors.
constexpr int kNarrowVectors = 6;
/// Each row that a thread holds costs it a reduction.
constexpr int kMostHeldRows = 4;
/// Up to this length, a row's results are much of its traffic, and an exchange much of its work.
constexpr int kShortCols = 64;
/// In a stretch of this length, few sectors are split.
constexpr int kWideBytes = 512;
/// What a thread of a band can hold, its sums included.
constexpr int kBandVectors = 36;
/// A row that a cluster takes longer to load than a launch takes, if its start is hidden.
constexpr int kLongVectors = 1 << 14;
constexpr int kMostRanked = 256;
constexpr int kMostSlices = 1 << 14;
/// With this many threads on each multiprocessor, more would not move bytes faster.
constexpr int kBusyThreads = 1024;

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

/// Each has its own state, and their results should make one access.
int mostRowsInThread(const Problem& problem) {
  if (problem.revisits()) return kMostHeldRows;
  const int results = problem.colCount() <= kShortCols ? problem.bytesOf(problem.outputs(Per::row)) : 1;
  return static_cast<int>(floorPow2(std::clamp(kVectorBytes / std::max(results, 1), 1,
                                               stateBytes(problem) > 4 ? kMostHeldRows : kVectorBytes)));
}

Demands demandsOf(const Problem& problem, Along along) {
  const int vector = usefulVector(problem, along);
  if (problem.sharesOrder()) {  // As for a softmax of Reals.
    const int real = sizeOf(problem.realType());
    return {std::min(vector, kVectorBytes / real), real, real, true, false, true, false, false};
  }
  return {.vector = along == Along::rows ? std::min(vector, mostRowsInThread(problem)) : vector,
          .leadBytes = sizeOf(problem.type(kLead)),
          .heldBytes = heldBytes(problem),
          .revisits = problem.revisits(),
          .hasStages = problem.definition->spec.stages > 1,
          .isLean = isLean(problem),
          .isCostly = along == Along::cols && isCostly(problem),
          .sumsRows = problem.outputs(Per::column) != 0};
}

class Chooser {
 public:
  Chooser(const Problem& problem, const Target& target, int mostRowLanes, bool isDependent)
      : problem_(problem),
        target_(target),
        mostRowLanes_(mostRowLanes),
        startsEarly_(isDependent && !problem.batchInvariant),
        along_(contiguousDim(problem)),
        demands_(demandsOf(problem, along_)),
        vector_(demands_.vector),
        // Along rows a thread's vector spans rows, and it needs one for each column.
        vectorsInRow_(std::max<std::int64_t>(problem.colCount() / (along_ == Along::rows ? 1 : vector_), 1)),
        rowVectors_(ceilDiv(tuningRows(problem), along_ == Along::rows ? vector_ : 1)),
        busyThreads_(std::int64_t{target.multiprocessors} * kBusyThreads) {}

  Choice choose() const {
    if (isShortReduction(problem_) && (along_ == Along::rows || problem_.batchInvariant))
      return inOneThread();
    if (demands_.sumsRows && along_ == Along::cols) return forBands();
    return demands_.revisits ? forMap() : forReduce();
  }

 private:
  bool holdsColumns() const { return along_ == Along::rows && demands_.revisits; }
  bool isNarrow() const { return along_ == Along::cols && vector_ * demands_.leadBytes < kVectorBytes; }

  /// How many of the tile's vectors take the registers of `vectors` 16-byte ones.
  int fitting(int vectors) const {
    const int registerBytes = std::max(vector_ * demands_.heldBytes, 4);
    return std::max(vectors * kVectorBytes / registerBytes, 1);
  }

  /// Whether a tile's stretch of one column starts or ends within a sector.
  bool splitsSectors() const {
    return along_ == Along::rows && problem_.rows.back().extent * demands_.leadBytes % kSectorBytes != 0;
  }

  /// The threads of a block that lie along rows: a warp, or as few as keep accesses efficient if rows are
  /// held. Split sectors are fewer in a wider tile, as long as a cluster can hold that.
  int rowThreads() const {
    if (along_ == Along::cols) return 1;
    const std::int64_t all = ceilDiv(problem_.rows.back().extent, vector_);
    int most = holdsColumns() ? kLanesPerLine * kMostHeldRows / vector_ : target_.warpSize;
    if (splitsSectors() && mostRowLanes_ == target_.warpSize) {
      const std::int64_t held =
          std::int64_t{2 * kBlockThreads} * mostUsefulCluster(target_) / 2 * fitting(2 * kUsualVectors);
      const std::int64_t wide = kWideBytes / vector_ / demands_.leadBytes;
      most = static_cast<int>(std::max<std::int64_t>(
          most, floorPow2(holdsColumns() ? std::min(wide, held / vectorsInRow_) : wide / 4)));
      return pow2Between(all, 1, std::min(most, kBlockThreads / 2));
    }
    return pow2Between(all, 1, std::min(mostRowLanes_, most));
  }

  /// Those that a row gets for the sake of its accesses. Narrow ones fill no line anyway, and a short row is
  /// better off with fewer shuffles, most of all if its states are costly to combine.
  std::int64_t coalescingLanes() const {
    const bool savesShuffles = !demands_.revisits && stateBytes(problem_) > 4 && !problem_.batchInvariant;
    if (isNarrow()) return ceilPow2(ceilDiv(vectorsInRow_, (savesShuffles ? 2 : 1) * kNarrowVectors));
    return savesShuffles && vectorsInRow_ <= kUsualVectors ? 2 : kLanesPerLine;
  }

  /// The threads that share a row if each takes up to `vectors`. They are more if the rows leave the GPU
  /// idle.
  std::int64_t ranksFor(int vectors) const {
    const std::int64_t all = ceilPow2(vectorsInRow_);
    const std::int64_t coalescing =
        along_ == Along::cols ? std::min<std::int64_t>(coalescingLanes(), kLanesPerLine) : 1;
    const std::int64_t grouping = groupColsOf(problem_) / (along_ == Along::cols ? vector_ : kUsualVectors);
    return std::min(all, std::max({ceilPow2(ceilDiv(vectorsInRow_, vectors)), coalescing, grouping,
                                   floorPow2(busyThreads_ / 2 / rowVectors_)}));
  }

  TileShape shapeFor(std::int64_t ranks, int threads, int blocks) const {
    TileShape shape{
        .along = along_, .vector = vector_, .threads = threads, .blocks = blocks, .rowLanes = rowThreads()};
    shape.ranks = static_cast<int>(std::min<std::int64_t>(ranks / blocks, threads / rowThreads()));
    // Short rows come several to a thread, as long as there are rows to spare.
    const int vectors = isNarrow() && demands_.revisits ? kNarrowVectors : fitting(kUsualVectors);
    const bool hasFringe = along_ == Along::cols && problem_.colCount() % vector_ != 0;
    const std::int64_t spare = std::min(vectors / (ceilDiv(vectorsInRow_, shape.ranks) + (hasFringe ? 1 : 0)),
                                        rowVectors_ * shape.ranks / busyThreads_);
    if (demands_.sumsRows) return shape;  // Bands take rows in turn instead.
    shape.rowSlots = static_cast<int>(floorPow2(std::min<std::int64_t>(spare, kUsualVectors)));
    return shape;
  }

  /// The blocks of a cluster that give a row `ranks` threads.
  int blocksFor(std::int64_t ranks, int threads) const {
    return pow2Between(ranks * rowThreads() / threads, 1, mostUsefulCluster(target_));
  }

  /// As `ranksFor`, with the usual vectors up to one block, and then up to `most`.
  std::int64_t ranksUpTo(int most, int usualVectors = kUsualVectors) const {
    const std::int64_t usual = ranksFor(fitting(usualVectors));
    const int inBlock = kBlockThreads / rowThreads();
    return usual <= inBlock ? usual : std::max<std::int64_t>(ranksFor(most), inBlock);
  }

  /// Threads that share rows exchange a state for each, so they do so only for a long column, an idle GPU, or
  /// to fill two sectors.
  std::int64_t ranksDownColumns() const {
    const std::int64_t coalescing =
        (stateBytes(problem_) > 8 ? 2 : 4) * kSectorBytes / (rowThreads() * vector_ * demands_.leadBytes);
    return std::min(ceilPow2(vectorsInRow_),
                    std::max({ranksFor(2 * kShortCols), coalescing, floorPow2(busyThreads_ / rowVectors_)}));
  }

  /// Each stage is another exchange, so a row of more than a warp goes to fewer threads that hold more.
  std::int64_t ranksForStages(int most) const {
    const std::int64_t inWarp = std::min<std::int64_t>(ranksFor(fitting(kUsualVectors)), target_.warpSize);
    const std::int64_t inBlock =
        std::min<std::int64_t>(ranksFor(fitting(2 * kUsualVectors - 1)), kBlockThreads);
    return std::max({inWarp, inBlock, ranksFor(most)});
  }

  std::int64_t passesOf(const TileShape& shape, int vectors) const {
    return ceilDiv(vectorsInRow_, std::int64_t{shape.ranks} * shape.blocks * vectors);
  }
  std::int64_t threadsOf(const TileShape& shape) const { return rowVectors_ * shape.ranks * shape.blocks; }

  /// Enough slices to fill the GPU. Along columns there are more, of a few passes each: the blocks that run
  /// together then read neighbouring memory, and they finish together.
  Choice split(std::int64_t ranks, int threads, int inFlight = kUsualVectors,
               int fewPasses = kFewPasses) const {
    const TileShape shape = shapeFor(ranks, threads, 1);
    const int vectors = fitting(inFlight);
    const std::int64_t passes = passesOf(shape, vectors);
    // Each block that stores reads the states of all its rows' slices, which for many rows rival its own
    // share.
    const std::int64_t busy = holdsColumns() ? busyThreads_ / 2 : busyThreads_;
    const std::int64_t filling = std::clamp<std::int64_t>(busy / threadsOf(shape), 1, passes);
    const std::int64_t most = demands_.revisits ? kMostSlices / kUsualVectors : kMostSlices;
    const std::int64_t fine = along_ == Along::cols ? std::min(passes / fewPasses, most) : 1;
    return {shape, vectors * vector_, std::max({filling, fine, ceilDiv(passes, kMostPasses)})};
  }

  /// With all of its loads in flight, and no exchange.
  Choice inOneThread() const {
    const std::int64_t slots = vectorsInRow_ * vector_;
    const TileShape shape = shapeFor(1, kBlockThreads / 2, 1);
    return {shape, static_cast<int>(slots * shape.rowSlots)};
  }

  /// Holds the row in registers if a block or a cluster can, so that it is read once.
  Choice forMap() const {
    const bool hasStages = along_ == Along::cols && demands_.hasStages;
    const bool holdsMost = demands_.isLean || ((hasStages || demands_.isCostly) && !problem_.pinsColumns());
    int most = fitting(holdsMost ? kMostVectors : kMostVectors / 2);
    // Each of these narrow accesses has an address of its own, so the registers go less far.
    const std::int64_t inCluster =
        std::int64_t{2 * kBlockThreads} * mostUsefulCluster(target_) / rowThreads();
    if (splitsSectors() && vectorsInRow_ <= inCluster * fitting(kMostVectors / 2))
      most = fitting(kMostVectors / 2);
    std::int64_t ranks = hasStages ? ranksForStages(most)
                                   : ranksUpTo(most, demands_.isCostly ? 2 * kUsualVectors : kUsualVectors);
    // With its start hidden, one block is quicker on a middling row than a cluster's exchange.
    if (startsEarly_ && along_ == Along::cols &&
        vectorsInRow_ <= std::int64_t{kBlockThreads} * fitting(2 * kUsualVectors))
      ranks = std::min<std::int64_t>(ranks, kBlockThreads);
    // Rows that share a block wait for each other's barriers.
    const int least =
        demands_.isCostly ? pow2Between(ranks, kBlockThreads / 4, kBlockThreads) : kBlockThreads;
    const std::int64_t needed = ceilDiv(vectorsInRow_, most) * rowThreads();
    const int threads = pow2Between(ceilDiv(needed, splitsSectors() ? 1 : mostUsefulCluster(target_)), least,
                                    2 * kBlockThreads);
    const TileShape shape = shapeFor(ranks, threads, blocksFor(ranks, threads));
    const std::int64_t passes = passesOf(shape, most);
    // With its start hidden, a second kernel takes less time than a few clusters do to load their rows.
    if (startsEarly_ && shape.blocks > 1 && along_ == Along::cols && !hasStages &&
        vectorsInRow_ >= kLongVectors && threadsOf(shape) * 8 <= busyThreads_)
      return split(kBlockThreads / 2, kBlockThreads / 2,
                   2 * static_cast<int>(std::min<std::int64_t>(rowVectors_, 2)), 1);
    if (passes == 1 || (passes <= kFewPasses && threadsOf(shape) >= busyThreads_ / 2))
      return {shape, most * vector_};
    return split(ranks, kBlockThreads);
  }

  /// A band's loads run ahead of it, so it needs no other blocks beside it. Its threads hold all that their
  /// registers can before the row goes to a cluster, whose barriers would wait for those loads.
  Choice forBands() const {
    const int most = fitting(kBandVectors);
    const int usual = std::min(most, isNarrow() ? kMostVectors : kUsualVectors + 1);
    const std::int64_t ranks = std::max(std::min<std::int64_t>(ranksFor(usual), kBlockThreads),
                                        ceilPow2(ceilDiv(vectorsInRow_, most)));
    const int threads = ranks > target_.warpSize ? pow2Between(ranks, 1, kBlockThreads) : kBlockThreads;
    const TileShape shape = shapeFor(ranks, threads, blocksFor(ranks, threads));
    return passesOf(shape, most) == 1 ? Choice{shape, most * vector_} : split(ranks, kBlockThreads);
  }

  /// Streams the row. Many rows get a block each, as large as they can use; few get a cluster, or else a
  /// split.
  Choice forReduce() const {
    const int vectors = fitting(along_ == Along::cols ? 2 * kUsualVectors : kUsualVectors);
    // A body with several inputs or a wide state takes many registers and much arithmetic. Small blocks keep
    // every multiprocessor full to the end. Where only one input is by element, those of a single pass also
    // read memory in its order.
    const bool sweepsOne = std::has_single_bit(problem_.inputs(Per::element));
    if (along_ == Along::cols && (!sweepsOne || demands_.isCostly)) {
      const std::int64_t few = ranksFor(vectors * kFewPasses);
      const bool isLong = vectorsInRow_ > std::int64_t{kBlockThreads / 2} * vectors * kFewPasses;
      if (rowVectors_ * few >= busyThreads_ * 3 / 4)
        return split(sweepsOne ? ranksFor(vectors) : few, kBlockThreads / 2, 2 * kUsualVectors,
                     sweepsOne && isLong ? 1 : kFewPasses);
    }
    const std::int64_t ranks =
        along_ == Along::cols ? ranksUpTo(fitting(2 * kUsualVectors)) : ranksDownColumns();
    const TileShape own = shapeFor(
        ranks,
        along_ == Along::cols ? pow2Between(ranks, kBlockThreads, mostUsefulThreads(target_)) : kBlockThreads,
        1);
    if (threadsOf(own) >= (along_ == Along::cols ? busyThreads_ : busyThreads_ * 3 / 4) &&
        passesOf(own, vectors) <= kMostPasses)
      return {own, vectors * vector_};

    const std::int64_t filling = std::min(ranks, ceilPow2(ceilDiv(busyThreads_ / 4, rowVectors_)));
    const TileShape shared = shapeFor(ranks, kBlockThreads, blocksFor(filling, kBlockThreads));
    if (startsEarly_ && along_ == Along::cols && shared.blocks > 1 && vectorsInRow_ >= kLongVectors &&
        passesOf(shared, vectors) <= kFewPasses)
      return split(kBlockThreads / 2, kBlockThreads / 2, kUsualVectors, 1);
    if (passesOf(shared, vectors) <= kFewPasses) return {shared, vectors * vector_};
    return split(ranks, along_ == Along::cols ? 2 * kBlockThreads : kBlockThreads);
  }

  const Problem& problem_;
  const Target& target_;
  const int mostRowLanes_;
  const bool startsEarly_;
  const Along along_;
  const Demands demands_;
  const int vector_;
  const std::int64_t vectorsInRow_;
  const std::int64_t rowVectors_;
  const std::int64_t busyThreads_;
};

}  // namespace

/// A number has 64 bits if floats do or if the body may sum integers. Sizes keep any state aligned.
int stateBytes(const Problem& problem) {
  int number = sizeOf(problem.realType());
  for (const int operand : Members(problem.tiled() & ~problem.definition->written)) {
    if (!isFloat(problem.type(operand)) && problem.definition->operand(operand).types != Types::masks)
      number = 8;
  }
  if (problem.rankedPlaces() > kMostRanked)
    fail("{}: it ranks up to {} elements a row, not {}", problem.name(), kMostRanked, problem.k);
  const int bytes =
      problem.definition->spec.stateSize * number + 8 * static_cast<int>(problem.rankedPlaces());
  return bytes <= 8 ? bytes : static_cast<int>(roundUp(bytes, kVectorBytes));
}

int heldBytes(const Problem& problem) {
  const int real = sizeOf(problem.realType());
  const int bytes = problem.bytesOf(problem.inputs(Per::element));
  return std::max(bytes, problem.keeps() ? real : 0) + std::popcount(problem.outputs(Per::column)) * real;
}

bool isLean(const Problem& problem) {
  const OperandSet others =
      problem.given & ~only(kLead) & ~problem.outputs(Per::element) & ~problem.inputs(Per::row);
  return others == 0 && !problem.hasPositions() && problem.storesElements() && problem.groupSize() == 0 &&
         problem.definition->spec.stages == 1 && stateBytes(problem) <= 8;
}

bool isCostly(const Problem& problem) {
  return problem.definition->spec.stages == 1 && (stateBytes(problem) > 8 || problem.groupSize() > 0);
}

Choice chooseRows(const Problem& problem, const Target& target, int mostRowLanes, bool isDependent) {
  return Chooser(problem, target, mostRowLanes, isDependent).choose();
}

}  // namespace xorlane
