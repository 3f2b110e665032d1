// Counts the work of each of top-k's kernels, for the cost model. Each count follows the steps at the head of
// the strategy's device file. The costs of the steps were fitted to the times of every candidate of 340
// random calls: see docs/cost-model.md.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/cost_model.h"
#include "codegen/schedule/select/design_top_k.h"

namespace xorlane {
namespace {

// These are instructions for each element, or for each Entry of 8 bytes.
constexpr double kToTakeMaximum = 1.7;
constexpr double kToCloseChunk = 45;  ///< The shuffles and the store, for each chunk.
constexpr double kToReadAgain = 24;
constexpr double kToSieve = 8.2;
constexpr double kToSelectHeld = 13.1;  ///< For Keys of 32 bits, in registers.
constexpr double kToSelect = 14.7;
constexpr double kToSort = 70;
constexpr double kToOrderByColumn = 135;
constexpr double kToScatter = 102;
constexpr double kToCompact = 13;
constexpr double kToCountDigit = 8;
constexpr double kToOrderByDigit = 66;
constexpr double kToWriteByte = 9.5;
constexpr double kToCompareInNetwork = 5.6;
/// Merging two threads' sorted lists costs this much of taking in as many unsorted Entries.
constexpr double kMergeShare = 0.28;
// These are instructions of the bitonic network, for each Entry of 4 bytes.
constexpr double kToCompareInThread = 0.38;
constexpr double kToCompareByShuffle = 2.74;
constexpr double kToPassThroughShared = 10.5;

// These are the latencies of a step, in barriers.
constexpr double kBarriersToSelect = 57;
constexpr double kBarriersToSort = 5;
constexpr double kBarriersToList = 17;

/// A sort of floats of both signs takes this much longer, because their Keys crowd into a few bins.
constexpr double kCrowding = 1.49;
/// A store of part of a sector costs as much as this many loads of one.
constexpr double kSectorsPerStore = 3.6;
/// A thread's scattered samples are not in flight together: each takes this many round trips.
constexpr double kTripsPerSample = 1.74;
/// A list that is made from a loose bound has this many times k Entries.
constexpr double kListExcess = 1.3;

class TopKEstimator : public Estimator {
 public:
  using Estimator::Estimator;

  double estimate() const {
    if (design_.network) return network(*design_.network);
    if (design_.bitonic) return bitonic(*design_.bitonic);
    if (const std::optional<GridDesign>& grid = design_.grid)
      return (grid->rounds > 0 ? gridSearch(*grid) : 0) + (grid->sort ? gridSort(*grid, *grid->sort) : 0);
    if (!design_.selection) return 0;
    const SelectionDesign& selection = *design_.selection;
    if (const std::optional<SieveDesign>& sieve = design_.sieve)
      return sieve->buckets > 0 ? sieveInBuckets(*sieve, selection) : sieveInOneKernel(*sieve, selection);
    if (design_.strategy == Strategy::threshold) return threshold(selection);
    return selection.ownBinBits > 0 ? heldRadix() : streamedRadix(selection);
  }

 private:
  double time(const KernelWork& work) const { return microsecondsOf(work, target_); }

  /// Returns the work of reading the input under the Design's tile.
  KernelWork read() const { return sweep(only(kLead)); }
  /// Adds the traffic of the results, which are an array of values and one of indices.
  void addResults(KernelWork& work, int rowsTogether) const {
    work.bytes += rows_ * k_ * resultBytes_;
    work.sectors += rows_ * k_ * 2 * kSectorsPerStore * sectorsEach(resultBytes_ / 2, rowsTogether);
  }
  KernelWork readAndWrite() const {
    KernelWork work = read();
    addResults(work, tile_.rows());
    return work;
  }

  // These return one thread's instructions, where `threads` threads share `count` Entries.
  double toSelect(double count, double threads) const {
    return kFixedInstructions + kToSelect * entryWords_ * count / threads;
  }
  double toSortEvenly(double count, double threads) const {
    return kFixedInstructions + kToSort * entryWords_ * count / threads;
  }
  double toSort(double count, double threads) const {
    const bool hasBothSigns = isFloat(problem_.type(kLead)) && 2 * count > cols_;
    return toSortEvenly(count, threads) * (hasBothSigns ? kCrowding : 1);
  }
  double toWrite(double threads) const { return kToWriteByte * resultBytes_ * k_ / threads; }

