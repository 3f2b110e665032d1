// Schedules for the row language. docs/performance.md gives the measurements behind the rules.
#include <algorithm>

#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// Vectors that a thread loads before it uses any: enough in flight to keep memory busy.
constexpr int kUsualVectors = 4;
/// What a thread can hold with several blocks on each multiprocessor, so that one's loads overlap another's
/// stores.
constexpr int kMostVectors = 16;
/// Bounds the length of a serial sum, and so its rounding error.
constexpr int kMostPasses = 64;
/// This many passes take less time than a second kernel's launch.
constexpr int kFewPasses = 4;
/// More narrow stores a thread than this scatter a warp's writes over too many sectors.
constexpr int kNarrowVectors = 6;
/// Each row that a thread holds costs it a reduction.
constexpr int kMostHeldRows = 4;
constexpr int kMostSlices = 1 << 14;
/// With this many threads on each multiprocessor, more would not move bytes faster.
constexpr int kBusyThreads = 1024;

/// A number has 64 bits if floats do or if the body may sum integers. Sizes keep any state aligned.
int stateBytes(const Problem& problem) {
  int number = sizeOf(problem.realType());
  for (const int operand : Members(problem.tiled() & ~problem.definition->written)) {
    if (!isFloat(problem.type(operand)) && problem.definition->operand(operand).types != Types::masks)
      number = 8;
  }
  const int bytes = problem.definition->spec.stateSize * number;
  return bytes <= 8 ? bytes : static_cast<int>(roundUp(bytes, kVectorBytes));
}

/// The bytes that a thread holds for each of its elements.
int heldBytes(const Problem& problem) {
  int bytes = std::popcount(problem.outputs(Per::column)) * sizeOf(problem.realType());
  for (const int operand : Members(problem.inputs(Per::element))) bytes += sizeOf(problem.type(operand));
  return bytes;
}

/// Whether a thread needs few registers besides those that hold the first operand: no other is loaded, no
/// column is compared with a row's own, and there is one small state.
bool isLean(const Problem& problem) {
  const OperandSet others =
      problem.given & ~only(kLead) & ~problem.outputs(Per::element) & ~problem.inputs(Per::row);
  return others == 0 && !problem.hasPositions() && problem.storesElements() && problem.groupSize() == 0 &&
         problem.definition->spec.stages == 1 && stateBytes(problem) <= 8;
}

/// Left alone, the compiler spends on a long row the registers that would let one more block in.
int registerLimit(const Problem& problem, const Design& design) {
  const int held =
      design.repeats * design.tile.colSlots() * heldBytes(problem) / 4 + (design.access.fringe > 0 ? 4 : 0);
  const bool applies =
      isLean(problem) && design.tile.rows() == 1 && design.passes == 1 && held > 32 && held <= 64;
  return !applies ? 0 : held <= 40 ? 64 : 80;
}

/// A short row's inputs by column come with it, so that no store waits for them. Once a row has a barrier,
/// their registers are better spent on another block.
OperandSet loadedFirst(const Problem& problem, const Design& design) {
  int bytes = 0;
  for (const int operand : Members(problem.inputs(Per::column))) bytes += sizeOf(problem.type(operand));
  const bool isShort = design.tile.warpSteps == 0 && design.access.fringe == 0 &&
                       design.repeats * design.tile.colSlots() * bytes <= kMostVectors / 2 * kVectorBytes;
  return problem.inputs(Per::element) | (isShort ? problem.inputs(Per::column) : 0);
}

struct Choice {
  TileShape shape;
  int slots;
  std::int64_t slices = 1;
};

