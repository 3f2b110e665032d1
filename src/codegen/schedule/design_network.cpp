// The network strategy: top_k_network.cuh.
#include <algorithm>

#include "codegen/schedule/design_top_k.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

class NetworkDesigner : public TopKDesigner {
 public:
  using TopKDesigner::TopKDesigner;

  Design design() const {
    if (k_ > kMaxNetworkK) fail("k is {}, but the network strategy takes at most {}", k_, kMaxNetworkK);
    // Each of a block's rows has its lists in shared memory, so a GPU with little gets smaller blocks.
    const bool hasManyRows = rows_ >= target_.multiprocessors * kBlockThreads;
    int threads = hasManyRows && groupsOf(problem_) == 1 ? kBlockThreads : kBlockThreads / 2;
    while (threads > target_.warpSize && networkOf(threads).sharedBytes > target_.sharedBytes) threads /= 2;
    return networkOf(threads);
  }

 private:
  Design networkOf(int threads) const {
    const Along along = contiguousDim(problem_);
    const int entry = entryBytes(cols_);
    const int slots = std::max(256 / entry, static_cast<int>(ceilPow2(k_)));
    TileShape shape{.along = along, .vector = along == Along::cols ? vector_ : 1, .threads = threads};
    // A merge between lanes costs as much as a run of k elements, so a row gets few lanes unless rows are
    // few.
    const std::int64_t mostRanks =
        ceilPow2(ceilDiv(cols_, std::max<std::int64_t>(shape.vector, ceilPow2(k_))));
    // Grouped experts wait in shared memory, which fewer rows leave to more threads.
    const std::int64_t coalescing =
        along == Along::cols && cols_ > 4
            ? std::clamp<std::int64_t>(ceilDiv(cols_, groupsOf(problem_) > 1 ? slots : 2 * slots), 2,
                                       target_.warpSize)
            : 1;
    shape.ranks = pow2Between(
        std::max(coalescing, threadsPerRow(512)), 1,
        std::min<std::int64_t>(mostRanks, along == Along::cols ? threads : threads / kLanesPerLine));

    Design design = startDesign(problem_, target_, schedule_, layoutOf(shape, target_));
    if (design.tile.blocks() > 1)
      fail("the network strategy takes a layout of one block, not {}", design.tile.blocks());
    // Each pass pays for a fringe, and for the rest of its last run.
    coverRow(design, problem_, schedule_, design.access.fringe > 0 ? 2 * slots : slots, 1);
    design.entryBytes = entry;
    const int k = static_cast<int>(k_);
    const int scoreBytes = problem_.constant("renormalize") != 0 ? k * sumBytes_ / 2 : 0;
    design.sharedBytes = design.tile.rows() * (k * entry + sumBytes_ + scoreBytes) +
                         reduceScratchBytes(design.tile, k * entry) +
                         reduceScratchBytes(design.tile, sumBytes_) + kSharedSlack;
    addExpertGroups(design, problem_, target_);
    if (design.expertGroups)
      design.sharedBytes += design.tile.rows() * static_cast<int>(cols_ + groupsOf(problem_)) * keyBytes_;
    return design;
  }
};

}  // namespace

Design designNetwork(const Problem& problem, const Target& target, const Schedule& schedule) {
  return NetworkDesigner(problem, target, schedule).design();
}

}  // namespace xorlane
