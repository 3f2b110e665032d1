// Chooses top-k's strategy. docs/performance.md gives the measurements behind the rules.
#include "codegen/schedule/select/design_top_k.h"

#include "layout/fail.h"

namespace xorlane {
namespace {

/// Up to this size of a row's Entries, a sorting network takes fewer instructions than histograms and
/// barriers.
constexpr int kMostBitonicBytes = 2048;
/// Beyond this many experts in groups, their Keys leave room for too few blocks.
constexpr int kMostGroupedExperts = 2048;
/// A network is the quickest way up to this many instructions for a row, over one thread.
constexpr double kMostNetworkWork = 25000;
/// What a warp takes for a row that it holds, in the same measure.
constexpr double kWarpWork = 15000;
/// Down an outer axis, the threshold takes over where a row has this many elements for each result.
constexpr int kSparseDown = 1024;

class StrategyChooser : public TopKDesigner {
 public:
  using TopKDesigner::TopKDesigner;

  Strategy choose() const {
    if (scoresOf(problem_) >= Scores::softmax) {
      const bool fits = k_ <= kMaxNetworkK && (groupsOf(problem_) == 1 || cols_ <= kMostGroupedExperts);
      return fits ? Strategy::network : Strategy::radix;
    }
    if (suitsWarp()) return Strategy::radix;
    if (suitsNetwork()) return Strategy::network;
    if (suitsBitonic()) return Strategy::bitonic;
    if (sieveBeatsThreshold() && maySieve()) return Strategy::sieve;
    // 16-bit values are often tied, which takes a held row through more rounds and crowds its sort.
    if (isDense() && !isDown() && (keyBitsOf(problem_) >= 32 || !sortsResults(problem_)) && mayTakeAny() &&
        schedule_.slices <= 1 && radixHoldsRow(problem_, target_))
      return Strategy::radix;
    if ((cols_ < 16 * k_ || (isDense() && isBoundByLatency()) || k_ > maxBatch()) && maySieve())
      return Strategy::sieve;
    if (k_ <= maxBatch() && cols_ >= 8 * k_) return Strategy::threshold;
    return mayTakeAny() && gridBeatsRadix(problem_, target_) ? Strategy::grid : Strategy::radix;
  }

 private:
  bool isDown() const { return contiguousDim(problem_) == Along::rows; }
  /// A layout, repeats or a chunk that come with no strategy are for the network, threshold or radix one.
  bool mayTakeAny() const {
    return scoresOf(problem_) == Scores::raw && !schedule_.layout && schedule_.repeats == 0 &&
           schedule_.chunk == 0;
  }
  bool maySieve() const { return mayTakeAny() && sieveReaches(problem_, target_); }

  /// One block's work on a long list is then most of the time.
  bool isBoundByLatency() const { return rows_ <= target_.multiprocessors / 2 && k_ > 1024; }
  /// A threshold selects twice, and reads its best chunks again, which here are much of the row.
  bool isDense() const { return cols_ <= (isBoundByLatency() ? 64 : 32) * k_; }

  /// Down an outer axis a threshold reads a sector for each element of its best chunks, but few rows leave a
  /// sieve only part of each. Along the last, a threshold's short chunks and long lists cost it.
  bool sieveBeatsThreshold() const {
    if (isDown())
      return cols_ <
             (k_ <= 200 && threadsPerRow(512) >= target_.warpSize ? kSparseDown / 8 : kSparseDown) * k_;
    if (k_ > 2300) return cols_ >= 16 * k_ && cols_ <= 256 * k_;
    return k_ >= 300 && k_ <= 1024 && cols_ >= 16 * k_ && cols_ <= 40 * k_;
  }

  /// A network pays for each element, and the others mostly for the row.
  double networkWork() const {
    const double exchanges = 0.6 + 1.5 * ceilLog2(k_);
    return static_cast<double>(cols_) * (1 + exchanges * (entryBytes(cols_) > 4 ? 6 : 2));
  }

  /// One warp that holds a row of 32-bit values, of which there are many, has no barrier to wait at.
  bool suitsWarp() const {
    return k_ <= kMaxNetworkK && networkWork() > kWarpWork && keyBitsOf(problem_) == 32 &&
           cols_ <= 32 * std::int64_t{target_.warpSize} && threadsPerRow(512) <= target_.warpSize &&
           !isDown() && mayTakeAny() && schedule_.slices <= 1;
  }

  bool suitsNetwork() const {
    if (k_ > kMaxNetworkK) return false;
    if (networkWork() <= kMostNetworkWork) return true;
    // Down columns, a threshold's maxima go through memory. But a network has only a block for a few rows.
    return isDown() && threadsPerRow(512) <= 2 * target_.warpSize;
  }

  bool suitsBitonic() const {
    return k_ > kMaxNetworkK && k_ <= cols_ && entryBytes(cols_) <= 8 &&
           cols_ * entryBytes(cols_) <= kMostBitonicBytes && mayTakeAny();
  }
};

/// A sort must not spill much: see kSortingBytes.
int leastRegistersOf(const Design& design) {
  if (!design.selection || design.selection->sortSamples == 0) return 0;
  const bool sortsSieved = design.sieve && design.sieve->buckets == 0 && design.sieve->sorts;
  const int most = sortsSieved ? design.sieve->listCapacity : design.selection->maxCandidates;
  return registersToSort(design.selection->teamTile, most, design.entryBytes);
}

}  // namespace

bool outgrowsBlock(const Problem& problem, const Target& target) {
  return problem.k > maxBatchOf(problem, target) &&
         (sieveReaches(problem, target) || gridBeatsRadix(problem, target));
}

Design designTopK(const Problem& problem, const Target& target, const Schedule& schedule) {
  const Strategy strategy = schedule.strategy == Strategy::automatic
                                ? StrategyChooser(problem, target, schedule).choose()
                                : schedule.strategy;
  if (scoresOf(problem) >= Scores::softmax && strategy != Strategy::network && strategy != Strategy::radix)
    fail("expert routing needs the network strategy or the radix one");
  if (scoresOf(problem) != Scores::raw && strategy >= Strategy::bitonic)
    fail(
        "the bitonic strategy takes no log-probabilities, nor do the grid and the sieve with a payload, "
        "offsets or a page table");
  if (schedule.chunk != 0 && strategy != Strategy::threshold && strategy != Strategy::network)
    fail("only the threshold and network strategies take a chunk; set it to 0");
  if (schedule.slices > 1 && strategy != Strategy::threshold && strategy < Strategy::grid)
    fail("only the threshold, grid and sieve strategies take slices");
  const auto designer = strategy == Strategy::network     ? designNetwork
                        : strategy == Strategy::threshold ? designThreshold
                        : strategy == Strategy::bitonic   ? designBitonic
                        : strategy == Strategy::grid      ? designGrid
                        : strategy == Strategy::sieve     ? designSieve
                                                          : designRadix;
  Design design = designer(problem, target, schedule);
  design.strategy = strategy;
  if (schedule.registers > 0) design.registers = std::max(schedule.registers, leastRegistersOf(design));
  return design;
}

}  // namespace xorlane
