// Designs the sieve strategy: top_k_sieve.cuh, or top_k_sieve_buckets.cuh if a row needs several blocks.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/select/design_top_k.h"
#include "codegen/schedule/select/sample_statistics.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// The safety margins, in standard deviations. If a row's samples mislead, a single team reads the row a few
/// more times. The longer that would hold up the GPU, the rarer it must be: from one row in thousands to one
/// in millions.
constexpr double kMarginForShortRows = 3.75;
constexpr double kMarginForLongRows = 4.5;
constexpr double kMarginForBuckets = 5.5;
constexpr int kLongCols = 1 << 15;

/// The samples that fall into a full bucket. With this many, a bucket that is half full on average is almost
/// sure not to overflow.
constexpr double kSamplesInRoom = 70;
constexpr double kLeastRanksInBucket = 12;
constexpr int kMostBuckets = 512;
constexpr int kMostInBucket = 8192;
/// A block loads about this many samples in the time of a kernel launch. Tens of thousands of scattered
/// samples take one block tens of microseconds.
constexpr int kSamplesInBlock = 2048;
/// With at most this much shared memory for each thread, a multiprocessor has room for enough threads to stay
/// busy.
constexpr int kBytesForThread = 300;
/// The elements that a thread loads in one pass.
constexpr int kSlots = 32;
/// The most elements that one block of the scatter kernel reads.
constexpr int kMostInSlice = 1 << 15;
/// One warp scans the histogram that finds a row's bound, with 8 bins for each lane.
constexpr int kBoundBinBits = 8;
/// `Selector::exactBound` ends by counting among this many Entries, and needs room for one more.
constexpr int kCountedForBound = 128;

class SieveDesigner : public TopKDesigner {
 public:
  using TopKDesigner::TopKDesigner;

  std::vector<Design> designs() const {
    if (cols_ >> 31 != 0) fail("the sieve strategy takes rows of under 2^31 elements");
    std::vector<Design> found;
    if (std::optional<Design> whole = inOneKernel()) found.push_back(std::move(*whole));
    const bool isSettled = !found.empty() && (schedule_.slices == 1 || schedule_.layout);
    if (!isSettled && hasBuckets(sampleForBuckets())) found.push_back(inBuckets());
    if (found.empty())
      fail("{} results a row are too many for the sieve strategy here; the grid strategy takes any number",
           problem_.k);
    return found;
  }

 private:
  double cols() const { return static_cast<double>(std::max<std::int64_t>(cols_, 1)); }
  static std::int64_t samplesOf(const SieveSamples& model) {
    return std::int64_t{model.sampleSets} * model.samplesPerSet;
  }
  /// Returns the most Entries that a block sorts. The list takes at most a third of the shared memory.
  int room() const {
    return static_cast<int>(floorPow2(std::min(target_.sharedBytes / 3 / entryBytes_, kMostInBucket)));
  }
  /// Returns a bucket's capacity. Half of the room lets two sorts share a multiprocessor but doubles the
  /// buckets and samples, so on an H100 it is quicker only if a row still has few buckets.
  int bucketRoom() const {
    const bool halves = k_ <= kMostInBucket && cols_ <= 32 * kMostInBucket;
    return halves ? std::min(room(), kMostInBucket / 2) : room();
  }
  /// Returns whether one warp can sort the list, with up to twice the usual registers for it.
  bool fitsWarp(std::int64_t listed) const {
    return threadsToSort(listed, entryBytes_) <= 2 * target_.warpSize;
  }

  /// Returns how many rows share a sector of memory.
  int neighbouringRows() const {
    return isDown_ ? pow2Between(problem_.rows.back().extent, 1, kSectorBytes / sizeOf(problem_.type(kLead)))
                   : 1;
  }

  Design start(int rows, int threads, int blocks, std::int64_t slices) const {
    const TileShape shape{.along = isDown_ ? Along::rows : Along::cols,
                          .vector = isDown_ ? 1 : usefulVector(problem_, Along::cols),
                          .threads = threads,
                          .threadsPerRow = threads / rows,
                          .blocks = blocks,
                          .rowLanes = rows};
    Design design = startDesign(problem_, target_, schedule_, layoutOf(shape, target_));
    if (design.tile.rowSlots() > 1 || (design.tile.rows() > 1 && design.tile.blocks() > 1))
      fail("the sieve strategy takes a layout of one row, or of one block in which each thread has one row");
    coverRow(design, problem_, schedule_, kSlots, slices);
    setEntries(design, problem_, entryBytes_, cols_ - 1);
    return design;
  }

