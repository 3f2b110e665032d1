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
/// The lists and bins of best_tokens.cuh and descent.cuh, with room for small members.
constexpr int kListBytes = 21 << 10;
/// The tokens that a thread loads before it uses any.
constexpr int kStreamTokens = 32;
/// A thread keeps a bit for each of its tokens in a chunk.
constexpr int kMostChunkSlots = 64;

class SamplingDesigner {
 public:
  SamplingDesigner(const Problem& problem, const Target& target, const Schedule& schedule)
      : problem_(problem),
        target_(target),
        schedule_(schedule),
        rows_(tuningRows(problem)),
        chunks_(std::max<std::int64_t>(ceilDiv(problem.colCount(), kSamplingChunk), 1)),
        vector_(usefulVector(problem, Along::cols)),
        // A team's loads are 64 bytes long, and even where each lane's is narrow it gets several.
        lanes_(std::min(64 / (vector_ * sizeOf(problem.type(kLead))), 16)) {}

  std::pair<Design, Teams> design() const {
    requireNoStrategy(schedule_);
    const bool fits =
        chunks_ * kSummaryBytes <= std::min(kMostSummaryBytes, target_.sharedBytes - kListBytes - 8192);
    // The threads that would read the row in one pass, and those that it gets if the rows are to fill the
    // GPU.
    const std::int64_t useful = ceilPow2(chunks_ * kSamplingChunk / kStreamTokens);
    const std::int64_t spread =
        std::min(useful, floorPow2(std::max<std::int64_t>(target_.multiprocessors * 1024 / rows_, 1)));
    const int blocks =
        fits && schedule_.slices <= 1 ? pow2Between(spread / 512, 1, mostUsefulCluster(target_)) : 1;
    const int threads = pow2Between(
        std::max(spread / blocks, std::min<std::int64_t>(useful / 4, kBlockThreads)), target_.warpSize, 512);
    const bool leavesGpuIdle = !schedule_.layout && blocks == 1 && spread > 4 * threads;

    Design design = startDesign(problem_, target_, schedule_, layoutFor(threads, blocks));
    Teams teams{Tile(layoutOf({.threads = design.tile.threads(), .ranks = design.tile.threads()}, target_),
                     target_.warpSize),
                chunksOf(design.tile), std::min(ceilLog2(design.tile.threads()) + 3, 10)};
    Problem whole = problem_;
    whole.cols[0].extent = chunks_ * kSamplingChunk;
    const bool splits = leavesGpuIdle || (!fits && design.tile.blocks() == 1);
    coverRow(design, whole, schedule_, kStreamTokens,
             splits ? std::max<std::int64_t>(spread / threads, ceilDiv(chunks_, 1024)) : 1);
    if (design.tile.blocks() > 1 && design.slices > 1)
      fail("the sampler takes a cluster or slices, not both");

    const std::int64_t summaryBytes = chunks_ * kSummaryBytes;
    if (design.slices > 1) design.scratch.perRow = summaryBytes;
    design.sharedBytes = static_cast<int>(design.slices > 1 ? 0 : summaryBytes) + kListBytes +
                         (4 << teams.binBits) + reduceScratchBytes(teams.block, 56) +
                         reduceScratchBytes(design.tile, 32);
    design.registers = schedule_.registers > 0 ? schedule_.registers : problem_.has("counts") ? 128 : 64;
    return {std::move(design), std::move(teams)};
  }

 private:
  /// A cluster's blocks come before its warps, so that they get equal shares of a last pass that is not full.
  LinearLayout layoutFor(int threads, int blocks) const {
    const auto along = [](int count, DimName dim) { return identity1D(count, dim, "col"); };
    return along(vector_, "register") * along(lanes_, "lane") *
           along(kSamplingChunk / vector_ / lanes_, "register") * along(target_.warpSize / lanes_, "lane") *
           along(blocks, "block") * along(threads / target_.warpSize, "warp");
  }

  Tile chunksOf(const Tile& tile) const {
    if (tile.rows() == 1 && tile.cols() >= kSamplingChunk && tile.ranks() == tile.threads() * tile.blocks()) {
      Tile chunks(splitIntoChunks(tile, kSamplingChunk), target_.warpSize);
      if (chunks.rowSlots() == 1 && chunks.colSlots() <= kMostChunkSlots &&
          chunks.ranks() == 1 << chunks.laneSteps)
        return chunks;
    }
    fail(
        "the sampler takes a layout of one row with no copies, in which two or more lanes of one warp hold "
        "each "
        "run of {} tokens, and no other",
        kSamplingChunk);
  }

  const Problem& problem_;
  const Target& target_;
  const Schedule& schedule_;
  const std::int64_t rows_;
  const std::int64_t chunks_;
  const int vector_;
  const int lanes_;
};

}  // namespace

std::pair<Design, Teams> designSampling(const Problem& problem, const Target& target,
                                        const Schedule& schedule) {
  return SamplingDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
