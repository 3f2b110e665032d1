// Where the words of the device's `Launch` lie. The printer and the launcher both ask here.
#pragma once

#include <algorithm>

#include "codegen/problem.h"

namespace xorlane {

/// The most row axes that a kernel for any length takes.
inline constexpr int kMaxRowAxes = 4;

class LaunchWords {
 public:
  static constexpr int kMost = 2 * kMaxOperands + 2 + kMaxRowAxes + kMaxOperands * (1 + kMaxRowAxes) + 5;

  LaunchWords() = default;
  explicit LaunchWords(const Problem& problem)
      : operands(operandsOf(problem)),
        numbers(std::max(static_cast<int>(problem.definition->spec.numbers.size()), 1)),
        strided(problem.launchStrides()),
        table(problem.isAnyLength ? colStride(operands) : 1),
        streams(table + (problem.with(SpecialShape::table) != 0 ? 4 : 0)),
        strides(streams + (problem.has(problem.definition->seeds) ? 1 : 0)),
        integers(strides + static_cast<int>(std::bit_width(strided))) {}

  // Indices among the integers. Only a kernel for any length has those after the first.
  static constexpr int kDiagonal = 0;  ///< The column that the first query meets.
  static constexpr int kEntries = 0;   ///< Of a gathered operand. No operation has both.
  static constexpr int kPlaces = 0;    ///< The k of a kernel for several. Likewise.
  static constexpr int kCols = 1;
  /// Row axes count from the innermost.
  static constexpr int rowExtent(int axis) { return 2 + axis; }
  static constexpr int colStride(int operand) { return 2 + kMaxRowAxes + operand * (1 + kMaxRowAxes); }
  static constexpr int rowStride(int operand, int axis) { return colStride(operand) + 1 + axis; }

  // How many there are of each.
  int operands = 0;
  int numbers = 0;
  OperandSet strided = 0;  ///< See `Problem::launchStrides`.
  int table = 0;           ///< The index of its two extents, which its two strides follow.
  int streams = 0;         ///< The index of the number of random streams that a seed has.
  int strides = 0;  ///< The index from which `strided` have their strides, each at its operand's place.
  int integers = 0;

 private:
  /// NVRTC may give a kernel whose parameters pass 128 bytes more registers, so top-k's rarer operands take
  /// no word unless the call has one.
  static int operandsOf(const Problem& problem) {
    constexpr int kUsual = 8;
    const int all = problem.definition->operandCount();
    return problem.definition->kernels && problem.given >> kUsual == 0 ? std::min(all, kUsual) : all;
  }
};

}  // namespace xorlane
