// The sieve strategy: top_k_sieve.cuh, or top_k_buckets.cuh if a row takes several blocks.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/design_top_k.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// So many samples of a bucket make it all but certain that it has under twice its share.
constexpr int kSamplesInBucket = 32;
constexpr int kMostBuckets = 512;
/// A sample misleads about once in 100000 rows, which costs a few reads of the row by one team. With buckets that
/// would hold up the whole GPU, so there it is once in some millions.
constexpr double kMargin = 4.5;
constexpr double kMarginForBuckets = 5.5;
/// With this much shared memory for each, a multiprocessor has room for about 1024 threads.
constexpr int kBytesForThread = 220;

/// How a row is sampled, and what then passes its sieve.
struct Sampling {
  int groups = 0;
  int groupSize = 1;
  double rank = 0;         ///< Of the bound, among the groups' greatest.
  double colsPerRank = 0;  ///< Near the bound, where they are most.
  std::int64_t likely = 0;
  std::int64_t most = 0;

  Sampling(double samples, const Problem& problem, int mostGroups, double margin) {
    const auto cols = static_cast<double>(problem.colCount());
    const double share = std::min(static_cast<double>(problem.k) / cols, 1.0);
    const auto withMargin = [&](double mean) { return mean + margin * (std::sqrt(mean * (1 - share)) + 0.5); };
    // With few of the best samples in each group, few hide behind a better one.
    const std::int64_t all = std::llround(std::clamp(samples, 1.0, cols));
    groups = pow2Between(std::min<std::int64_t>(all * 3 / 4, std::llround(3 * withMargin(share * samples))), 32,
                         mostGroups);
    groupSize = static_cast<int>(std::max<std::int64_t>((all + groups / 2) / groups, 1));
    const double taken = std::min(static_cast<double>(groups) * groupSize, cols);
    rank = std::min(withMargin(share * taken) + 1, groups + 1.0);
    const auto reaching = [&](double place) {
      const double missed = std::pow(std::max(1 - place / groups, 0.0), 1.0 / groupSize);
      return (1 - missed) * cols * groups * groupSize / taken;
    };
    colsPerRank = std::max(reaching(rank) - reaching(rank - 1), cols / taken);
    likely = std::llround(reaching(rank));
    most = std::llround(std::min(reaching(withMargin(rank * 33 / 32 + 1)) + kVectorBytes, cols));
  }
};

class SieveDesigner {
 public:
  SieveDesigner(const Problem& problem, const Target& target, const Schedule& schedule)
      : problem_(problem),
        target_(target),
        schedule_(schedule),
        cols_(std::max<std::int64_t>(problem.colCount(), 1)),
        rows_(tuningRows(problem)),
        entryBytes_(entryBytesOf(problem, cols_)),
        isDown_(contiguousDim(problem) == Along::rows),
        vector_(isDown_ ? 1 : usefulVector(problem, Along::cols)) {}

  Design design() const {
    if (cols_ >> 32 != 0) fail("the sieve strategy takes rows of under 2^32 elements");
    const bool mayBeWhole = schedule_.slices == 1 || (schedule_.slices == 0 && !leavesGpuIdle());
    if (mayBeWhole && fitsBlock(sampleForList(kColsPerSample).most + 4)) {
      for (int rows = rowsInTile(); rows >= std::min(rowsInTile(), 4); rows /= 2) {
        Design whole = inOneKernel(rows);
        const bool hasNeighbour = whole.registers * whole.tile.threads() * 2 <= kRegistersPerMultiprocessor;
        if (whole.sharedBytes <= target_.sharedBytes && (hasNeighbour || rows <= 8)) return whole;
      }
    }
    return inBuckets();
  }

  /// Whether one block's sort of the samples is enough to find the buckets, and takes little of the time.
  bool reaches() const {
    const double samples = samplesForBuckets();
    const double share = std::min(static_cast<double>(problem_.k) / static_cast<double>(cols_), 1.0);
    if (cols_ >> 32 == 0 && !leavesGpuIdle() && !isDown_ && fitsBlock(sampleForList(kColsPerSample).most + 4)) return true;
    return cols_ >> 32 == 0 && samples * std::min(1.0, 4 * share) <= mostGroups() &&
           (samples <= 1 << 15 || rows_ * 8 >= target_.multiprocessors);
  }

