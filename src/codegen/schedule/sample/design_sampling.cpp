// Chooses the sampler's layouts, and whether a row goes to a block, a cluster or several slices.
#include "codegen/schedule/sample/design_sampling.h"

#include <algorithm>

#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// The tokens of a chunk. Seeded tokens depend on this number, so no schedule may change it.
constexpr int kSamplingChunk = 128;
constexpr int kSummaryBytes = 8;
constexpr int kSmallMemberBytes = 768;
constexpr int kBestListBytes = 6 << 10;
/// The most shared memory for a row's summaries, which leaves room for several blocks on a multiprocessor. A
/// longer row is split, and its summaries go to scratch memory.
constexpr int kMostSummaryBytes = 32 << 10;
/// The length of the list in token_list.cuh, for each of a block's threads. A block of 256 threads then holds
/// the 3000 or so tokens that a top-k of 2000 lists, with room for a sample's error.
constexpr int kListedPerThread = 24;
/// The histogram of token_list.cuh needs a bin for each token that it sorts, and one more.
constexpr int kMostSorted = kMostSortedTokens;
/// token_bias.cuh has a token, a value and a link for each item, and 1024 buckets.
constexpr int kBiasBytes = 10 * kMostBiasedTokens + 4 * 1024;
/// The scratch of a RowSummary's reductions.
constexpr int kRowScratchBytes = 256;
/// The length of the list in candidate_chunks.cuh.
constexpr std::int64_t kMostListed = 2048;
/// The tokens that a thread loads before it uses any of them.
constexpr int kTokensInFlight = 32;
/// With 64 registers the code after the first read spills, which on an H100 costs more than the occupancy
/// gains.
constexpr int kRegisters = 128;
constexpr int kResidentThreads = (1 << 16) / kRegisters;
/// One leader warp for each of a multiprocessor's four schedulers. The work after the first read is a chain
/// of about 1500 instructions, which more warps only slow (measured on an H100).
constexpr int kLeaderThreads = 128;
/// The lanes that count one token's place in the sort of token_list.cuh.
constexpr int kCountingLanes = 4;

class SamplingDesigner {
 public:
  SamplingDesigner(const Problem& problem, const Target& target, const Schedule& schedule)
      : problem_(problem),
        target_(target),
        schedule_(schedule),
        rows_(tuningRows(problem)),
        chunks_(std::max<std::int64_t>(ceilDiv(problem.colCount(), kSamplingChunk), 1)),
        usefulThreads_(ceilPow2(chunks_ * kSamplingChunk / kTokensInFlight)),
        blocksPerRow_(std::min(ceilDiv(usefulThreads_, kBlockThreads),
                               floorPow2(std::max<std::int64_t>(target.multiprocessors / rows_, 1)))) {}

  std::pair<Design, SamplerDesign> design() const {
    requireNoStrategy(schedule_);
    Design design = startDesign(problem_, target_, schedule_, chooseLayout());
    design.releasesEarly = tuningRows(problem_) * design.tile.blocks() <= target_.multiprocessors / 2;
    SamplerDesign sampler = tilesFor(design);
    cover(design);

    if (design.slices > 1) design.scratch.perRow = sampler.summarySets * sampler.summaries * kSummaryBytes;
    shareOutMemory(design, sampler);
    design.registers = schedule_.registers > 0 ? schedule_.registers : kRegisters;
    design.estimate = estimateSampling;
    return {std::move(design), std::move(sampler)};
  }

