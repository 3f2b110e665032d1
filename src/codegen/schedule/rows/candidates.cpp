// The limits in this file only keep the list short. They leave out designs that cannot run, or that no
// measured call was quickest with.
#include "codegen/schedule/rows/candidates.h"

#include <algorithm>
#include <set>

#include "codegen/schedule/folding.h"
#include "codegen/schedule/rows/row_chooser.h"

namespace xorlane {
namespace {

/// How a warp's accesses lie in the tile. The lowest `rowLanes` threads take adjacent rows.
struct AccessPattern {
  Along along;
  int vector;
  int rowLanes;
};

std::vector<AccessPattern> patternsFor(const Problem& problem) {
  const BodyTraits traits = traitsOf(problem, kVectorBytes);
  const bool isMixed = hasTransposedOperand(problem) && problem.widestGroup() == 0;
  const std::int64_t cols = problem.colCount();
  // A kernel serves all the row counts that have the same `tuningRows`.
  const std::int64_t inner = problem.rows.size() == 1 ? tuningRows(problem) : problem.rows.back().extent;
  const int widest = std::min(mostStoredVector(problem), widestVector(problem, kLead));
  std::vector<AccessPattern> patterns;
  if (contiguousDim(problem) == Along::cols) {
    std::set vectors{traits.vector};
    // A short row may do better with a narrower vector, which gives it more lanes or no edge elements.
    if (cols < std::int64_t{kBlockThreads} * widest && problem.widestGroup() == 0) {
      vectors.insert(std::min(static_cast<int>(cols & -cols), traits.vector));
      if (cols < kLineBytes) vectors.insert(traits.vector / 2);
    }
    // The other operands can have vectors even if the lead cannot.
    if (problem.cols.back().strides[kLead] != 1 && problem.tiled() != only(kLead) && cols >= kSectorBytes)
      vectors.insert(widest);
    vectors.erase(0);
    for (const int vector : vectors) patterns.push_back({Along::cols, vector, 1});
  } else {
    for (int vector = traits.vector; vector == traits.vector || vector * traits.leadBytes >= 4; vector /= 2) {
      for (int lanes = 1; lanes <= pow2Between(ceilDiv(inner, vector), 1, kBlockThreads / 2); lanes *= 2) {
        const int width = lanes * vector * traits.leadBytes;
        if ((width >= kSectorBytes / (isMixed ? 4 : 1) || std::int64_t{lanes} * vector >= inner) &&
            width <= 2 * kLineBytes)
          patterns.push_back({Along::rows, vector, lanes});
      }
    }
  }
  // Lanes on adjacent rows suit the operands of one direction, and vectors along the row those of the other.
  for (int lanes = 4; isMixed && lanes <= pow2Between(inner, 1, 16); lanes *= 2)
    patterns.push_back({Along::cols, widest, lanes});
  return patterns;
}

/// Lists the candidates that have one AccessPattern.
class CandidateLister {
 public:
  CandidateLister(const Problem& problem, const Target& target, const AccessPattern& pattern, int folds,
                  std::vector<LayoutChoice>& found)
      : problem_(problem),
        target_(target),
        pattern_(pattern),
        folds_(folds),
        found_(found),
        vectorsInRow_(std::max<std::int64_t>(problem.colCount() / (isDown() ? 1 : pattern.vector), 1)),
        rowVectors_(ceilDiv(tuningRows(problem), isDown() ? pattern.vector : 1)),
        registerBytes_(std::max(pattern.vector * heldBytes(problem), 4)) {}

  void list() {
    const int lanes = pattern_.rowLanes;
    const int mostBlocks =
        folds_ == 1 && problem_.definition->spec.stages > 0 ? mostUsefulCluster(target_) : 1;
    const int least = std::max(groupColsOf(problem_) / (isDown() ? kUsualVectors : pattern_.vector), 1);
    for (int perRow = least; perRow == least || perRow <= ceilPow2(vectorsInRow_); perRow *= 2) {
      if (perRow * lanes > 2 * kBlockThreads * mostBlocks) break;
      for (const int threads : {kBlockThreads / 2, kBlockThreads, 2 * kBlockThreads}) {
        const int blocks = std::max(perRow * lanes / threads, 1);
        if (blocks > mostBlocks || (threads > kBlockThreads && perRow * lanes < threads)) continue;
        const TileShape shape{.along = isDown() || lanes > 1 ? Along::rows : Along::cols,
                              .vector = isDown() || lanes == 1 ? pattern_.vector : 1,
                              .threads = threads,
                              .threadsPerRow = perRow / blocks,
                              .blocks = blocks,
                              .rowLanes = lanes,
                              .run = isDown() || lanes == 1 ? 1 : pattern_.vector};
        listCovers(shape, ceilDiv(vectorsInRow_, perRow));
      }
    }
  }