  /// Each warp is a team if the tile has a row for each warp and the lists are short. Otherwise the block is
  /// one team.
  Tile teamsFor(const Tile& tile, int listed) const {
    const bool areWarps = tile.rows() * target_.warpSize >= tile.threads() && fitsWarp(listed);
    return teamsOf(tile.threads(), areWarps ? target_.warpSize : tile.threads(), target_);
  }

  /// Returns a limit on registers under which each team can hold a list, or 0 for no limit.
  int registersFor(const Tile& teams, int listed) const {
    const int needed = registersToSort(teams, listed, entryBytes_);
    return target_.vendor == Vendor::nvidia && entryBytes_ <= 8 && needed <= 96 && !schedule_.layout ? needed
                                                                                                     : 0;
  }

  int listBytes(int rows, int listed) const {
    return rows * ((listed + 3) * entryBytes_ + 4) + 2 * kVectorBytes;
  }

  /// Few rows get clusters that cover half of the multiprocessors. On an H100 that half draws nearly all the
  /// bandwidth, and clusters are scheduled sooner when they leave room.
  int clusterSize() const {
    if (isDown_ || 2 * rows_ > target_.multiprocessors) return 1;
    const std::int64_t spread = std::max<std::int64_t>(target_.multiprocessors / 2 / rows_, 2);
    return pow2Between(floorPow2(std::min(spread, cols_ / 8192)), 1, mostUsefulCluster(target_));
  }

  /// Returns the Design for one kernel, unless a block cannot sort the list.
  std::optional<Design> inOneKernel() const {
    // The excess over k in the list falls with the square root of the number of samples, and balancing those
    // two costs gives the first term. The second term puts a few tens of samples above the bound, which keeps
    // the list within three times k.
    const double samples =
        std::max(3.5 * std::cbrt(wanted_ * cols()), cols() * std::min(32 / wanted_, 1.0 / 6));
    const SieveSamples model(problem_, samples, room(), margin());
    const int blocks = clusterSize();
    const std::int64_t toSpare = std::max<std::int64_t>(floorPow2(rows_ / 2 / target_.multiprocessors), 4);
    const int most = pow2Between(neighbouringRows(), 1, toSpare);
    if (schedule_.slices > 1 || threadsToSort(model.most + 4, entryBytes_) > mostUsefulThreads(target_))
      return std::nullopt;
    for (int rows = most; rows >= std::min(most, 4); rows /= 2) {
      Design design = inOneKernel(model, rows, blocks);
      if (design.blockBytes() <= target_.sharedBytes / (rows > 4 ? 2 : 1)) return design;
    }
    return std::nullopt;
  }

  double margin() const { return cols_ < kLongCols ? kMarginForShortRows : kMarginForLongRows; }

  int threadsFor(int listed, int rows, int blocks) const {
    const std::int64_t elements = cols_ * rows / blocks;
    const std::int64_t filling =
        std::min(floorPow2(std::int64_t{target_.multiprocessors} * kMaxThreads * rows / rows_ / blocks),
                 elements / 16);
    if (fitsWarp(listed) && (rows > 1 || (filling <= target_.warpSize && cols_ <= 2048)))
      return std::min(rows * target_.warpSize, kBlockThreads);
    const int forSpace = (rows + 1) * listed * entryBytes_ / kBytesForThread;
    return pow2Between(
        std::max<std::int64_t>({threadsToSort(listed, entryBytes_), forSpace, filling, elements / 512}),
        target_.warpSize, mostUsefulThreads(target_));
  }