  double network(const NetworkDesign& network) const {
    const double chunk = network.chunk;
    const double threads = tile_.threadsPerRow();
    const int reductions = chunk > 1 ? 2 : 1;
    const double readAgain = chunk > 1 ? std::ceil(k_ * chunk / threads) : 0;
    const double merged = reductions * std::log2(threads) * static_cast<double>(ceilPow2(problem_.k));
    KernelWork work = readAndWrite();
    work.instructions += kFixedInstructions + (elements_ / chunk + readAgain + kMergeShare * merged) *
                                                  (ceilLog2(problem_.k) + 0.5) * kToCompareInNetwork *
                                                  entryWords_;
    if (chunk > 1) work.sectors += rows_ * k_ * (isDown_ ? chunk : 1);
    // Down an outer axis a block makes many passes with no barrier, so its warps fall out of step, and about
    // half of one warp's wait is time in which memory serves the others.
    if (isDown_) work.roundTrips = std::ceil(work.roundTrips / 2);
    work.roundTrips += reductions - 1;
    work.barriers = tile_.warpSteps;
    return time(work);
  }

  double bitonic(const BitonicDesign& bitonic) const {
    double slots = bitonic.slotsPerThread;
    KernelWork work = readAndWrite();
    work.registers = 32 + 3 * slots * entryWords_;
    double compares = kToCompareInThread * slots * std::log2(slots) * std::log2(slots);
    for (const BitonicDesign::Exchange& exchange : bitonic.exchanges) {
      if (exchange.dropsWorseHalf) slots /= 2;
      compares += kToCompareByShuffle * slots;
      if (exchange.endsMerge) compares += kToCompareInThread * 2 * slots * std::log2(slots);
    }
    // A wider Entry takes more instructions for each of its words too, since a compare carries.
    work.instructions +=
        kFixedInstructions + compares * std::pow(2 * entryWords_, 1.5) + kToPassThroughShared * slots;
    work.barriers = kBarriersToSort;
    return time(work);
  }

  double heldRadix() const {
    KernelWork work = readAndWrite();
    // Narrow values are often tied, which takes more rounds, and wide Keys take two registers.
    work.instructions += elements_ * kToSelectHeld * (sizeOf(problem_.type(kLead)) == 4 ? 1 : 2) +
                         (sorts_ ? toSort(k_, tile_.threads()) : 0) + toWrite(tile_.threadsPerRow());
    work.barriers = kBarriersToSelect * (tile_.blocks() > 1 ? 2 : 1) + (sorts_ ? kBarriersToSort : 0);
    return time(work);
  }

  double streamedRadix(const SelectionDesign& selection) const {
    const double places = std::max(selection.placesPerBlock, 1);
    const double blocksPerRow = sorts_ ? std::ceil(k_ / places) : 1;
    const double reads = blocksPerRow > 1 ? 3 : 2;
    KernelWork work = read();
    work.blocks *= blocksPerRow;
    work.sectors *= blocksPerRow * reads;
    work.instructions = reads * (work.instructions + toSelect(cols_, tile_.threads())) +
                        (sorts_ ? toSort(places, tile_.threads()) : 0);
    work.roundTrips *= reads;
    work.barriers = reads * kBarriersToSelect + kBarriersToSort;
    addResults(work, 1);
    return time(work);
  }

  double threshold(const SelectionDesign& selection) const {
    const double chunk = design_.chunk();
    KernelWork first = read();
    first.instructions += elements_ * (kToTakeMaximum + kToCloseChunk / chunk);
    double maxima = cols_ / chunk;
    if (design_.scratch.perRow == 0) return time(withBestChunks(first, maxima, selection));

    first.bytes += rows_ * maxima * keyBytesOf(problem_);
    first.instructions += kFixedInstructions;
    first.barriers = 1;
    if (design_.slices > 2 * selection.maxListedChunks)  // Only the best slices' maxima are read.
      maxima = design_.slices + maxima / design_.slices * kListExcess * k_;
    KernelWork second{
        .blocks = rows_, .threads = selection.teamTile.threads(), .sharedBytes = design_.sharedBytes};
    // The best chunks have left the cache by now, and memory delivers two sectors for each scattered one.
    if (isDown_) {
      second.bytes = rows_ * std::min(kListExcess * k_ * chunk * 2 * kSectorBytes *
                                          sectorsEach(sizeOf(problem_.type(kLead)), 1),
                                      cols_ * sizeOf(problem_.type(kLead)));
    }
    return time(first) + time(withBestChunks(second, maxima, selection));
  }

