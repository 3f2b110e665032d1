// Designs the bitonic strategy (top_k_bitonic.cuh), and derives its sorting network from a layout.
//
// A layout says which places of the sorted row each thread holds. A bitonic network compares places whose
// indices differ in certain bits, so the partner of each shuffle is the preimage of those bits under the
// layout.
#include <algorithm>

#include "codegen/schedule/select/design_top_k.h"
#include "layout/fail.h"
#include "xorlane/conversion.h"

namespace xorlane {
namespace {

/// The register bytes that a thread's Entries should take at most. The Entries that it receives in an
/// exchange come on top.
constexpr int kSortedBytes = 256;
constexpr int kBitonicThreads = 128;

/// Lists the exchanges that merge sorted runs in pairs, from one run in each thread to one run for the row. A
/// "part" is the consecutive places that one thread holds.
class NetworkBuilder {
 public:
  NetworkBuilder(int threadsPerRow, int slots, std::int64_t k)
      : parts_(identity1D(threadsPerRow, "indexInRow", "part")), slots_(slots) {
    for (int level = 0; level < ceilLog2(threadsPerRow); ++level) {
      // Comparing a run with the next one reversed separates the better half from the worse. Once a run has k
      // places, the worse half is dropped.
      const bool halves = slots_ > 1 && (std::int64_t{slots_} << level) >= k;
      compare(lowMask(level + 1), halves ? 0 : bit(level), true).dropsWorseHalf = halves;
      if (halves) shareBetterHalf(level);
      for (int position = halves ? level : level - 1; position >= 0; --position)
        compare(bit(position), bit(position), halves && position == 0);
      exchanges_.back().endsMerge = true;
    }
  }

  const std::vector<BitonicDesign::Exchange>& exchanges() const { return exchanges_; }

  /// Returns the layout of the sorted result: the place and the row that each register of each thread holds.
  LinearLayout placesIn(const Tile& tile) const {
    const int slotBits = ceilLog2(slots_);
    const int placeBits = slotBits + parts_.getTotalInDimSizeLog2();
    BitMap bases;
    for (int i = 0; i < slotBits; ++i) bases.push_back(bit(i));
    for (std::size_t i = 0; i < tile.indexInRow.size(); ++i)
      bases.push_back(parts_.applyFlat(tile.indexInRow[i]) << slotBits | tile.threadRow[i] << placeBits);
    LinearLayout::DimList ins = tile.layout.ins();
    ins[0].bits = slotBits;
    return LinearLayout::fromFlatBases(ins, {{"col", placeBits}, {"row", tile.rowBits}}, bases);
  }

 private:
  /// Adds an exchange between the parts whose indices differ by the xor mask `apart`. The part whose index
  /// has the bit `later` keeps the lesser Entries.
  BitonicDesign::Exchange& compare(Word apart, Word later, bool reversesSlots) {
    Word laterMask = 0;
    for (int i = 0; const Word part : parts_.flatBases())
      laterMask |= static_cast<Word>((part & later) != 0) << i++;
    return exchanges_.emplace_back(
        BitonicDesign::Exchange{parts_.invert().applyFlat(apart), laterMask, reversesSlots});
  }

  /// Updates the layout after a merge has dropped its worse half. Each thread of the first run keeps the
  /// earlier half of its places, and its partner in the second run keeps the later half, reversed.
  void shareBetterHalf(int level) {
    BitMap bases;
    for (int i = 0; i < parts_.getTotalInDimSizeLog2(); ++i)
      bases.push_back(i < level ? bit(i + 1) : i == level ? lowMask(level + 1) : bit(i));
    parts_ = parts_.compose(LinearLayout::fromFlatBases(parts_.outs(), parts_.outs(), bases));
    slots_ /= 2;
  }