  Design inOneKernel(const SieveSamples& model, int rows, int blocks) const {
    SieveDesign sieve{.margin = margin(),
                      .sampleSets = model.most < cols_ ? model.sampleSets : 0,
                      .samplesPerSet = model.samplesPerSet};
    sieve.listCapacity = static_cast<int>(roundUp(std::max<std::int64_t>(model.most, sieve.sampleSets), 4));
    Design design = start(rows, threadsFor(sieve.listCapacity, rows, blocks), blocks, 1);
    const Tile& tile = design.tile;

    // Ordering unsorted results by column takes a bit for every column. That is less work than a sort unless
    // k is a small part of the row.
    sieve.sorts = sortsResults(problem_) || tile.rows() > 1 || cols_ > 64 * problem_.k;
    const int spare = !sieve.sorts      ? std::max(static_cast<int>(wanted_), kCountedForBound + 1)
                      : tile.rows() > 1 ? sieve.listCapacity
                                        : 4;
    const SelectionDesign& selection = design.selection.emplace(selectionFor(
        teamsFor(tile, sieve.listCapacity), sieve.sorts ? model.likely : sieve.listCapacity / 4, spare));
    design.registers = registersFor(selection.teamTile, sieve.sorts ? sieve.listCapacity : 0);

    const Tile& warps = sieve.warpTile.emplace(teamsOf(tile.threads(), target_.warpSize, target_));
    sieve.boundBinBits = kBoundBinBits;
    const int orderBytes = sieve.sorts ? 0 : static_cast<int>(cols_ / 4) + 8 * tile.threads();
    const int storages = selection.teamTile.rows() * (teamStorageBytes(selection, entryBytes_) + orderBytes);
    const int boundSelectors =
        std::min(tile.rows(), warps.rows()) *
        teamStorageBytes({.teamTile = warps, .binBits = sieve.boundBinBits}, entryBytes_);
    design.sharedBytes = listBytes(tile.rows(), sieve.listCapacity) + std::max(storages, boundSelectors) +
                         2 * entryBytes_ + static_cast<int>(roundUp(4 * tile.blocks(), kVectorBytes));
    design.sieve = sieve;
    return design;
  }

  /// One block must sort the samples that reach the bound. A k in the hundreds of thousands therefore gets
  /// fewer samples, and its buckets are less full to make up for that.
  SieveSamples sampleForBuckets() const {
    const double samples =
        std::max(kSamplesInRoom * cols() / bucketRoom(), 1.5 * std::cbrt(wanted_ * (cols() - wanted_)));
    return {problem_, std::min(samples, std::max(0.4 * cols() / wanted_, 1.0) * bucketRoom()), bucketRoom(),
            kMarginForBuckets};
  }

  /// Returns how many samples apart the splitters are. A bucket between samples that are n ranks apart varies
  /// by sqrt(n) ranks, and this is the n at which n + 6 sqrt(n) ranks fill the bucket.
  double ranksInBucket(const SieveSamples& model) const {
    return std::pow(std::sqrt(bucketRoom() / model.colsPerRank + 9) - 3, 2);
  }
  int bucketsOf(const SieveSamples& model) const {
    return model.most <= bucketRoom() ? 1 : static_cast<int>(std::ceil(model.rank / ranksInBucket(model)));
  }
  bool hasBuckets(const SieveSamples& model) const {
    return ranksInBucket(model) >= kLeastRanksInBucket && bucketsOf(model) <= kMostBuckets;
  }

  int samplingBlocks(const SieveSamples& model) const {
    const std::int64_t useful =
        std::min(target_.multiprocessors / 2 / rows_, samplesOf(model) / kSamplesInBlock);
    return pow2Between(floorPow2(useful), 1, std::min(target_.maxCluster, 8));
  }