 private:
  int summarySets() const {
    const bool readsRaw = problem_.has("logprobs") && problem_.constant("filtered") == 0;
    return readsRaw || problem_.has("draftLogits") ? 2 : 1;
  }
  int biasBytes() const { return problem_.has("biasTokens") ? kBiasBytes : 0; }
  bool fitsShared() const {
    const std::int64_t bytes = chunks_ * kSummaryBytes;
    return bytes <= kMostSummaryBytes &&
           summarySets() * bytes + biasBytes() <= std::max(kMostSummaryBytes, target_.sharedBytes / 4);
  }
  /// The penalties' `counts` are loaded with the logits and take more registers than those do. A kernel that
  /// looks rows up has a loop of its own for the rows that need them.
  bool hasSpareRegisters() const { return !problem_.has("counts") || problem_.looksUpRows(); }
  /// With 64-bit counts a thread holds half as many tokens. An unaligned row would otherwise spill 1000
  /// bytes.
  int tokensHeld(int usual) const {
    const bool isWide =
        !hasSpareRegisters() && sizeOf(problem_.type(problem_.definition->operandNamed("counts"))) == 8;
    return isWide ? usual / 2 : usual;
  }

  /// Each layout costs a server's warm-up a compile, so neighbouring batch sizes share one where they can. On
  /// an H100 with a long vocabulary, up to 8 rows get clusters of 16, and 64 to 128 rows get clusters of 2.
  LinearLayout chooseLayout() const {
    const std::int64_t processors = target_.multiprocessors;
    const bool takesTwo = rows_ <= processors && usefulThreads_ > kResidentThreads;
    int blocks = fitsShared() && schedule_.slices <= 1
                     ? pow2Between(std::max<std::int64_t>(blocksPerRow_, takesTwo ? 2 : 1), 1,
                                   mostUsefulCluster(target_))
                     : 1;
    // Penalties nearly double the time of a compile, so their kernels do without one more size.
    if (blocks == 8 && blocks < mostUsefulCluster(target_) &&
        (problem_.has("counts") || problem_.has("seen")))
      blocks = 4;
    // Where it is possible, blocks are small enough for all rows to be resident at once, but a long row keeps
    // enough threads for a long list. A cluster's blocks are always small, since the GPU places a cluster
    // sooner if its blocks leave room.
    const std::int64_t most =
        blocks > 1 ? kBlockThreads
                   : floorPow2(std::max<std::int64_t>(kResidentThreads * processors / rows_, 1));
    const int fewest = pow2Between(usefulThreads_ / 16, kLeaderThreads, kBlockThreads);
    const int threads =
        pow2Between(rows_ > 16 * processors ? usefulThreads_ / 4 : usefulThreads_, target_.warpSize,
                    std::clamp<std::int64_t>(most, fewest, kResidentThreads));
    // A vector of probabilities that took two stores would write half a sector with each.
    const int probs = problem_.definition->operandNamed("probs");
    const int vector =
        std::min(usefulVector(problem_, Along::cols), widestVector(problem_, probs < 0 ? kLead : probs));
    return layoutFor(vector, std::min(4, tokensHeld(kTokensInFlight) / vector), threads, blocks);
  }

  SamplerDesign tilesFor(const Design& design) const {
    const int threads = design.tile.threads();
    const int leaders = std::min(threads, kLeaderThreads);
    // With more than 16 tokens for each thread, the search for a cutoff spills.
    const LinearLayout reread =
        layoutFor(design.access.vector, tokensHeld(16) / std::max(design.access.vector, 4), threads, 1);
    return {.block = oneRowOver(threads),
            .leaders = oneRowOver(leaders),
            .chunks = chunksOf(design.tile),
            .reread = chunksOf(Tile(reread, target_.warpSize)),
            .counters = Tile(layoutOf({.threads = threads, .threadsPerRow = kCountingLanes}, target_),
                             target_.warpSize),
            // An odd number of summaries for each thread avoids bank conflicts.
            .summaries = (ceilDiv(chunks_, leaders) | 1) * leaders,
            .binBits = ceilLog2(std::max<std::int64_t>(
                std::min<std::int64_t>(problem_.colCount(), kMostSorted) + 1, threads)),
            .summarySets = summarySets(),
            .biasBytes = biasBytes()};
  }

