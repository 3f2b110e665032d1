// Designs the network strategy: top_k_network.cuh.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/select/design_top_k.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kThreads = kBlockThreads / 2;
/// The loads that a thread has in flight down an outer axis.
constexpr int kLoadsDown = 32;
/// The bits in the fraction of a double.
constexpr int kFractionBits = 52;

/// Only data-centre GPUs have fast f64 units. On a consumer GPU, f64 runs at a 64th of the f32 rate.
bool hasQuickDoubles(const Target& target) {
  return std::ranges::any_of(std::array{"sm_80", "sm_90", "sm_100"},
                             [&](const char* name) { return target.name.starts_with(name); });
}

class NetworkDesigner : public TopKDesigner {
 public:
  using TopKDesigner::TopKDesigner;

  Design design() const {
    if (k_ > kMaxNetworkK) fail("k is {}, but the network strategy takes at most {}", k_, kMaxNetworkK);
    if (schedule_.chunk != 0 && !std::has_single_bit(static_cast<unsigned>(schedule_.chunk)))
      fail("the chunk, {}, is not a power of two", schedule_.chunk);
    if (schedule_.chunk > 1 && !mayChunk())
      fail("the network strategy takes no chunk with a bias, groups, or the least of any but raw scores");
    // Each of a block's rows has its lists in shared memory, so a GPU with little of it gets smaller blocks.
    for (int most = 2 * kBlockThreads;; most /= 2) {
      Design design = networkOf(most);
      if (design.blockBytes() <= target_.sharedBytes || most == target_.warpSize) return design;
    }
  }

 private:
  bool mayChunk() const {
    return !problem_.has("bias") && groupsOf(problem_) == 1 &&
           (scoresOf(problem_) == Scores::raw || problem_.constant("largest") != 0);
  }

  /// The first reduction ranks cols / chunk maxima and the second ranks k * chunk elements, so their costs
  /// balance at a chunk of about sqrt(cols / k). Down an outer axis a chunk is shorter, because reading an
  /// element again loads a whole sector.
  int wantedChunk() const {
    if (schedule_.chunk != 0) return schedule_.chunk;
    const double perWinner = static_cast<double>(cols_) / static_cast<double>(k_);
    if (!mayChunk() || perWinner < 8 || rows_ < target_.multiprocessors * 4) return 1;
    const double balanced = isDown_ ? std::cbrt(perWinner) / 1.45 : std::sqrt(perWinner) / 1.1;
    return static_cast<int>(
        floorPow2(std::clamp<std::int64_t>(std::llround(std::floor(balanced)), 1, isDown_ ? 8 : vector_)));
  }

  /// A merge between two threads costs as much as taking in k elements, so each thread gets at least about k.
  std::int64_t mostThreadsPerRow(int vector) const {
    return ceilPow2(ceilDiv(cols_, std::max<std::int64_t>(vector, ceilPow2(k_))));
  }

  /// Returns the tile's shape along the last axis.
  TileShape shapeAcross(int mostThreads) const {
    const int slots = slotsAcross();
    // This is the number of elements for each thread. Grouped experts keep their Keys in shared memory, so
    // they get more threads for each row, and thus fewer rows in a block.
    const std::int64_t share = wantedChunk() > 1        ? std::max<std::int64_t>(44, 7 * k_)
                               : groupsOf(problem_) > 1 ? slots
                                                        : 2 * slots;
    const std::int64_t coalescing =
        cols_ > 4 ? std::clamp<std::int64_t>(ceilDiv(cols_, share), 2, target_.warpSize) : 1;
    const int threads = std::min<int>(kThreads, mostThreads);
    return {.vector = vector_,
            .threads = threads,
            .threadsPerRow = pow2Between(std::max(coalescing, threadsPerRow(512)), 1,
                                         std::min<std::int64_t>(mostThreadsPerRow(vector_), threads))};
  }
  int slotsAcross() const { return std::max(256 / entryBytes_, static_cast<int>(ceilPow2(k_))); }