  /// Adds the threshold strategy's last steps: select the best chunks, read them again, and sort.
  KernelWork withBestChunks(KernelWork work, double maxima, const SelectionDesign& selection) const {
    const double chunk = design_.chunk();
    const double threads = selection.teamTile.threads();
    const bool usesBins = selection.sortSamples > 0;
    // In tied or sorted data, every element of the best chunks reaches the bound, and is selected from again.
    // The sieve has no such case, so this counts that work as if one call in four had it.
    work.instructions += kToSelect * entryWords_ * k_ * chunk / threads / 4;
    work.instructions += toSelect(maxima, threads) + kToReadAgain * entryWords_ * k_ * chunk / threads +
                         (usesBins ? toSort(kListExcess * k_, threads) : 0) + toWrite(threads);
    work.sectors += rows_ * std::min(kListExcess * k_ * chunk, cols_) *
                    std::max(sectorsEach(sizeOf(problem_.type(kLead)), 1), 1 / chunk);
    work.roundTrips += 1;
    work.barriers = kBarriersToSelect + (usesBins ? kBarriersToSort : 0);
    addResults(work, 1);
    return work;
  }

  static double samplesOf(const SieveDesign& sieve) { return 1.0 * sieve.sampleSets * sieve.samplesPerSet; }

  double sieveInOneKernel(const SieveDesign& sieve, const SelectionDesign& selection) const {
    const double threads = 1.0 * tile_.threadsPerRow() / tile_.blocks();
    const double listed = sieve.listCapacity;
    KernelWork work = readAndWrite();
    work.registers =
        registersToSort(selection.teamTile, sieve.sorts ? sieve.listCapacity : 0, design_.entryBytes);
    work.instructions +=
        elements_ * kToSieve + toWrite(threads) +
        (sieve.sorts ? toSort(listed, threads)
                     : kFixedInstructions + kToOrderByColumn * entryWords_ * listed / threads);
    work.sectors += rows_ * samplesOf(sieve) * tile_.blocks();
    work.roundTrips += 1;
    work.barriers = kBarriersToSelect + kBarriersToList;
    return time(work);
  }

  double sieveInBuckets(const SieveDesign& sieve, const SelectionDesign& selection) const {
    // A whole sort lists no excess, but loses as much to its uneven buckets.
    const double listed = kListExcess * std::min(k_, cols_);
    const double listBytes = rows_ * listed * design_.entryBytes;
    const double samples = samplesOf(sieve);
    const Tile& sampler = sieve.samplerTile ? *sieve.samplerTile : tile_;
    const KernelWork choose{.blocks = rows_ * sampler.blocks(),
                            .threads = sampler.threads(),
                            .sharedBytes = sieve.splitterSharedBytes,
                            .bytes = rows_ * samples * kSectorBytes,
                            .sectors = rows_ * samples,
                            .instructions = toSortEvenly(sieve.sampleSets, sampler.threads()),
                            .roundTrips = 1 + kTripsPerSample * samples / sampler.threadsPerRow(),
                            .barriers = kBarriersToSelect};

    KernelWork scatter = read();
    scatter.sharedBytes = sieve.scatterSharedBytes;
    scatter.bytes += listBytes;
    scatter.instructions += kFixedInstructions + elements_ * kToSieve +
                            kToScatter * entryWords_ * listed / design_.slices / tile_.threadsPerRow();
    scatter.roundTrips += 2;
    scatter.barriers = kBarriersToSort;

    const int threads = selection.teamTile.threads();
    KernelWork sort{
        .blocks = rows_ * sieve.buckets,
        .threads = threads,
        .sharedBytes = sieve.bucketSharedBytes,
        .bytes = listBytes,
        .instructions = toSortEvenly(listed / sieve.buckets, threads) + toWrite(threads) / sieve.buckets,
        .roundTrips = 2,
        .barriers = kBarriersToSort};
    if (sieve.writerBlocks == 0) {
      addResults(sort, 1);
      return time(choose) + time(scatter) + time(sort);
    }
    sort.bytes += listBytes;
    KernelWork write{.blocks = std::ceil(rows_ / tile_.rows()) * sieve.writerBlocks,
                     .threads = tile_.threads(),
                     .registers = 32,
                     .bytes = listBytes};
    addResults(write, tile_.rows());
    return time(choose) + time(scatter) + time(sort) + time(write);
  }