 private:
  static constexpr int kColsPerSample = 6;

  /// Those that share a sector, if there are rows to spare.
  int rowsInTile() const {
    if (!isDown_) return 1;
    const std::int64_t spare = std::max<std::int64_t>(floorPow2(rows_ / 2 / target_.multiprocessors), 4);
    return pow2Between(problem_.rows.back().extent, 1,
                       std::min<std::int64_t>(std::max(kSectorBytes / sizeOf(problem_.type(kLead)), 16), spare));
  }

  int clusterSize() const {
    return isDown_ ? 1
                   : static_cast<int>(floorPow2(std::clamp<std::int64_t>(
                         std::min(std::max<std::int64_t>(target_.multiprocessors / 2 / rows_, rows_ * 2 <= target_.multiprocessors ? 2 : 1), cols_ / 8192), 1, mostUsefulCluster(target_))));
  }

  /// A block that streams for longer than two launches take should not do so alone.
  bool leavesGpuIdle() const {
    const std::int64_t blocks = ceilDiv(rows_, rowsInTile()) * clusterSize();
    return blocks * 3 / 2 < target_.multiprocessors && cols_ * rowsInTile() / clusterSize() > 1 << 16;
  }

  /// A sample costs half as much as an Entry that passes in vain, and those fall with the root of the samples.
  /// A few tens above the bound keep the list within three times k.
  Sampling sampleForList(int colsPerSample) const {
    const auto cols = static_cast<double>(cols_);
    const auto k = static_cast<double>(problem_.k);
    return {std::max(3.5 * std::cbrt(k * cols), std::min(32 * cols / k, cols / colsPerSample)), problem_,
            mostGroups(), kMargin};
  }

  /// What the registers of the largest block hold while they sort.
  bool fitsBlock(std::int64_t listed) const { return threadsToSort(listed, entryBytes_) <= mostUsefulThreads(target_); }
  /// With up to twice the registers.
  bool fitsWarp(std::int64_t listed) const { return threadsToSort(listed, entryBytes_) <= knob("W", 2) * target_.warpSize; }
  int mostGroups() const { return static_cast<int>(floorPow2(std::min(target_.sharedBytes / 3 / entryBytes_, 8192))); }

  LinearLayout layoutFor(int rows, int threads, int blocks) const {
    return layoutOf({.along = isDown_ ? Along::rows : Along::cols,
                     .vector = vector_,
                     .threads = threads,
                     .ranks = threads / rows,
                     .blocks = blocks,
                     .rowLanes = rows},
                    target_);
  }

  Design start(const LinearLayout& fallback, std::int64_t slices) const {
    Design design = startDesign(problem_, target_, schedule_, fallback);
    if (design.tile.rowSlots() > 1 || (design.tile.rows() > 1 && design.tile.blocks() > 1) ||
        design.tile.rows() > design.tile.threads())
      fail("the sieve strategy takes a layout of one row, or of one block in which each thread has one");
    coverRow(design, problem_, schedule_, 32, slices);
    setEntries(design, problem_, entryBytes_, cols_ - 1);
    return design;
  }

  /// Enough for each of `teams` to hold a list.
  int registersFor(const Tile& teams, int listed) const {
    const std::int64_t held = roundUp(ceilDiv(listed, teams.ranks()), 2) * (entryBytes_ + 4);
    if (target_.vendor != Vendor::nvidia || entryBytes_ > 8 || held > 2 * kSortingBytes) return 0;
    return static_cast<int>(64 + roundUp(std::max<std::int64_t>(held - kSortingBytes, 0) / 4, 16));
  }

  Tile teamsOf(const Tile& tile, int size) const {
    return {layoutOf({.threads = tile.threads(), .ranks = size}, target_), target_.warpSize};
  }

