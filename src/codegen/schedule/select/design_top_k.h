// Top-k's strategies, each of which has a file of its own.
#pragma once

#include "codegen/schedule/select/selection_sizes.h"

namespace xorlane {

/// What their rules are written in.
class TopKDesigner {
 public:
  TopKDesigner(const Problem& problem, const Target& target, const Schedule& schedule)
      : problem_(problem),
        target_(target),
        schedule_(schedule),
        k_(problem.k),
        cols_(problem.colCount()),
        rows_(tuningRows(problem)),
        keyBytes_(keyBytesOf(problem)),
        sumBytes_(sumBytesOf(problem)),
        vector_(usefulVector(problem, Along::cols)) {}

 protected:
  int entryBytes(std::int64_t cols) const { return entryBytesOf(problem_, cols); }
  int maxBatch() const { return maxBatchOf(problem_, target_); }

  /// The threads that are busy if each multiprocessor has `each`, over the rows.
  std::int64_t threadsPerRow(int each) const {
    return floorPow2(std::int64_t{target_.multiprocessors} * each / rows_);
  }

  /// A multiple of four, as a sort needs.
  static int candidatesFor(int batch) { return (batch + batch / 2 + 32 + 3) / 4 * 4; }

  const Problem& problem_;
  const Target& target_;
  const Schedule& schedule_;
  const std::int64_t k_;
  const std::int64_t cols_;
  const std::int64_t rows_;
  const int keyBytes_;
  const int sumBytes_;
  const int vector_;
};

Design designNetwork(const Problem& problem, const Target& target, const Schedule& schedule);
Design designThreshold(const Problem& problem, const Target& target, const Schedule& schedule);
Design designRadix(const Problem& problem, const Target& target, const Schedule& schedule);
/// Whether it would read the row once, into registers.
bool radixHoldsRow(const Problem& problem, const Target& target);
Design designBitonic(const Problem& problem, const Target& target, const Schedule& schedule);
Design designSieve(const Problem& problem, const Target& target, const Schedule& schedule);
/// Whether k and the rows are within what the sieve strategy does well.
bool sieveReaches(const Problem& problem, const Target& target);
Design designGrid(const Problem& problem, const Target& target, const Schedule& schedule);
/// Whether k is too large for the strategies that also sum a row's exponentials to do well.
bool outgrowsBlock(const Problem& problem, const Target& target);
/// Whether a count of their passes says that the grid is twice as quick as blocks that each read a whole row.
bool gridBeatsRadix(const Problem& problem, const Target& target);

}  // namespace xorlane
