// Designs the radix strategy: top_k_radix_held.cuh if registers can hold the row, and otherwise
// top_k_radix.cuh.
#include <algorithm>

#include "codegen/schedule/select/design_top_k.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// The bytes of Keys that a thread holds, which is half of its 64 registers.
constexpr int kHeldBytes = 128;
/// The columns for each block of a cluster. With fewer, the cluster's exchanges cost a block more than it
/// saves.
constexpr int kSpreadCols = 8192;

class RadixDesigner : public TopKDesigner {
 public:
  using TopKDesigner::TopKDesigner;

  Design design() const {
    if (cols_ >> 32 != 0)
      fail("the radix strategy, which a k above {} needs, takes rows of under 2^32 elements",
           maxPlacesPerBlock());
    if (std::optional<Design> design = held()) return *design;
    const int places = static_cast<int>(std::min<std::int64_t>(k_, maxPlacesPerBlock()));
    const int threads = pow2Between(
        std::max({cols_ / 16, std::int64_t{places} / 4, std::min(cols_ / 2, threadsPerRow(kMaxThreads))}),
        target_.warpSize, mostUsefulThreads(target_));
    Design design =
        startOneRow(problem_, target_, schedule_,
                    layoutOf({.vector = vector_, .threads = threads, .threadsPerRow = threads}, target_));
    if (design.tile.blocks() > 1)
      fail(
          "the radix strategy takes a layout of one block, not {}, unless it holds the row in one pass and "
          "computes no scores",
          design.tile.blocks());
    coverRow(design, problem_, schedule_, 16, 1);
    setEntries(design, problem_, entryBytes(cols_), cols_ - 1);
    const SelectionDesign& selection =
        addSelection(design, problem_, target_, design.tile.threads(), places, candidatesFor(places));
    design.sharedBytes +=
        reduceScratchBytes(design.tile, sumBytes_ / 2) + 2 * reduceScratchBytes(selection.teamTile, 4);
    addExpertGroups(design, problem_, target_);
    return design;
  }

 private:
  /// Each round across a cluster is slow, so a cluster holds a row only if the GPU would otherwise be nearly
  /// idle.
  int holdingBlocks() const {
    const std::int64_t blocks = ceilPow2(cols_) / kSpreadCols;
    const bool spreads =
        !sortsResults(problem_) && blocks >= 4 && blocks * rows_ <= target_.multiprocessors / 2;
    return spreads ? pow2Between(blocks, 1, mostUsefulCluster(target_)) : 1;
  }
  int heldSlots() const { return kHeldBytes / keyBytes_; }

  /// Returns the Design for a held row, if one pass of a block or a cluster covers the row.
  std::optional<Design> held() const {
    const auto winners = static_cast<int>(
        roundUp(std::clamp<std::int64_t>(k_, 1, std::min<std::int64_t>(cols_ + 1, 1 << 16)), 4));
    const bool sorts = sortsResults(problem_);
    const int blocks = holdingBlocks();
    const std::int64_t cols = ceilDiv(cols_, blocks);
    const int sorters = sorts ? threadsToSort(winners, entryBytes(cols_)) : 0;
    if (sorters > mostUsefulThreads(target_) || k_ >= 1 << 16 || scoresOf(problem_) != Scores::raw)
      return std::nullopt;
    const int threads =
        pow2Between(std::max<std::int64_t>({ceilDiv(cols, heldSlots()), sorters,
                                            blocks > 1 ? 0 : std::min(cols / 16, threadsPerRow(512))}),
                    target_.warpSize, mostUsefulThreads(target_));
    Design design = startOneRow(
        problem_, target_, schedule_,
        layoutOf({.vector = vector_, .threads = threads, .threadsPerRow = threads, .blocks = blocks},
                 target_));
    coverRow(design, problem_, schedule_, heldSlots(), 1);
    const Tile& tile = design.tile;
    if (design.passes > 1 || tile.threadsPerRow() != tile.threads() * tile.blocks()) return std::nullopt;
    design.entryBytes = entryBytes(cols_);
    if (sorts) setEntries(design, problem_, design.entryBytes, cols_ - 1);
    SelectionDesign& selection =
        design.selection.emplace(selectionFor(teamOf(tile.threads(), target_), sorts ? winners : 0, winners));
    selection.ownBinBits = 2;
    const int binBytes = (target_.warpSize + 1) * 4 << selection.ownBinBits;
    design.sharedBytes = teamStorageBytes(selection, design.entryBytes) +
                         (tile.blocks() > 1 ? 2 * tile.blocks() + 1 : 1) * binBytes +
                         3 * reduceScratchBytes(tile, 2 * keyBytes_);
    if (!sorts && !problem_.has("output")) design.sharedBytes -= winners * (design.entryBytes - 4);
    if (target_.vendor == Vendor::nvidia && design.entryBytes <= 8 && !schedule_.layout)
      design.registers = 64;
    if (design.blockBytes() > target_.sharedBytes) return std::nullopt;
    return design;
  }
};

}  // namespace

Design designRadix(const Problem& problem, const Target& target, const Schedule& schedule) {
  return RadixDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