  /// Designs the scatter kernel. Slices are short enough that their lists fit, and that there are enough
  /// blocks to fill the GPU.
  Design startScatter(const SieveSamples& model, SieveDesign& sieve) const {
    // A tile of only two or three rows would gain less from coalescing than its extra lists cost.
    const int rows = problem_.rows.back().extent < 4 ? 1 : neighbouringRows();
    const int likelyInList = std::max(1400 / rows, 160);
    // Where few elements pass, longer slices spread the fixed cost of scattering each row's list.
    const int mostInSlice = kMostInSlice / (isDown_ && cols_ < 100 * k_ ? 2 : 1);
    const std::int64_t slices =
        std::max({ceilDiv(model.likely, likelyInList), ceilDiv(cols_ * rows, mostInSlice), std::int64_t{2}});
    Design design = start(rows, kBlockThreads, 1, slices);
    design.interleaves = true;
    const Tile& tile = design.tile;
    if (tile.blocks() > 1)
      fail("the layout spans {} blocks, but {}, so the sieve strategy takes a layout of one block, or none",
           tile.blocks(),
           schedule_.slices > 1 ? "the schedule has slices" : "one block cannot sort a row's results");

    const double mean = static_cast<double>(model.likely) * static_cast<double>(design.sliceCols()) / cols();
    const std::int64_t edgeCols = roundUp(design.access.edgeCols, tile.threadsPerRow());
    const auto inPart = [&](int parts) {
      return ceilDiv(design.repeats * tile.colSlots(), parts) * tile.threadsPerRow() + edgeCols;
    };
    const std::int64_t wanted =
        std::max<std::int64_t>(std::llround(1.2 * mean + 4 * std::sqrt(mean)), 8 * tile.threadsPerRow());
    const std::int64_t most = std::min<std::int64_t>(design.sliceCols() + edgeCols, room() / tile.rows());
    sieve.listCapacity = static_cast<int>(roundUp(std::max(std::min(wanted, most), inPart(32)), 2));
    while (inPart(sieve.partsOfPass) > sieve.listCapacity) sieve.partsOfPass *= 2;

    const Tile& scatterTile = sieve.scatterTile.emplace(teamsFor(tile, sieve.listCapacity));
    design.registers = registersFor(scatterTile, sieve.listCapacity);
    sieve.scatterBinBits = ceilLog2(std::max(sieve.buckets, scatterTile.threadsPerRow()));
    const int storage =
        sieve.buckets * (2 * entryBytes_ + 4) +
        teamStorageBytes({.teamTile = scatterTile, .binBits = sieve.scatterBinBits}, entryBytes_);
    sieve.scatterSharedBytes = listBytes(tile.rows(), sieve.listCapacity) + scatterTile.rows() * storage;
    return design;
  }

  /// On an H100, a bucket's sort is slower if fewer threads each hold more Entries.
  Tile teamToSort(int count, std::int64_t leastThreads) const {
    const std::int64_t threads = std::max<std::int64_t>(threadsToSort(count, entryBytes_), leastThreads);
    return teamOf(pow2Between(threads, target_.warpSize, mostUsefulThreads(target_)), target_);
  }

  Design inBuckets() const {
    const SieveSamples model = sampleForBuckets();
    SieveDesign sieve{.margin = kMarginForBuckets,
                      .sampleSets = model.sampleSets,
                      .samplesPerSet = model.samplesPerSet,
                      .buckets = bucketsOf(model)};
    Design design = startScatter(model, sieve);

    const auto inBucket = static_cast<int>(std::min<std::int64_t>(roundUp(model.most, 4), bucketRoom()));
    const SelectionDesign& selection = design.selection.emplace(
        selectionFor(teamToSort(inBucket, 0), std::min<std::int64_t>(model.likely, inBucket / 2), inBucket));
    sieve.bucketSharedBytes =
        teamStorageBytes(selection, entryBytes_) + 2 * reduceScratchBytes(selection.teamTile, 4);
    const SelectionDesign& splitterSort = sieve.splitterSort.emplace(selectionFor(
        teamToSort(sieve.sampleSets, std::min<std::int64_t>(threadsPerRow(kMaxThreads), samplesOf(model))),
        sieve.sampleSets, 2 * sieve.sampleSets));
    const int threads = splitterSort.teamTile.threads();
    sieve.samplerTile.emplace(
        layoutOf({.threads = threads, .threadsPerRow = threads, .blocks = samplingBlocks(model)}, target_),
        target_.warpSize);
    sieve.splitterSharedBytes = teamStorageBytes(splitterSort, entryBytes_);
    design.sharedBytes =
        std::max({sieve.splitterSharedBytes, sieve.scatterSharedBytes, sieve.bucketSharedBytes});
    if (design.tile.rows() >= 4)
      sieve.writerBlocks = static_cast<int>(ceilDiv(problem_.k, 8 * design.tile.threadsPerRow()));
    const std::int64_t entries =
        std::int64_t{sieve.buckets} * (inBucket + 1) + (sieve.writerBlocks > 0 ? problem_.k : 0) + 2;
    design.scratch.perRow = roundUp(entries * entryBytes_ + std::int64_t{sieve.buckets} * 4, kVectorBytes);
    design.sieve = sieve;
    return design;
  }

  const double wanted_ = static_cast<double>(std::clamp<std::int64_t>(cols_, 1, k_));
  const int entryBytes_ = entryBytes(cols_);
  const bool isDown_ = contiguousDim(problem_) == Along::rows;
};

}  // namespace

std::vector<Design> designSieve(const Problem& problem, const Target& target, const Schedule& schedule) {
  return SieveDesigner(problem, target, schedule).designs();
}

}  // namespace xorlane
