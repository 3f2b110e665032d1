// Designs the grid strategy: top_k_grid_select.cuh and top_k_grid_sort.cuh.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/select/design_top_k.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kGridThreads = 512;
/// Each sample loads a whole sector. One sample for this many elements keeps that traffic small beside the
/// row's.
constexpr int kColsPerSample = 128;
/// If more than this fraction of the row reaches the bracket, reading the input again is cheaper than writing
/// the winners to the segments and reading them back.
constexpr double kMostInSegments = 0.125;
/// The elements that a thread loads at once. Their Entries take at most half of its 64 registers.
constexpr int kGridSlots = 16;
constexpr int kItemBytes = 128;
/// The size of a digit's histogram: 256 counters.
constexpr int kDigitBytes = 1024;
constexpr int kCacheLine = 128;

class GridDesigner : public TopKDesigner {
 public:
  using TopKDesigner::TopKDesigner;

  Design design() const {
    if ((cols_ + 1) >> 32 != 0) fail("the grid strategy takes rows of under 2^32 - 1 elements");
    const int usual = pow2Between(cols_ / kGridSlots, target_.warpSize, kGridThreads);
    const bool selects = selectsFirst();
    Design design = startOneRow(
        problem_, target_, schedule_,
        layoutOf({.vector = selects ? vector_ : 1, .threads = usual, .threadsPerRow = usual}, target_));
    if (design.tile.blocks() > 1)
      fail("the grid strategy takes a layout of one block, not {}", design.tile.blocks());
    // With room for column `cols + 1`, no Entry is 0 even after the search has trimmed its low bits.
    setEntries(design, problem_, entryBytes(cols_), cols_ + 1);
    design.interleaves = true;
    const int threads = design.tile.threads();
    // Each block stops often at barriers, so a second must fit on the multiprocessor to keep loads in flight.
    if (threads == kGridThreads && (design.entryBytes <= 8 || !selects) && target_.vendor == Vendor::nvidia)
      design.registers = 64;

    GridDesign grid{.teamTile = teamOf(threads, target_)};
    if (selects) addSearch(grid, design);
    if (sortsResults(problem_)) addSort(grid, design);
    design.grid = grid;
    design.scratch.perRow = roundUp(design.scratch.perRow, kCacheLine);
    return design;
  }

 private:
  bool isDown() const { return contiguousDim(problem_) == Along::rows; }
  int keyDigits() const { return keyBitsOf(problem_) / 8; }
  int listedBytes() const { return GridSortDesign::listedBytes(entryBytes(cols_)); }

  /// Selecting before a sort pays unless at least half of the row is wanted. Nor does it pay for a large part
  /// of the row if the sort is a single pass, or if the search would read down an outer axis.
  bool selectsFirst() const {
    if (!sortsResults(problem_) || cols_ >> 31 != 0) return true;
    const bool isSmallPart = static_cast<double>(k_) <= kMostInSegments * static_cast<double>(cols_);
    return 2 * k_ < cols_ && (isSmallPart || (keyDigits() > 1 && !isDown()));
  }

  void addSearch(GridDesign& grid, Design& design) const {
    const int threads = design.tile.threads();
    const int slots = std::min(kGridSlots, kItemBytes / design.entryBytes);
    // Two blocks fit on a multiprocessor. From 3 rows on, the call may have only half of `rows_`.
    const std::int64_t blocks = (rows_ > 2 ? 4 : 2) * std::int64_t{target_.multiprocessors};
    coverRow(design, problem_, schedule_, slots,
             std::min(std::max<std::int64_t>(blocks / rows_, 1), ceilDiv(cols_ + 1, slots * threads)));
    grid.searchBinBits = std::max(std::min(ceilLog2(cols_) - 5, ceilLog2(threads) + 3), ceilLog2(threads));
    // Each round settles `searchBinBits` bits of the k-th Entry, and one more round covers a bracket that
    // missed.
    grid.rounds = 1 + static_cast<int>(ceilDiv(8 * design.entryBytes - design.colShift, grid.searchBinBits));
    grid.bracketSamples = pow2Between(cols_ / kColsPerSample, threads, slots * threads);
    const double wanted = static_cast<double>(k_) / static_cast<double>(std::max(cols_, k_));
    const double inBracket =
        2 * GridDesign::kDeviations * (std::sqrt(wanted * grid.bracketSamples) + 1) / grid.bracketSamples;
    grid.keepsWinners = wanted + inBracket <= kMostInSegments;
    const double share = inBracket + (grid.keepsWinners ? wanted : 0);
    // A segment of a long slice also has room for one pass in which every element wins, as in sorted data.
    grid.segmentCapacity = std::llround(1.25 * share * static_cast<double>(design.sliceCols())) + 32 +
                           (design.passes > 4 ? design.sliceCols() / design.passes : 0);
    grid.searchSharedBytes = (4 << grid.searchBinBits) +
                             reduceScratchBytes(grid.teamTile, 2 * design.entryBytes + 12) + kSharedSlack;
    if (!grid.keepsWinners && !sortsResults(problem_))
      grid.staged =
          std::min((design.repeats * design.tile.colSlots() + (design.access.edgeCols > 0 ? 1 : 0)) * threads,
                   target_.sharedBytes / 3 / design.entryBytes);
    grid.emitSharedBytes = grid.searchSharedBytes + grid.staged * design.entryBytes;
    design.sharedBytes = grid.emitSharedBytes;
    // This is the size of the device's GridScratch, with room for its alignment.
    const std::int64_t entries = 4 * (grid.rounds + 2) + design.slices * grid.segmentCapacity;
    const std::int64_t counts = (grid.rounds << grid.searchBinBits) + 3 * design.slices + 1;
    design.scratch.perRow = entries * design.entryBytes + counts * 4;
  }

