#pragma once

#include <string>
#include <string_view>

#include "codegen/problem.h"
#include "xorlane/schedule.h"

namespace xorlane {

/// The key of a kernel in memory. It holds all that `generate` depends on, as bytes, so that a warm call need
/// not generate any source. Row counts that get the same schedule get the same key. Reusing a ProblemKey
/// avoids an allocation.
class ProblemKey {
 public:
  void assign(const Problem& problem, const Schedule& schedule, int clusterLimit);

  const std::string& bytes() const { return bytes_; }
  /// The part of the key that is the same for every row count.
  std::string_view withoutRowCount() const { return std::string_view(bytes_).substr(0, rowCountAt_); }
  /// The part that is also the same for every shape, alignment and cluster limit: the operation, its types
  /// and constants, k, and the caller's schedule.
  std::string_view kind() const { return std::string_view(bytes_).substr(0, shapeAt_); }

 private:
  void assignExactly(const Problem& problem, const Schedule& schedule, int clusterLimit);

  std::string bytes_;
  std::size_t shapeAt_ = 0;
  std::size_t rowCountAt_ = 0;
};

}  // namespace xorlane
