// Where the words of the device's `Launch` lie. The printer and the launcher both ask here.
#pragma once

#include <algorithm>

#include "codegen/problem.h"

namespace xorlane {

/// The most row axes that a kernel for any length takes.
inline constexpr int kMaxRowAxes = 4;

class LaunchWords {
 public:
  static constexpr int kMost = 2 * kMaxOperands + 2 + kMaxRowAxes + kMaxOperands * (1 + kMaxRowAxes);

  LaunchWords(const Definition& definition, bool isBounded)
      : operands(definition.operandCount()),
        numbers(std::max(static_cast<int>(definition.spec.numbers.size()), 1)),
        integers(isBounded ? colStride(operands) : 1) {}

  // Indices among the integers. Only a kernel for any length has more than the first.
  static constexpr int kDiagonal = 0;  ///< The column that the first query meets.
  static constexpr int kEntries = 0;   ///< Of a gathered operand. No operation has both.
  static constexpr int kCols = 1;
  /// Row axes count from the innermost.
  static constexpr int rowExtent(int axis) { return 2 + axis; }
  static constexpr int colStride(int operand) { return 2 + kMaxRowAxes + operand * (1 + kMaxRowAxes); }
  static constexpr int rowStride(int operand, int axis) { return colStride(operand) + 1 + axis; }

  // How many there are of each.
  const int operands;
  const int numbers;
  const int integers;
};

}  // namespace xorlane