  /// Returns a pass's shared memory for tiles of `items` Entries a thread.
  int passSharedBytes(const Tile& block, int items) const {
    return block.threads() * items * listedBytes() + (block.threads() / target_.warpSize + 1) * kDigitBytes +
           2 * reduceScratchBytes(block, 4) + 2 * kVectorBytes;
  }

  /// Returns the Entries that a thread holds in a pass over `length`. Long tiles write long runs, but two
  /// blocks should fit on a multiprocessor, and there should be a tile for each multiprocessor.
  int itemsFor(const Tile& block, std::int64_t length) const {
    const std::int64_t spread = ceilDiv(rows_ * length, target_.multiprocessors * block.threads());
    auto items =
        std::clamp<std::int64_t>(spread, kGridSlots / 4, std::min(kGridSlots, kItemBytes / listedBytes()));
    while (items > kGridSlots / 4 &&
           2 * passSharedBytes(block, static_cast<int>(items)) > target_.sharedBytes)
      --items;
    const std::int64_t tiles = ceilDiv(length, items * block.threads());
    return static_cast<int>(ceilDiv(length, tiles * block.threads()));
  }

  void addSort(GridDesign& grid, Design& design) const {
    const Tile& block = grid.teamTile;
    const bool selects = grid.rounds > 0;
    GridSortDesign& sort = grid.sort.emplace();
    sort.filters = selects && !grid.keepsWinners;
    sort.startsListed = selects ? grid.keepsWinners : isDown();
    const int indices = problem_.definition->operandNamed("indices");
    sort.endsListed = problem_.rows.back().extent > 1 && problem_.rows.back().strides[indices] == 1 &&
                      problem_.cols.back().strides[indices] != 1;
    sort.digits = keyDigits() + (grid.keepsWinners ? static_cast<int>(ceilDiv(bitWidth(cols_ + 1), 8)) : 0);
    const std::int64_t listed = std::max<std::int64_t>(selects ? std::min(k_, cols_) : cols_, 1);
    sort.lists = std::min(sort.digits - 1 + int{sort.startsListed} + int{sort.endsListed}, 2);
    sort.listCapacity = roundUp(sort.lists > 0 ? listed : 1, kCacheLine / 4);

    // Without a search, the Schedule's repeats are a thread's items, and its slices are the counting blocks.
    const std::int64_t length = sort.filters ? cols_ : listed;
    sort.items = !selects && schedule_.repeats > 0 ? schedule_.repeats : itemsFor(block, length);
    while (sort.items > 1 && passSharedBytes(block, sort.items) > target_.sharedBytes) --sort.items;
    sort.sortTiles = ceilDiv(length, sort.items * block.threads());
    // A counting block ends by adding its histograms to the row's, so it takes several tiles if it can.
    sort.countBlocks =
        ceilDiv(sort.sortTiles,
                std::clamp<std::int64_t>(rows_ * sort.sortTiles / (4 * target_.multiprocessors), 1, 8));
    if (!selects) {
      coverRow(design, problem_, {.repeats = sort.items, .slices = schedule_.slices}, kGridSlots,
               sort.countBlocks);
      sort.countBlocks = design.slices;
    }
    if (sort.endsListed || (sort.startsListed && !selects)) addTransposes(sort, listed);

    sort.countSharedBytes = sort.digits * kDigitBytes;
    sort.passSharedBytes = passSharedBytes(block, sort.items);
    design.sharedBytes = std::max({design.sharedBytes, sort.countSharedBytes, sort.passSharedBytes});
    // This is the size of the device's SortScratch, with a line for its small members.
    design.scratch.perRow += std::max(sort.lists, 1) * sort.listCapacity * listedBytes() +
                             (2 * sort.sortTiles + sort.digits) * kDigitBytes + kCacheLine;
  }

  /// A warp takes 8 rows of 4 columns, which are whole sectors on both sides. The block's rows fill a line.
  void addTransposes(GridSortDesign& sort, std::int64_t length) const {
    const int rows = pow2Between(problem_.rows.back().extent, 1, std::min(kCacheLine / keyDigits(), 64));
    const Tile& tile = sort.transposeTile.emplace(
        layoutOf({.along = Along::rows, .threads = kBlockThreads, .threadsPerRow = kBlockThreads / rows},
                 target_) *
            identity1D(kGridSlots / 2, "register", "col"),
        target_.warpSize);
    sort.transposeBlocks = ceilDiv(length, tile.cols());
  }
};

}  // namespace

Design designGrid(const Problem& problem, const Target& target, const Schedule& schedule) {
  return GridDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
