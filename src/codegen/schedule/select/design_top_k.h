// The functions that design each of top-k's strategies. Each strategy has its own file, and design_top_k.cpp
// chooses among them.
#pragma once

#include "codegen/schedule/select/selection_sizes.h"

namespace xorlane {

/// A base class with the sizes that the strategies' rules use.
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
  int maxPlacesPerBlock() const { return maxPlacesPerBlockOf(problem_, target_); }

  /// Returns how many threads each row gets if every multiprocessor runs `each` threads. The result is small
  /// when rows are many.
  std::int64_t threadsPerRow(int each) const {
    return floorPow2(std::int64_t{target_.multiprocessors} * each / rows_);
  }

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

// Each function throws an ArgumentError with the reason if its strategy cannot take the call. Two strategies
// have more than one form, and return each form that can.
Design designNetwork(const Problem& problem, const Target& target, const Schedule& schedule);
std::vector<Design> designThreshold(const Problem& problem, const Target& target, const Schedule& schedule);
Design designRadix(const Problem& problem, const Target& target, const Schedule& schedule);
Design designBitonic(const Problem& problem, const Target& target, const Schedule& schedule);
Design designGrid(const Problem& problem, const Target& target, const Schedule& schedule);
std::vector<Design> designSieve(const Problem& problem, const Target& target, const Schedule& schedule);

/// Estimates the time of a Design's kernels on `rows` rows, in microseconds.
double estimateTopK(const Problem& problem, const Target& target, const Design& design, std::int64_t rows);

}  // namespace xorlane