class Chooser {
 public:
  Chooser(const Problem& problem, const Target& target, int mostRowLanes)
      : problem_(problem),
        target_(target),
        mostRowLanes_(mostRowLanes),
        along_(contiguousDim(problem)),
        vector_(std::min(usefulVector(problem, along_), holdsColumns() ? kMostHeldRows : kVectorBytes)),
        // Along rows a thread's vector spans rows, and it needs one for each column.
        vectorsInRow_(std::max<std::int64_t>(problem.colCount() / (along_ == Along::rows ? 1 : vector_), 1)),
        rowVectors_(ceilDiv(tuningRows(problem), along_ == Along::rows ? vector_ : 1)),
        busyThreads_(std::int64_t{target.multiprocessors} * kBusyThreads) {}

  Choice choose() const { return problem_.revisits() ? forMap() : forReduce(); }

 private:
  bool holdsColumns() const { return along_ == Along::rows && problem_.revisits(); }
  bool isNarrow() const {
    return along_ == Along::cols && vector_ * sizeOf(problem_.type(kLead)) < kVectorBytes;
  }

  /// How many of the tile's vectors take the registers of `vectors` 16-byte ones.
  int fitting(int vectors) const {
    const int registerBytes = std::max(vector_ * heldBytes(problem_), 4);
    return std::max(vectors * kVectorBytes / registerBytes, 1);
  }

  /// The threads of a block that lie along rows: a warp, or as few as keep accesses efficient if rows are
  /// held.
  int rowThreads() const {
    if (along_ == Along::cols) return 1;
    return pow2Between(
        ceilDiv(problem_.rows.back().extent, vector_), 1,
        std::min(mostRowLanes_, holdsColumns() ? kLanesPerLine * kMostHeldRows / vector_ : target_.warpSize));
  }

  /// The threads that share a row if each takes up to `vectors`. They are more if the rows leave the GPU
  /// idle.
  std::int64_t ranksFor(int vectors) const {
    const std::int64_t all = ceilPow2(vectorsInRow_);
    // Narrow accesses fill no line anyway, and a short row is better off with fewer shuffles.
    const std::int64_t lanes = isNarrow() ? ceilPow2(ceilDiv(vectorsInRow_, kNarrowVectors)) : kLanesPerLine;
    const std::int64_t coalescing = along_ == Along::cols ? std::min<std::int64_t>(lanes, kLanesPerLine) : 1;
    const std::int64_t grouping = groupColsOf(problem_) / (along_ == Along::cols ? vector_ : kUsualVectors);
    return std::min(all, std::max({ceilPow2(ceilDiv(vectorsInRow_, vectors)), coalescing, grouping,
                                   floorPow2(busyThreads_ / 2 / rowVectors_)}));
  }

  TileShape shapeFor(std::int64_t ranks, int threads, int blocks) const {
    TileShape shape{
        .along = along_, .vector = vector_, .threads = threads, .blocks = blocks, .rowLanes = rowThreads()};
    shape.ranks = static_cast<int>(std::min<std::int64_t>(ranks / blocks, threads / rowThreads()));
    // Short rows come several to a thread, as long as there are rows to spare.
    const int vectors = isNarrow() && problem_.revisits() ? kNarrowVectors : fitting(kUsualVectors);
    const bool hasFringe = along_ == Along::cols && problem_.colCount() % vector_ != 0;
    const std::int64_t spare = std::min(vectors / (ceilDiv(vectorsInRow_, shape.ranks) + (hasFringe ? 1 : 0)),
                                        rowVectors_ * shape.ranks / busyThreads_);
    if (problem_.outputs(Per::column) != 0) return shape;  // Bands take rows in turn instead.
    shape.rowSlots = static_cast<int>(floorPow2(std::min<std::int64_t>(spare, kUsualVectors)));
    return shape;
  }

  /// The blocks of a cluster that give a row `ranks` threads.
  int blocksFor(std::int64_t ranks, int threads) const {
    return pow2Between(ranks * rowThreads() / threads, 1, mostUsefulCluster(target_));
  }