  /// Each warp, if the tile has a row for it and lists are short, or else the block.
  Tile teamsFor(const Tile& tile, std::int64_t listed) const {
    const bool areWarps = tile.rows() * target_.warpSize >= tile.threads() && fitsWarp(listed);
    return teamsOf(tile, areWarps ? target_.warpSize : tile.threads());
  }

  int listBytes(int rows, int listed) const { return rows * ((listed + 3) * entryBytes_ + 4) + 2 * kVectorBytes; }

  Design inOneKernel(int rows) const {
    const Sampling sampling = sampleForList(kColsPerSample);
    Sieve sieve{.margin = kMargin, .groups = sampling.most < cols_ ? sampling.groups : 0, .groupSize = sampling.groupSize};
    sieve.listed = static_cast<int>(roundUp(std::max<std::int64_t>(sampling.most, sieve.groups), 4));
    const int forSpace = std::max((rows + 1) * sieve.listed * entryBytes_ / kBytesForThread * 3 / 4, threadsToSort(sieve.listed, entryBytes_));
    const int blocks = clusterSize();
    const std::int64_t filling = std::min(floorPow2(std::int64_t{target_.multiprocessors} * 1024 * rows / rows_ / blocks),
                                          cols_ * rows / blocks / 16);
    const bool hasManyRows = filling <= rows * target_.warpSize && cols_ <= 2048;
    int threads = (rows > 1 || hasManyRows) && fitsWarp(sieve.listed)
                      ? std::min(rows * target_.warpSize, kBlockThreads)
                      : pow2Between(std::max<std::int64_t>({forSpace, filling, cols_ * rows / blocks / 512}), target_.warpSize, kMaxThreads);
    Design design = start(layoutFor(rows, std::min(threads, mostUsefulThreads(target_)), blocks), 1);

    // Putting them in order of column takes a bit for each, which is less work than a sort if k is not small.
    sieve.sorts = sortsResults(problem_) || design.tile.rows() > 1 || cols_ > 64 * problem_.k;
    const auto winners = static_cast<int>(std::max<std::int64_t>(std::min(problem_.k, cols_), 129));
    const Selection& selection = design.selection.emplace(
        selectionFor(teamsFor(design.tile, sieve.listed), sieve.sorts ? sampling.likely : sieve.listed / 4,
                     !sieve.sorts ? winners : design.tile.rows() > 1 ? sieve.listed : 4));
    const std::int64_t orderBytes = sieve.sorts ? 0 : cols_ / 4 + 8 * design.tile.threads();
    design.registers = registersFor(selection.block, sieve.sorts ? sieve.listed : 0);
    const Tile& warps = sieve.warps.emplace(teamsOf(design.tile, target_.warpSize));
    design.sharedBytes = listBytes(design.tile.rows(), sieve.listed) + (design.tile.blocks() > 1 ? sieve.groups : 2) * entryBytes_ +
                         std::max(selection.block.rows() * (deskBytes(selection, entryBytes_) + static_cast<int>(orderBytes)),
                                  std::min(design.tile.rows(), warps.rows()) * deskBytes({.block = warps, .binBits = 8}, entryBytes_));
    design.sieve = sieve;
    return design;
  }

  int bucketRoom() const { return knob("room", static_cast<int>(floorPow2(std::min(target_.sharedBytes / 3 / entryBytes_, 8192)))); }

  double samplesForBuckets() const {
    return 2.2 * kSamplesInBucket * static_cast<double>(cols_) / bucketRoom();
  }