  /// Counts the block's shared memory, and gives the list of tokens what is left of it.
  void shareOutMemory(Design& design, SamplerDesign& sampler) const {
    const int threads = design.tile.threads();
    const int bins = 1 << sampler.binBits;
    const std::int64_t summaryBytes = design.slices > 1 ? 0 : sampler.summaries * kSummaryBytes;
    const std::int64_t candidateBytes = std::min(chunks_, kMostListed) * (chunks_ >> 16 == 0 ? 2 : 4);
    const int searchBytes = 16 * (bins + std::min(bins, kMostSorted)) +
                            (design.tile.blocks() > 1 ? 8 * kMostSorted + 48 * design.tile.blocks() : 0);
    if (sampler.summarySets > 1) sampler.plainRowBytes = static_cast<int>(summaryBytes) + kRowScratchBytes;
    const std::int64_t otherBytes = sampler.biasBytes + sampler.plainRowBytes + summaryBytes +
                                    candidateBytes + searchBytes + reduceScratchBytes(sampler.block, 72) +
                                    kSmallMemberBytes;
    // The resident blocks leave a quarter of the shared memory to the L1 cache, which holds the loads in
    // flight.
    const std::int64_t room =
        target_.sharedBytes * 3 / 4 / std::max(kResidentThreads / threads, 1) - otherBytes;
    // A sample fills the list with 8 tokens for each thread at a time, or with 2 if 8 would not fit.
    const int step = otherBytes + 64 * std::int64_t{threads} + kMbarrierBytes <= target_.sharedBytes
                         ? 8 * threads
                         : std::max(2 * threads, kMostSorted);
    const std::int64_t wanted =
        std::min<std::int64_t>(kListedPerThread * threads, roundUp(problem_.colCount(), step));
    sampler.listed = std::max<std::int64_t>(std::min(wanted, room / 8) / step, 1) * step;
    // The lists and the bins of best_tokens.cuh take the same memory as the search.
    const int bestBytes = kBestListBytes + 4 * std::min(4 * threads, 1024);
    const std::int64_t listBytes = std::max<std::int64_t>(sampler.listed * 8, bestBytes - searchBytes);
    design.sharedBytes = static_cast<int>(roundUp(otherBytes + listBytes, kVectorBytes));
  }

  /// Sets the repeats, passes and slices of the first read.
  void cover(Design& design) const {
    const Tile& tile = design.tile;
    Problem whole = problem_;
    whole.cols[0].extent = chunks_ * kSamplingChunk;
    const bool splits = tile.blocks() == 1 && (!fitsShared() || (!schedule_.layout && blocksPerRow_ > 4));
    // A thread loads twice the usual number of tokens if that reads the whole row in one pass, or if too few
    // bytes would be in flight otherwise: with 16-bit logits, or in a small block.
    const bool isOnePass = whole.colCount() / tile.threads() / tile.blocks() <= 2 * kTokensInFlight;
    const bool wantsMore = isOnePass || sizeOf(problem_.type(kLead)) == 2 || tile.threads() <= kLeaderThreads;
    const bool loadsMore = wantsMore && hasSpareRegisters() && design.access.vector > 2;
    coverRow(design, whole, schedule_, loadsMore ? 2 * kTokensInFlight : tokensHeld(kTokensInFlight),
             splits ? std::max(blocksPerRow_, ceilDiv(chunks_, 1024)) : 1);
    if (tile.blocks() > 1 && design.slices > 1) fail("the sampler takes a cluster or slices, not both");
  }

  /// A layout in which a thread has about `vectors` vectors of one chunk. Consecutive runs of chunks go to a
  /// cluster's blocks before they go to further warps, so that the blocks get equal shares of a last pass
  /// that is not full.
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
  /// The threads that would read a row in one pass.
  const std::int64_t usefulThreads_;
  /// The blocks that a row needs for every multiprocessor to get one, or fewer if the row is too short for
  /// that.
  const std::int64_t blocksPerRow_;
};

}  // namespace

std::pair<Design, SamplerDesign> designSampling(const Problem& problem, const Target& target,
                                                const Schedule& schedule) {
  return SamplingDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
