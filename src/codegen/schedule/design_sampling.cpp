// Schedules for the sampler. docs/performance.md gives the measurements behind the rules.
#include <algorithm>

#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// Tokens depend on it, so no schedule may change it.
constexpr int kSamplingChunk = 128;
constexpr int kSummaryBytes = 8;
/// Leaves room for several blocks on a multiprocessor. A longer row's summaries go to scratch memory.
constexpr int kMostSummaryBytes = 32 << 10;
/// The lists or bins of best_tokens.cuh and descent.cuh, with room for small members.
constexpr int kListBytes = 10 << 10;
/// As in rereader.cuh.
constexpr std::int64_t kMostListed = 2048;
/// The tokens that a thread loads before it uses any.
constexpr int kStreamTokens = 32;
/// With half as many, the decisions after the stream spill.
constexpr int kRegisters = 128;
/// A warp for each of a multiprocessor's schedulers.
constexpr int kCrewThreads = 128;

class SamplingDesigner {
 public:
  SamplingDesigner(const Problem& problem, const Target& target, const Schedule& schedule)
      : problem_(problem),
        target_(target),
        schedule_(schedule),
        rows_(tuningRows(problem)),
        chunks_(std::max<std::int64_t>(ceilDiv(problem.colCount(), kSamplingChunk), 1)) {}

  std::pair<Design, Teams> design() const {
    requireNoStrategy(schedule_);
    const bool fits = chunks_ * kSummaryBytes <= kMostSummaryBytes;
    const std::int64_t processors = target_.multiprocessors;
    // The threads that would read the row in one pass, and the blocks that give each multiprocessor one.
    const std::int64_t useful = ceilPow2(chunks_ * kSamplingChunk / kStreamTokens);
    const std::int64_t spread =
        std::min(ceilDiv(useful, kBlockThreads), floorPow2(std::max<std::int64_t>(processors / rows_, 1)));
    const int blocks = fits && schedule_.slices <= 1 ? pow2Between(spread, 1, mostUsefulCluster(target_)) : 1;
    // The registers allow 512 threads on a multiprocessor, and all rows are best on the GPU at once.
    const std::int64_t most =
        blocks > 1 ? kBlockThreads : floorPow2(std::max<std::int64_t>(512 * processors / rows_, 1));
    const int threads = pow2Between(rows_ > 16 * processors ? useful / 4 : useful, target_.warpSize,
                                    std::clamp<std::int64_t>(most, kCrewThreads, 512));

    Design design = startDesign(problem_, target_, schedule_,
                                layoutFor(usefulVector(problem_, Along::cols), 4, threads, blocks));
    const Tile& tile = design.tile;
    const bool hasCounts = problem_.has("counts");
    const int crew = std::min(tile.threads(), kCrewThreads);
    Teams teams{oneRowOver(tile.threads()),
                oneRowOver(crew),
                chunksOf(tile),
                chunksOf(Tile(layoutFor(design.access.vector, hasCounts ? 4 : 8, tile.threads(), 1),
                              target_.warpSize)),
                (ceilDiv(chunks_, crew) | 1) * crew,  // An odd number each spares bank conflicts.
                std::min(ceilLog2(tile.threads()) + 2, 10)};
    Problem whole = problem_;
    whole.cols[0].extent = chunks_ * kSamplingChunk;
    const bool splits = tile.blocks() == 1 && (!fits || (!schedule_.layout && spread > 4));
    // A row that is little more than a pass is read in one.
    const bool isOnePass = whole.colCount() / tile.threads() / tile.blocks() <= 2 * kStreamTokens;
    const bool loadsMore = isOnePass || sizeOf(problem_.type(kLead)) == 2 || tile.threads() <= kCrewThreads;
    const bool hasRoom = !hasCounts && design.access.vector > 2;
    coverRow(design, whole, schedule_, loadsMore && hasRoom ? 2 * kStreamTokens : kStreamTokens,
             splits ? std::max(spread, ceilDiv(chunks_, 1024)) : 1);
    if (tile.blocks() > 1 && design.slices > 1) fail("the sampler takes a cluster or slices, not both");

    const std::int64_t summaryBytes = teams.summaries * kSummaryBytes;
    if (design.slices > 1) design.scratch.perRow = summaryBytes;
    design.sharedBytes = static_cast<int>((design.slices > 1 ? 0 : summaryBytes) +
                                          std::min(chunks_, kMostListed) * (chunks_ >> 16 == 0 ? 2 : 4)) +
                         kListBytes + reduceScratchBytes(teams.block, 24) + reduceScratchBytes(tile, 24);
    design.registers = schedule_.registers > 0 ? schedule_.registers : kRegisters;
    return {std::move(design), std::move(teams)};
  }

 private:
  /// A thread has about so many `vectors` of a chunk. A cluster's blocks come before its warps, so that they
  /// get equal shares of a last pass that is not full.
  LinearLayout layoutFor(int vector, int vectors, int threads, int blocks) const {
    const int lanes = std::clamp(kSamplingChunk / vectors / vector, 4, 16);
    const auto along = [](int count, DimName dim) { return identity1D(count, dim, "col"); };
    return along(vector, "register") * along(lanes, "lane") *
           along(kSamplingChunk / vector / lanes, "register") * along(target_.warpSize / lanes, "lane") *
           along(blocks, "block") * along(threads / target_.warpSize, "warp");
  }

  Tile oneRowOver(int threads) const {
    return {layoutOf({.threads = threads, .ranks = threads}, target_), target_.warpSize};
  }

  Tile chunksOf(const Tile& tile) const {
    if (tile.rows() == 1 && tile.cols() >= kSamplingChunk && tile.ranks() == tile.threads() * tile.blocks()) {
      Tile chunks(splitIntoChunks(tile, kSamplingChunk), target_.warpSize);
      if (chunks.rowSlots() == 1 && chunks.ranks() == 1 << chunks.laneSteps) return chunks;
    }
    fail(
        "the sampler takes a layout of one row with no copies, in which some lanes of one warp hold each "
        "run of {} tokens, and no other",
        kSamplingChunk);
  }

  const Problem& problem_;
  const Target& target_;
  const Schedule& schedule_;
  const std::int64_t rows_;
  const std::int64_t chunks_;
};

}  // namespace

std::pair<Design, Teams> designSampling(const Problem& problem, const Target& target,
                                        const Schedule& schedule) {
  return SamplingDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