 private:
  bool isDown() const { return pattern_.along == Along::rows; }

  /// Lists the ways in which a thread can take its `own` vectors of a row: held, streamed and split.
  void listCovers(TileShape shape, std::int64_t own) {
    const int together = shape.threadsPerRow * shape.blocks * shape.rowLanes;
    const bool sumsRows = problem_.outputs(Per::column) != 0;
    // A large block pays only where it holds what a smaller one cannot, or where it widens a tile.
    const bool isLarge = shape.threads > kBlockThreads && !isDown();
    const bool isNeeded = shape.blocks == mostUsefulCluster(target_) && own * registerBytes_ > kLineBytes;
    if (own * registerBytes_ <= (sumsRows ? kPersistentVectors : kMostVectors) * kVectorBytes &&
        (!isLarge || isNeeded)) {
      add(shape, own, 1);
      for (TileShape more = shape;
           !sumsRows && together <= target_.warpSize && more.rowSlots < kUsualVectors;) {
        more.rowSlots *= 2;
        if (own * more.rowSlots * registerBytes_ <= kLineBytes) add(more, own, 1);
      }
    }
    for (int bytes = (isDown() ? 2 : 1) * kVectorBytes; bytes <= kLineBytes; bytes *= 2) {
      const int vectors = bytes / registerBytes_;
      if (vectors == 0 || vectors >= own) continue;
      const std::int64_t passes = ceilDiv(own, vectors);
      if (passes <= kMostPasses && !problem_.hasScans() && together >= target_.warpSize &&
          bytes > (isDown() ? 2 : 1) * kVectorBytes && !isLarge)
        add(shape, vectors, 1);
      if (shape.blocks > 1 || together * (isDown() ? 2 : 1) < shape.threads) continue;
      for (const std::int64_t slices : sliceCounts(passes, together)) add(shape, vectors, slices);
    }
  }

  /// Slices of one pass or of a few, and as many slices as fill the GPU once.
  std::set<std::int64_t> sliceCounts(std::int64_t passes, int together) const {
    if (problem_.hasScans()) return {passes};
    std::set counts{passes, ceilDiv(passes, kFewPasses), ceilDiv(passes, kFewPasses * kFewPasses)};
    const std::int64_t threads = ceilDiv(rowVectors_, pattern_.rowLanes) * together;
    for (const int resident : {kBusyThreads / 2, kBusyThreads, 2 * kBusyThreads})
      counts.insert(std::min(std::int64_t{target_.multiprocessors} * resident / threads, passes));
    std::erase_if(counts, [&](std::int64_t slices) {
      return slices < 2 || slices > kMostSlices || ceilDiv(passes, slices) > kMostPasses;
    });
    return counts;
  }

  void add(const TileShape& shape, std::int64_t vectors, std::int64_t slices) {
    const int slots = static_cast<int>(vectors) * pattern_.vector * shape.rowSlots;
    if (slots > kMostVectors * kVectorBytes) return;
    found_.push_back({shape, slots, slices, folds_});
    if (!problem_.hasScans() || shape.run > 1 || vectors == 1) return;
    const TileShape withRun = withRuns(shape, vectors);
    found_.push_back({withRun,
                      static_cast<int>(roundUp(vectors, withRun.run)) * pattern_.vector * shape.rowSlots,
                      slices});
  }

  const Problem& problem_;
  const Target& target_;
  const AccessPattern pattern_;
  const int folds_;
  std::vector<LayoutChoice>& found_;
  const std::int64_t vectorsInRow_;
  const std::int64_t rowVectors_;
  /// The registers' bytes that a thread holds for each vector.
  const int registerBytes_;
};

}  // namespace

std::vector<LayoutChoice> candidatesFor(const Problem& problem, const Target& target) {
  std::vector<LayoutChoice> found;
  for (const int folds : std::set{1, foldsOf(problem)}) {
    const Problem subrows = folded(problem, folds);
    for (const AccessPattern& pattern : patternsFor(subrows))
      CandidateLister(subrows, target, pattern, folds, found).list();
  }
  return found;
}

}  // namespace xorlane