  Design inBuckets() const {
    const auto cols = static_cast<double>(cols_);
    const Sampling sampling(std::max(samplesForBuckets(), knob("C", 15) / 10.0 * std::cbrt(static_cast<double>(problem_.k) * std::max(cols - static_cast<double>(problem_.k), 0.0))),
                            problem_, mostGroups(), kMarginForBuckets);
    // A bucket between two samples that are n ranks apart varies by the root of n.
    const double ranksInRoom = bucketRoom() / sampling.colsPerRank;
    const double ranks = std::pow(std::sqrt(ranksInRoom + 9) - 3, 2);
    Sieve sieve{.margin = kMarginForBuckets, .groups = sampling.groups, .groupSize = sampling.groupSize, .sorts = true};
    sieve.buckets = sampling.most <= bucketRoom() ? 1 : static_cast<int>(std::ceil(sampling.rank / ranks));
    if (sieve.buckets > kMostBuckets) fail("k is {}, which is too many for the sieve strategy here", problem_.k);
    const int room = static_cast<int>(std::min<std::int64_t>(roundUp(sampling.most, 4), bucketRoom()));

    // A slice is as long as leaves room in its lists, and the GPU full.
    const int rows = isDown_ ? pow2Between(problem_.rows.back().extent, 1, kSectorBytes / sizeOf(problem_.type(kLead))) : 1;
    const std::int64_t inList = std::max<std::int64_t>(knob("L", 1400) / rows, 96);
    const std::int64_t slices =
        std::max({ceilDiv(sampling.likely, inList), ceilDiv(cols_ * rows, knob("span", 1 << 15)), std::int64_t{2}});
    Design design = start(layoutFor(rows, knob("DT", kBlockThreads), 1), slices);
    design.interleaves = true;
    const Tile& tile = design.tile;
    if (tile.blocks() > 1) fail("the sieve strategy takes a cluster only if one block can sort a row's results");
    const double mean = static_cast<double>(sampling.likely) * static_cast<double>(design.sliceCols()) / cols;
    const int slots = design.repeats * tile.colSlots();
    const std::int64_t fringe = roundUp(design.access.fringe, tile.ranks());
    const auto inPart = [&](int parts) { return ceilDiv(slots, parts) * tile.ranks() + fringe; };
    const std::int64_t likely = std::llround(1.25 * mean + 4 * std::sqrt(mean));
    const std::int64_t most = std::min(design.sliceCols() + fringe, (64 << 10) / entryBytes_ / std::int64_t{tile.rows()});
    sieve.listed = static_cast<int>(std::max(std::min(std::max<std::int64_t>({likely, inList, 8 * tile.ranks()}), most), inPart(32)));
    while (inPart(sieve.partsOfPass) > sieve.listed) sieve.partsOfPass *= 2;
    const Tile& dealers = sieve.dealers.emplace(teamsFor(tile, sieve.listed));
    design.registers = registersFor(dealers, sieve.listed);
    sieve.dealerBinBits = ceilLog2(std::max(sieve.buckets, dealers.ranks()));
    sieve.dealerBytes = listBytes(tile.rows(), sieve.listed) +
                        dealers.rows() * (sieve.buckets * (2 * entryBytes_ + 4) + deskBytes({.block = dealers, .binBits = sieve.dealerBinBits}, entryBytes_));

    const int threads = knob("T", pow2Between(threadsToSort(std::max(room, sieve.groups), entryBytes_), target_.warpSize, mostUsefulThreads(target_)));
    const Selection& selection = design.selection.emplace(
        selectionFor(teamOf(threads, target_),
                     std::min<std::int64_t>(sampling.likely, room / 2), room));
    sieve.bucketBytes = deskBytes(selection, entryBytes_) + 2 * reduceScratchBytes(selection.block, 4);
    sieve.choiceBytes = sieve.bucketBytes + (2 * sieve.groups - room) * entryBytes_;
    design.sharedBytes = std::max({sieve.choiceBytes, sieve.dealerBytes, sieve.bucketBytes});
    design.scratch.perRow = roundUp(std::int64_t{sieve.buckets} * ((room + 1) * entryBytes_ + 4) + kVectorBytes, kVectorBytes);
    design.sieve = sieve;
    return design;
  }

  const Problem& problem_;
  const Target& target_;
  const Schedule& schedule_;
  const std::int64_t cols_;
  const std::int64_t rows_;
  const int entryBytes_;
  const bool isDown_;
  const int vector_;
};

}  // namespace

bool sieveReaches(const Problem& problem, const Target& target) {
  return SieveDesigner(problem, target, {}).reaches();
}

Design designSieve(const Problem& problem, const Target& target, const Schedule& schedule) {
  return SieveDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
