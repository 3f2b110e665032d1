#include "codegen/schedule/rows/row_chooser.h"

#include <algorithm>

#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kMostRanked = 256;
/// A body with more instructions for each element has too many temporaries for a lean one's register limit.
constexpr int kMostLeanInstructions = 24;

}  // namespace

int mostStoredVector(const Problem& problem) {
  int most = kVectorBytes;
  if (problem.batchInvariant) return most;  // The order of a sum must not depend on the result's type.
  for (const int operand : Members(problem.outputs(Per::element)))
    most = std::min(most, kVectorBytes / sizeOf(problem.type(operand)));
  return most;
}

/// Each number of a state has 64 bits if Real is f64, or if the body may sum integers. The size is rounded up
/// so that any state is aligned.
int stateBytes(const Problem& problem) {
  int number = sizeOf(problem.realType());
  for (const int operand :
       Members((problem.tiled() | problem.tables()) & ~problem.definition->written & ~problem.packed())) {
    if (!isFloat(problem.type(operand)) && problem.definition->operand(operand).types != Types::masks)
      number = 8;
  }
  if (problem.rankedPlaces() > kMostRanked)
    fail("it ranks up to {} elements a row, not {}", kMostRanked, problem.k);
  const int bytes =
      problem.definition->spec.stateSize * number + 8 * static_cast<int>(problem.rankedPlaces());
  return bytes <= 8 ? bytes : static_cast<int>(roundUp(bytes, kVectorBytes));
}

int heldBytes(const Problem& problem) {
  const int real = sizeOf(problem.realType());
  const BodyCost cost = problem.costForRules();
  OperandSet held = problem.inputs(Per::element);
  // An input that broadcasts along the row has one element for a whole vector.
  for (const int operand : Members(problem.batchInvariant ? 0 : held & ~only(kLead)))
    held &= problem.cols.back().strides[operand] == 0 ? ~only(operand) : held;
  // A scan's result is taken to be as wide as a Real, or as the widest output.
  int scanned = real;
  for (const int output : Members(problem.outputs(Per::element)))
    scanned = std::max(scanned, sizeOf(problem.type(output)));
  const int kept =
      std::max(problem.keeps() ? real : 0, (problem.scans(false) + problem.scans(true)) * scanned);
  return std::max(problem.bytesOf(held) + cost.liveBytes, kept) +
         std::popcount(problem.outputs(Per::column)) * real;
}

bool isLean(const Problem& problem) {
  const OperandSet others =
      problem.given & ~only(kLead) & ~problem.outputs(Per::element) & ~problem.inputs(Per::row);
  return others == 0 && !problem.hasScans() && !problem.hasPositions() && problem.storesElements() &&
         problem.widestGroup() == 0 && problem.definition->spec.stages == 1 && stateBytes(problem) <= 8 &&
         problem.costForRules().perElement <= kMostLeanInstructions;
}

bool isCostly(const Problem& problem) {
  const int stages = problem.definition->spec.stages;
  return (stages == 1 && stateBytes(problem) > 8) || (stages <= 1 && problem.groupSize() > 0);
}

BodyTraits traitsOf(const Problem& problem, int mostVector) {
  const int vector = std::min(usefulVector(problem, contiguousDim(problem)), mostVector);
  // Operations that share an order all get the layout of a softmax of Reals.
  if (problem.sharesOrder()) {
    const int real = sizeOf(problem.realType());
    return {std::min(vector, kVectorBytes / real), real, real, true, false, true, false, false};
  }
  return {.vector = std::min(vector, mostStoredVector(problem)),
          .leadBytes = sizeOf(problem.type(kLead)),
          .heldBytes = heldBytes(problem),
          .revisits = problem.revisits(),
          .hasSeveralStages = problem.definition->spec.stages > 1,
          .isLean = isLean(problem),
          .isCostly = isCostly(problem),
          .sumsRows = problem.outputs(Per::column) != 0};
}

RowChooser::RowChooser(const Problem& problem, const Target& target, const BodyTraits& traits)
    : problem_(problem),
      target_(target),
      traits_(traits),
      along_(contiguousDim(problem)),
      vector_(traits.vector),
      vectorsInRow_(std::max<std::int64_t>(problem.colCount() / (along_ == Along::rows ? 1 : vector_), 1)),
      rowVectors_(ceilDiv(tuningRows(problem), along_ == Along::rows ? vector_ : 1)),
      busyThreads_(std::int64_t{target.multiprocessors} * kBusyThreads),
      mostVectorsOfShortRows_(vectorsFitting(kUsualVectors)) {}

int RowChooser::vectorsFitting(int vectors) const {
  const int registerBytes = std::max(vector_ * traits_.heldBytes, 4);
  return std::max(vectors * kVectorBytes / registerBytes, 1);
}

std::int64_t RowChooser::threadsPerRowFor(int vectors) const {
  // Half of the busy threads can already draw nearly all the bandwidth.
  const std::int64_t filling = floorPow2(busyThreads_ / 2 / rowVectors_);
  return std::min(ceilPow2(vectorsInRow_),
                  std::max({ceilPow2(ceilDiv(vectorsInRow_, vectors)), leastThreadsPerRow_, filling}));
}

std::int64_t RowChooser::threadsPerRowUpTo(int most, int usualVectors) const {
  const std::int64_t usual = threadsPerRowFor(vectorsFitting(usualVectors));
  const int inBlock = kBlockThreads / rowThreads_;
  return usual <= inBlock ? usual : std::max<std::int64_t>(threadsPerRowFor(most), inBlock);
}

int RowChooser::blocksFor(std::int64_t threadsPerRow, int threads) const {
  return pow2Between(threadsPerRow * rowThreads_ / threads, 1, mostUsefulCluster(target_));
}

TileShape RowChooser::shapeFor(std::int64_t threadsPerRow, int threads, int blocks) const {
  TileShape shape{
      .along = along_, .vector = vector_, .threads = threads, .blocks = blocks, .rowLanes = rowThreads_};
  shape.threadsPerRow =
      static_cast<int>(std::min<std::int64_t>(threadsPerRow / blocks, threads / rowThreads_));
  if (traits_.sumsRows) return shape;  // A persistent tile takes its rows in turn.
  const bool hasEdges = along_ == Along::cols && problem_.colCount() % vector_ != 0;
  const std::int64_t own = ceilDiv(vectorsInRow_, shape.threadsPerRow) + (hasEdges ? 1 : 0);
  const std::int64_t rowsThatFit =
      std::min(mostVectorsOfShortRows_ / own, rowVectors_ * shape.threadsPerRow / busyThreads_);
  shape.rowSlots = static_cast<int>(floorPow2(std::min<std::int64_t>(rowsThatFit, kUsualVectors)));
  return shape;
}

TileShape RowChooser::inCluster(std::int64_t threadsPerRow) const {
  const std::int64_t filling = std::min(threadsPerRow, ceilPow2(ceilDiv(busyThreads_ / 4, rowVectors_)));
  return shapeFor(threadsPerRow, kBlockThreads, blocksFor(filling, kBlockThreads));
}

LayoutChoice RowChooser::inOneThread() const {
  const TileShape shape = shapeFor(1, kBlockThreads / 2, 1);
  return {shape, static_cast<int>(vectorsInRow_ * vector_ * shape.rowSlots)};
}

bool RowChooser::suitsRevisits(const TileShape& shape, int vectors) const {
  const std::int64_t passes = passesOf(shape, vectors);
  return passes == 1 || (passes <= kFewPasses && threadsOf(shape) >= busyThreads_ / 2);
}

}  // namespace xorlane
