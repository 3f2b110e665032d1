// Chooses top-k's strategy. The points at which the strategies change over were measured on an H100.
#include "codegen/schedule/select/design_top_k.h"

#include "layout/fail.h"

namespace xorlane {
namespace {

/// While a row's Entries take at most this many bytes, a sorting network needs fewer instructions than
/// histograms and barriers do.
constexpr int kMostBitonicBytes = 2048;
/// The network strategy keeps grouped experts' Keys in shared memory. With more experts than this, too few
/// blocks would fit on a multiprocessor.
constexpr int kMostGroupedExperts = 2048;
/// The network strategy is the quickest while `networkWork` is at most this.
constexpr double kMostNetworkWork = 25000;
/// What the radix strategy costs for a row that one warp holds, in the units of `networkWork`.
constexpr double kWarpWork = 15000;
/// Down an outer axis, the threshold strategy beats the sieve from this many elements for each result. If k
/// is at most 200 and rows are few, it does so from an eighth of that.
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
    // 16-bit values are often tied, which costs a held row more rounds and crowds the bins of its sort.
    if (isDense() && !isDown() && (keyBitsOf(problem_) >= 32 || !sortsResults(problem_)) &&
        allowsAnyStrategy() && schedule_.slices <= 1 && radixHoldsRow(problem_, target_))
      return Strategy::radix;
    if ((cols_ < 16 * k_ || (isDense() && isBoundByLatency()) || k_ > maxPlacesPerBlock()) && maySieve())
      return Strategy::sieve;
    if (k_ <= maxPlacesPerBlock() && cols_ >= 8 * k_) return Strategy::threshold;
    return allowsAnyStrategy() && gridBeatsRadix(problem_, target_) ? Strategy::grid : Strategy::radix;
  }

 private:
  bool isDown() const { return contiguousDim(problem_) == Along::rows; }
  /// Returns whether every strategy may be chosen. Scores rule out some, and a layout, repeats or a chunk in
  /// a Schedule with no strategy are meant for the network, threshold or radix strategy.
  bool allowsAnyStrategy() const {
    return scoresOf(problem_) == Scores::raw && !schedule_.layout && schedule_.repeats == 0 &&
           schedule_.chunk == 0;
  }
  bool maySieve() const { return allowsAnyStrategy() && suitsSieve(problem_, target_); }

  /// With few rows and a large k, one block's work on its long list is most of the call's time.
  bool isBoundByLatency() const { return rows_ <= target_.multiprocessors / 2 && k_ > 1024; }
  /// Returns whether k is so large a part of the row that the threshold strategy would read much of it twice.
  /// That strategy is quickest from about 32 elements for each result, from 16 for 16-bit values, and from 64
  /// where rows are few and k is over 1024.
  bool isDense() const { return cols_ <= (isBoundByLatency() ? 64 : 32) * k_; }

  /// Down an outer axis, the threshold strategy loads a whole sector for each element of its best chunks. But
  /// with few rows, the sieve uses only part of each sector too. Along the last axis, the threshold strategy
  /// loses where its chunks are short and its lists long.
  bool sieveBeatsThreshold() const {
    if (isDown())
      return cols_ <
             (k_ <= 200 && threadsPerRow(512) >= target_.warpSize ? kSparseDown / 8 : kSparseDown) * k_;
    if (k_ > 2300) return cols_ >= 16 * k_ && cols_ <= 256 * k_;
    return k_ >= 300 && k_ <= 1024 && cols_ >= 16 * k_ && cols_ <= 40 * k_;
  }

  /// Estimates the instructions that one thread would need to run the networks over a row. A network pays for
  /// each element while the other strategies pay mostly for each row, which gives the length at which they
  /// change over.
  double networkWork() const {
    const double exchanges = 0.6 + 1.5 * ceilLog2(k_);
    return static_cast<double>(cols_) * (1 + exchanges * (entryBytes(cols_) > 4 ? 6 : 2));
  }

  /// With many rows of 32-bit values that each fit one warp, the radix strategy needs no block-wide barrier.
  bool suitsWarp() const {
    return k_ <= kMaxNetworkK && networkWork() > kWarpWork && keyBitsOf(problem_) == 32 &&
           cols_ <= 32 * std::int64_t{target_.warpSize} && threadsPerRow(512) <= target_.warpSize &&
           !isDown() && allowsAnyStrategy() && schedule_.slices <= 1;
  }

  bool suitsNetwork() const {
    if (k_ > kMaxNetworkK) return false;
    if (networkWork() <= kMostNetworkWork) return true;
    // Down an outer axis, the threshold strategy's maxima go through global memory, so the network stays
    // ahead. It loses only when rows are few, because it cannot split a row over blocks.
    return isDown() && threadsPerRow(512) <= 2 * target_.warpSize;
  }

  bool suitsBitonic() const {
    return k_ > kMaxNetworkK && k_ <= cols_ && entryBytes(cols_) <= 8 &&
           cols_ * entryBytes(cols_) <= kMostBitonicBytes && allowsAnyStrategy();
  }
};

/// Returns the fewest registers that a Schedule may impose. A sort must not spill much: see kSortingBytes.
int leastRegistersOf(const Design& design) {
  if (!design.selection || design.selection->sortSamples == 0) return 0;
  const bool sortsSieveList = design.sieve && design.sieve->buckets == 0 && design.sieve->sorts;
  const int most = sortsSieveList ? design.sieve->listCapacity : design.selection->maxCandidates;
  return registersToSort(design.selection->teamTile, most, design.entryBytes);
}

}  // namespace

bool outgrowsBlock(const Problem& problem, const Target& target) {
  return problem.k > maxPlacesPerBlockOf(problem, target) &&
         (suitsSieve(problem, target) || gridBeatsRadix(problem, target));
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