  /// Maps a thread's `indexInRow` to the part that it holds, which has `slots_` places.
  LinearLayout parts_;
  int slots_;
  std::vector<BitonicDesign::Exchange> exchanges_;
};

/// Returns the layout in which the row is loaded. Edge elements would double the network's slots, so the
/// vectors are narrowed until there are none.
LinearLayout sortersFor(const Problem& problem, const Target& target, int entryBytes) {
  const Along along = contiguousDim(problem);
  const std::int64_t cols = ceilPow2(problem.colCount());
  // Exchanges within a thread are cheaper than shuffles, so a row gets few lanes unless there are too few
  // rows to fill the GPU.
  const std::int64_t filling = floorPow2(std::int64_t{target.multiprocessors} * 512 / tuningRows(problem));
  const int threadsPerRow = pow2Between(
      std::max({cols * entryBytes / kSortedBytes, cols / kUsualBitonicSlots, std::min(filling, cols / 2)}), 1,
      target.warpSize);
  for (int vector = along == Along::cols ? pow2Between(cols / threadsPerRow, 1, usefulVector(problem, along))
                                         : 1;
       ; vector /= 2) {
    LinearLayout layout = layoutOf({.along = along,
                                    .vector = vector,
                                    .threads = kBitonicThreads,
                                    .threadsPerRow = threadsPerRow,
                                    .rowLanes = 1},
                                   target);
    if (vector == 1 || deriveAccess(problem, Tile(layout, target.warpSize)).edgeCols == 0) return layout;
  }
}

/// Returns a layout in which neighbouring threads write neighbouring results.
Tile writersFor(const Problem& problem, const Target& target, const LinearLayout& places, int threads) {
  const bool alongRows = contiguousDim(problem) == Along::rows;
  const DimName near = alongRows ? "row" : "col";
  const DimName far = alongRows ? "col" : "row";
  const LinearLayout inOrder = identity1D(places.getOutDimSize(near), "index", near) *
                               identity1D(places.getOutDimSize(far), "index", far);
  const LinearLayout byThread =
      inOrder.reshapeIns({{"thread", threads}, {"register", inOrder.getTotalInDimSize() / threads}});
  return {withWarps(byThread.transposeIns({"register", "thread"}), 1, target), target.warpSize};
}

}  // namespace

Design designBitonic(const Problem& problem, const Target& target, const Schedule& schedule) {
  const int entryBytes = entryBytesOf(problem, problem.colCount());
  const int mostSlots = 2 * kSortedBytes / entryBytes;
  Design design = startDesign(problem, target, schedule, sortersFor(problem, target, entryBytes));
  const Tile& tile = design.tile;
  if (tile.threadsPerRow() != 1 << tile.laneSteps || tile.rowSlots() > 1 || tile.blocks() > 1 ||
      tile.threadsPerRow() * tile.rows() != tile.threads()) {
    fail(
        "the bitonic strategy takes a layout of one block with no copies, in which each thread has one row, "
        "and each row lies in one warp");
  }
  coverRow(design, problem, schedule, mostSlots, 1);
  const auto slots = static_cast<int>(
      ceilPow2(design.repeats * tile.colSlots() + ceilDiv(design.access.edgeCols, tile.threadsPerRow())));
  if (design.passes > 1 || slots > mostSlots || problem.k > slots * tile.threadsPerRow()) {
    fail(
        "the bitonic strategy holds a row, and its k results, in one pass of up to {} elements a thread; "
        "this is {} on {} threads",
        mostSlots, problem.describe(), tile.threadsPerRow());
  }

  const NetworkBuilder network(tile.threadsPerRow(), slots, problem.k);
  const LinearLayout places = network.placesIn(tile);
  const Tile writers = writersFor(problem, target, places, tile.threads());
  const LinearLayout toMemory =
      optimalSwizzle(places, writers.layout, 8 * entryBytes, target).memory.flattenIns().invert();
  design.bitonic.emplace(BitonicDesign{slots, network.exchanges(), writers, places.compose(toMemory),
                                       writers.layout.compose(toMemory)});
  design.entryBytes = entryBytes;
  design.sharedBytes = writers.rows() * writers.cols() * entryBytes;
  return design;
}

}  // namespace xorlane