  /// Only half of the grid's instructions grow with the size of an Entry.
  double gridWords() const { return (1 + entryWords_) / 2; }

  double gridSearch(const GridDesign& grid) const {
    const int threads = tile_.threads();
    const double samples = rows_ * grid.bracketSamples;
    const KernelWork bracket{.blocks = rows_,
                             .threads = threads,
                             .bytes = samples * kSectorBytes,
                             .sectors = samples,
                             .instructions = 2 * toSelect(grid.bracketSamples, threads),
                             .roundTrips = 1 + kTripsPerSample * grid.bracketSamples / threads,
                             .barriers = kBarriersToSelect};
    KernelWork fill = read();
    fill.instructions += elements_ * kToCompact * gridWords();

    // Two more rounds usually read the segments, and the others return at once. A segment has room to spare.
    const double inSegment =
        grid.keepsWinners ? kListExcess * k_ / design_.slices : static_cast<double>(grid.segmentCapacity) / 2;
    const KernelWork idle{.blocks = fill.blocks, .threads = threads};
    KernelWork round = idle;
    round.bytes = round.blocks * inSegment * design_.entryBytes;
    round.instructions = toSelect(inSegment + (1 << grid.searchBinBits), threads);
    round.roundTrips = 2 + inSegment / 4 / threads;
    round.barriers = kBarriersToList;
    const double search = time(bracket) + time(fill) + 2 * time(round) + (grid.rounds - 2) * time(idle);
    if (grid.sort) return search + (grid.keepsWinners ? time(round) : 0);
    KernelWork emit = grid.keepsWinners ? round : fill;
    addResults(emit, 1);
    return search + time(emit);
  }

  /// This assumes that every digit varies.
  double gridSort(const GridDesign& grid, const GridSortDesign& sort) const {
    const int threads = tile_.threads();
    const double listed = grid.rounds > 0 ? std::min(k_, cols_) : cols_;
    const double entryBytes = GridSortDesign::listedBytes(design_.entryBytes);
    const auto sweepOver = [&](double length, double bytesEach, double instructionsEach) {
      return KernelWork{.blocks = rows_ * std::ceil(length / sort.items / threads),
                        .threads = threads,
                        .sharedBytes = sort.passSharedBytes,
                        .bytes = rows_ * length * bytesEach,
                        .instructions = 2 * kFixedInstructions + sort.items * instructionsEach * gridWords(),
                        .roundTrips = 3,
                        .barriers = kBarriersToSort};
    };
    const double length = sort.filters ? cols_ : listed;
    const double readBytes = sort.startsListed ? entryBytes : sizeOf(problem_.type(kLead));
    KernelWork count = sweepOver(length, readBytes, 0);
    count.instructions = sort.items * kToCountDigit * (sort.digits + 1);
    count.roundTrips = 1;
    double total = time({.threads = threads}) + time(count) +
                   time(sweepOver(length, readBytes + resultBytes_ * listed / length, kToOrderByDigit)) +
                   (sort.digits - 1) * time(sweepOver(listed, 2 * entryBytes, kToOrderByDigit));
    if (sort.transposeTile) {
      // Tiles share the sectors at their edges, and the results' are written in parts.
      if (grid.rounds == 0 && sort.startsListed)
        total += time(sweepOver(cols_, 2 * sizeOf(problem_.type(kLead)) + entryBytes, 0));
      if (sort.endsListed) total += time(sweepOver(k_, entryBytes + 2 * resultBytes_, 0));
    }
    return total;
  }

  const double k_ = static_cast<double>(std::max<std::int64_t>(problem_.k, 1));
  const bool sorts_ = sortsResults(problem_);
  /// The size of an Entry, in units of 8 bytes.
  const double entryWords_ = design_.entryBytes / 8.0;
  const double resultBytes_ = problem_.bytesOf(problem_.outputs(Per::place));
};

}  // namespace

double estimateTopK(const Problem& problem, const Target& target, const Design& design, std::int64_t rows) {
  return TopKEstimator(problem, target, design, rows).estimate();
}

}  // namespace xorlane