  /// As `ranksFor`, with the usual vectors up to one block, and then up to `most`.
  std::int64_t ranksUpTo(int most) const {
    const std::int64_t usual = ranksFor(fitting(kUsualVectors));
    const int inBlock = kBlockThreads / rowThreads();
    return usual <= inBlock ? usual : std::max<std::int64_t>(ranksFor(most), inBlock);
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
  Choice split(std::int64_t ranks, int threads, int inFlight = kUsualVectors) const {
    const TileShape shape = shapeFor(ranks, threads, 1);
    const int vectors = fitting(inFlight);
    const std::int64_t passes = passesOf(shape, vectors);
    const std::int64_t filling = std::clamp<std::int64_t>(busyThreads_ / threadsOf(shape), 1, passes);
    const std::int64_t most = problem_.revisits() ? kMostSlices / kUsualVectors : kMostSlices;
    const std::int64_t fine = along_ == Along::cols ? std::min(passes / kFewPasses, most) : 1;
    return {shape, vectors * vector_, std::max({filling, fine, ceilDiv(passes, kMostPasses)})};
  }

  /// Holds the row in registers if a block or a cluster can, so that it is read once.
  Choice forMap() const {
    const bool hasStages = along_ == Along::cols && problem_.definition->spec.stages > 1;
    const bool holdsMost = isLean(problem_) || (hasStages && !problem_.pinsColumns());
    const int most = fitting(holdsMost ? kMostVectors : kMostVectors / 2);
    const std::int64_t ranks = hasStages ? ranksForStages(most) : ranksUpTo(most);
    const std::int64_t needed = ceilDiv(vectorsInRow_, most) * rowThreads();
    const int threads =
        pow2Between(ceilDiv(needed, mostUsefulCluster(target_)), kBlockThreads, 2 * kBlockThreads);
    const TileShape shape = shapeFor(ranks, threads, blocksFor(ranks, threads));
    const std::int64_t passes = passesOf(shape, most);
    if (passes == 1 || (passes <= kFewPasses && threadsOf(shape) >= busyThreads_ / 2))
      return {shape, most * vector_};
    return split(ranks, kBlockThreads);
  }

  /// Streams the row. Many rows get a block each, as large as they can use; few get a cluster, or else a
  /// split.
  Choice forReduce() const {
    const int vectors = fitting(along_ == Along::cols ? 2 * kUsualVectors : kUsualVectors);
    // A body of several inputs takes many registers and much arithmetic. Small blocks of a few passes each
    // keep every multiprocessor full to the end.
    if (along_ == Along::cols && !std::has_single_bit(problem_.inputs(Per::element))) {
      const std::int64_t few = ranksFor(vectors * kFewPasses);
      if (rowVectors_ * few >= busyThreads_) return split(few, kBlockThreads / 2, 2 * kUsualVectors);
    }
    const std::int64_t ranks = ranksUpTo(fitting(2 * kUsualVectors));
    const TileShape own = shapeFor(
        ranks,
        along_ == Along::cols ? pow2Between(ranks, kBlockThreads, mostUsefulThreads(target_)) : kBlockThreads,
        1);
    if (threadsOf(own) >= busyThreads_ && passesOf(own, vectors) <= kMostPasses)
      return {own, vectors * vector_};

    const std::int64_t filling = std::min(ranks, ceilPow2(ceilDiv(busyThreads_ / 4, rowVectors_)));
    const TileShape shared = shapeFor(ranks, kBlockThreads, blocksFor(filling, kBlockThreads));
    if (passesOf(shared, vectors) <= kFewPasses) return {shared, vectors * vector_};
    return split(ranks, along_ == Along::cols ? 2 * kBlockThreads : kBlockThreads);
  }

  const Problem& problem_;
  const Target& target_;
  const int mostRowLanes_;
  const Along along_;
  const int vector_;
  const std::int64_t vectorsInRow_;
  const std::int64_t rowVectors_;
  const std::int64_t busyThreads_;
};

void planExchanges(const Problem& problem, const Target& target, Design& design, Stages& stages) {
  const int count = problem.definition->spec.stages;
  stages.stateBytes = stateBytes(problem);
  stages.exchangeBytes = reduceScratchBytes(design.tile, stages.stateBytes);
  if (design.slices > 1) {
    design.scratch.perRow = std::int64_t{count} * design.slices * stages.stateBytes;
    if (!problem.storesElements()) {
      const int ranks = pow2Between(design.slices / 2, 1, kMaxThreads);
      const int threads = std::max(ranks, kBlockThreads / 2);
      const Tile& finish =
          stages.finish.emplace(layoutOf({.threads = threads, .ranks = ranks}, target), target.warpSize);
      stages.exchangeBytes = std::max(stages.exchangeBytes, reduceScratchBytes(finish, stages.stateBytes));
    }
  }
  design.sharedBytes = stages.groupsSharedAt = std::min(count, 2) * stages.exchangeBytes;
  if (problem.groupSize() > 0) {
    const Tile& groups =
        stages.groups.emplace(splitIntoChunks(design.tile, groupColsOf(problem)), target.warpSize);
    design.sharedBytes += reduceScratchBytes(groups, stages.stateBytes);
  }
}

/// As many bands as keep the GPU busy, since each leaves partial sums to be written and read again.
void planColumnSums(const Problem& problem, const Target& target, Design& design, Stages& stages) {
  const Tile& tile = design.tile;
  const std::int64_t threadsInBand = std::int64_t{tile.threads()} * tile.blocks() * design.slices;
  stages.bands = static_cast<int>(
      std::clamp<std::int64_t>(std::int64_t{target.multiprocessors} * kBusyThreads / 2 / threadsInBand, 1,
                               ceilDiv(tuningRows(problem), tile.rows())));
  const int real = sizeOf(problem.realType());
  stages.partialCols = roundUp(problem.colCount(), kVectorBytes / real);
  design.scratch.partialRows = std::int64_t{stages.bands} * tile.rows();
  design.scratch.perPartialRow = std::popcount(problem.outputs(Per::column)) * stages.partialCols * real;

  const int threads = 2 * kBlockThreads;
  const int lanes = pow2Between(problem.colCount() / target.multiprocessors, 1, kLanesPerLine);
  const int ranks = pow2Between(design.scratch.partialRows / kUsualVectors, 1, threads / lanes);
  const Tile& columns = stages.columns.emplace(
      layoutOf({.along = Along::rows, .threads = threads, .ranks = ranks, .rowLanes = lanes}, target),
      target.warpSize);
  design.sharedBytes = std::max(design.sharedBytes, reduceScratchBytes(columns, real));
}

std::pair<Design, Stages> designWith(const Problem& problem, const Target& target, const Schedule& schedule,
                                     int mostRowLanes) {
  const Choice choice = Chooser(problem, target, mostRowLanes).choose();
  Design design = startDesign(problem, target, schedule, layoutOf(choice.shape, target));
  coverRow(design, problem, schedule, choice.slots, schedule.layout ? 1 : choice.slices);
  design.registers = schedule.registers > 0 ? schedule.registers : registerLimit(problem, design);

  Stages stages{.loadedFirst = loadedFirst(problem, design)};
  planExchanges(problem, target, design, stages);
  if (problem.outputs(Per::column) != 0) planColumnSums(problem, target, design, stages);
  return {std::move(design), std::move(stages)};
}

}  // namespace

std::pair<Design, Stages> designRows(const Problem& problem, const Target& target, const Schedule& schedule) {
  requireNoStrategy(schedule);
  // Each of a tile's rows has its states in shared memory, so large ones get a tile of fewer rows.
  for (int rowLanes = target.warpSize;; rowLanes /= 2) {
    auto designed = designWith(problem, target, schedule, rowLanes);
    if (designed.first.sharedBytes <= target.sharedBytes || schedule.layout || rowLanes == 1) return designed;
  }
}

}  // namespace xorlane