  /// Returns the tile's shape down an outer axis. Few rows get enough threads to fill the GPU once. Many rows
  /// get short-lived blocks, whose best chunks are still in the cache when they are read again.
  TileShape shapeDown(int mostThreads) const {
    const std::int64_t inner = problem_.rows.back().extent;
    const int size = sizeOf(problem_.type(kLead));
    const int vector = inner <= 8 && size < 4 ? std::min(usefulVector(problem_, Along::rows), 2) : 1;
    const int lanes = pow2Between(inner / vector, 1, target_.warpSize);
    const std::int64_t filling = threadsPerRow(512) * vector;
    const std::int64_t forMany =
        std::min<std::int64_t>(floorPow2(cols_ / std::max<std::int64_t>(80, 6 * k_)), 8);
    const std::int64_t coalescing =
        std::min<std::int64_t>(target_.warpSize / lanes, floorPow2(cols_ / k_ / 4));
    const int threadsPerRow = pow2Between(
        std::max(filling >= 4 ? filling : std::max(filling, forMany), coalescing), 1,
        std::min<std::int64_t>(mostThreadsPerRow(1), mostThreads / std::min(lanes, kLanesPerLine)));
    const int threads =
        pow2Between(std::int64_t{threadsPerRow} * (threadsPerRow > 8 ? std::min(lanes, 16) : lanes),
                    std::min(kThreads, mostThreads), mostThreads);
    return {.along = Along::rows,
            .vector = vector,
            .threads = threads,
            .threadsPerRow = threadsPerRow,
            .rowLanes = lanes};
  }

  Design networkOf(int mostThreads) const {
    const int chunk = wantedChunk();
    const TileShape shape = isDown_ ? shapeDown(mostThreads) : shapeAcross(mostThreads);
    // A chunk must lie within one thread.
    const int run = isDown_ ? chunk : std::max(chunk / vector_, 1);
    Design design = startDesign(problem_, target_, schedule_,
                                identity1D(run, "register", "col") * layoutOf(shape, target_));
    const Tile& tile = design.tile;
    if (tile.blocks() > 1) fail("the network strategy takes a layout of one block, not {}", tile.blocks());
    // Every pass pays for the edge elements' slots and for padding its last run, so passes are long.
    const int across = chunk > 1 ? 12 * vector_ : slotsAcross() * (design.access.edgeCols > 0 ? 2 : 1);
    coverRow(design, problem_, schedule_, isDown_ ? kLoadsDown * shape.vector : across, 1);

    NetworkDesign& network = design.network.emplace();
    network.chunk = tile.vectorWidth(Along::cols, chunk);
    if (network.chunk < schedule_.chunk)
      fail("under this layout, a chunk of {} elements does not lie within one thread", chunk);
    network.sortsAsDoubles = hasQuickDoubles(target_) && entryBytes_ == 8 &&
                             1 << tile.laneSteps < target_.warpSize &&
                             keyBitsOf(problem_) + bitWidth(cols_ + 1) <= kFractionBits;
    if (isDown_)
      network.neighbouringRows =
          pow2Between(problem_.rows.back().extent, 1, std::min(tile.rows(), target_.warpSize));
    design.entryBytes = entryBytes_;
    design.colShift = network.sortsAsDoubles ? 64 - kFractionBits : 0;
    planSharedMemory(design);
    return design;
  }

  void planSharedMemory(Design& design) const {
    const Tile& tile = design.tile;
    const int k = static_cast<int>(k_);
    const int scoreBytes = problem_.constant("renormalize") != 0 ? k * sumBytes_ / 2 : 0;
    design.sharedBytes = tile.rows() * (((k | 1) * entryBytes_ << tile.warpSteps) + sumBytes_ + scoreBytes) +
                         reduceScratchBytes(tile, sumBytes_) + kSharedSlack;
    addExpertGroups(design, problem_, target_);
    if (design.expertGroups)
      design.sharedBytes += tile.rows() * static_cast<int>(cols_ + groupsOf(problem_)) * keyBytes_;
  }

  const int entryBytes_ = entryBytes(cols_);
  const bool isDown_ = contiguousDim(problem_) == Along::rows;
};

}  // namespace

Design designNetwork(const Problem& problem, const Target& target, const Schedule& schedule) {
  return NetworkDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
