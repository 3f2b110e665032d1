// Schedules for the sampler. docs/performance.md gives the measurements behind the rules.
#include "codegen/schedule/sample/design_sampling.h"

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
constexpr int kResidentThreads = (1 << 16) / kRegisters;
/// A warp for each of a multiprocessor's schedulers.
constexpr int kLeaderThreads = 128;
constexpr int kCountingLanes = 4;

class SamplingDesigner {
 public:
  SamplingDesigner(const Problem& problem, const Target& target, const Schedule& schedule)
      : problem_(problem),
        target_(target),
        schedule_(schedule),
        rows_(tuningRows(problem)),
        chunks_(std::max<std::int64_t>(ceilDiv(problem.colCount(), kSamplingChunk), 1)),
        usefulThreads_(ceilPow2(chunks_ * kSamplingChunk / kStreamTokens)),
        spread_(std::min(ceilDiv(usefulThreads_, kBlockThreads),
                         floorPow2(std::max<std::int64_t>(target.multiprocessors / rows_, 1)))) {}

  std::pair<Design, SamplerDesign> design() const {
    requireNoStrategy(schedule_);
    Design design = startDesign(problem_, target_, schedule_, chooseLayout());
    design.releasesEarly = tuningRows(problem_) * design.tile.blocks() <= target_.multiprocessors / 2;
    SamplerDesign sampler = tilesFor(design);
    cover(design);

    const std::int64_t summaryBytes = sampler.summaries * kSummaryBytes;
    const std::int64_t listedBytes = std::min(chunks_, kMostListed) * (chunks_ >> 16 == 0 ? 2 : 4);
    if (design.slices > 1) design.scratch.perRow = summaryBytes;
    design.sharedBytes = static_cast<int>((design.slices > 1 ? 0 : summaryBytes) + listedBytes) + kListBytes +
                         reduceScratchBytes(sampler.block, 24) + reduceScratchBytes(design.tile, 24);
    design.registers = schedule_.registers > 0 ? schedule_.registers : kRegisters;
    return {std::move(design), std::move(sampler)};
  }

 private:
  bool fitsShared() const { return chunks_ * kSummaryBytes <= kMostSummaryBytes; }
  /// Counts take more registers than the logits beside them.
  bool hasSpareRegisters() const { return !problem_.has("counts"); }

  LinearLayout chooseLayout() const {
    const std::int64_t processors = target_.multiprocessors;
    const int blocks =
        fitsShared() && schedule_.slices <= 1 ? pow2Between(spread_, 1, mostUsefulCluster(target_)) : 1;
    // All rows are best on the GPU at once. A cluster is placed sooner if its blocks leave room.
    const std::int64_t most =
        blocks > 1 ? kBlockThreads
                   : floorPow2(std::max<std::int64_t>(kResidentThreads * processors / rows_, 1));
    const int threads =
        pow2Between(rows_ > 16 * processors ? usefulThreads_ / 4 : usefulThreads_, target_.warpSize,
                    std::clamp<std::int64_t>(most, kLeaderThreads, kResidentThreads));
    return layoutFor(usefulVector(problem_, Along::cols), 4, threads, blocks);
  }

  SamplerDesign tilesFor(const Design& design) const {
    const int threads = design.tile.threads();
    const int leaders = std::min(threads, kLeaderThreads);
    const LinearLayout reread = layoutFor(design.access.vector, hasSpareRegisters() ? 8 : 4, threads, 1);
    return {
        .block = oneRowOver(threads),
        .leaders = oneRowOver(leaders),
        .chunks = chunksOf(design.tile),
        .reread = chunksOf(Tile(reread, target_.warpSize)),
        .counters =
            Tile(layoutOf({.threads = threads, .threadsPerRow = kCountingLanes}, target_), target_.warpSize),
        .summaries = (ceilDiv(chunks_, leaders) | 1) * leaders,  // An odd number each spares bank conflicts.
        .binBits = std::min(ceilLog2(threads) + 2, 10)};
  }

  void cover(Design& design) const {
    const Tile& tile = design.tile;
    Problem whole = problem_;
    whole.cols[0].extent = chunks_ * kSamplingChunk;
    const bool splits = tile.blocks() == 1 && (!fitsShared() || (!schedule_.layout && spread_ > 4));
    // Twice as many are in flight if that reads the whole row, or if the usual ones would be few bytes.
    const bool isOnePass = whole.colCount() / tile.threads() / tile.blocks() <= 2 * kStreamTokens;
    const bool wantsMore = isOnePass || sizeOf(problem_.type(kLead)) == 2 || tile.threads() <= kLeaderThreads;
    const bool loadsMore = wantsMore && hasSpareRegisters() && design.access.vector > 2;
    coverRow(design, whole, schedule_, loadsMore ? 2 * kStreamTokens : kStreamTokens,
             splits ? std::max(spread_, ceilDiv(chunks_, 1024)) : 1);
    if (tile.blocks() > 1 && design.slices > 1) fail("the sampler takes a cluster or slices, not both");
  }

  /// A thread has about so many `vectors` of a chunk. A cluster's blocks come before its warps, so that they
  /// get equal shares of a last pass that is not full.
  LinearLayout layoutFor(int vector, int vectors, int threads, int blocks) const {
    const int lanes = std::clamp(kSamplingChunk / vectors / vector, 4, 16);
    const auto along = [](int count, DimName dim) { return identity1D(count, dim, "col"); };
    return along(vector, "register") * along(lanes, "lane") *
           along(kSamplingChunk / vector / lanes, "register") * along(target_.warpSize / lanes, "lane") *
           along(blocks, "block") * along(threads / target_.warpSize, "warp");
  }

  Tile oneRowOver(int threads) const { return teamOf(threads, target_); }

  Tile chunksOf(const Tile& tile) const {
    if (tile.rows() == 1 && tile.cols() >= kSamplingChunk &&
        tile.threadsPerRow() == tile.threads() * tile.blocks()) {
      Tile chunks(splitIntoChunks(tile, kSamplingChunk), target_.warpSize);
      if (chunks.rowSlots() == 1 && chunks.threadsPerRow() == 1 << chunks.laneSteps) return chunks;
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
  /// Those that would read a row in one pass.
  const std::int64_t usefulThreads_;
  /// The blocks of a row that give each multiprocessor one.
  const std::int64_t spread_;
};

}  // namespace

std::pair<Design, SamplerDesign> designSampling(const Problem& problem, const Target& target,
                                                const Schedule& schedule) {
  return SamplingDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
