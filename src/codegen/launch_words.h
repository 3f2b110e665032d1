// The layout of a kernel's parameter, `xl::Launch` in device/platform/arguments.cuh. After a fixed header it
// has words of 8 bytes: the operands' addresses, then the numbers, then the integers. The code that prints a
// kernel and the code that launches it both take their indices from here, so that they agree.
#pragma once

#include <algorithm>

#include "codegen/problem.h"

namespace xorlane {

/// The most row axes that an any-length kernel takes.
inline constexpr int kMaxRowAxes = 4;

class LaunchWords {
 public:
  /// A table has its two extents, and then its two strides.
  static constexpr int kTableWords = 4;
  /// An upper bound on the words of any kernel.
  static constexpr int kMost =
      2 * kMaxOperands + 2 + kMaxRowAxes + kMaxOperands * (2 + kMaxRowAxes + kTableWords) + 3;

  LaunchWords() = default;
  explicit LaunchWords(const Problem& problem)
      : operands(operandsOf(problem)),
        numbers(numbersOf(problem)),
        strided(problem.launchStrides()),
        settings(problem.launchSettings()),
        tables(problem.tables() | problem.with(SpecialShape::list) | problem.with(SpecialShape::vector)),
        firstTable(problem.isAnyLength     ? colStride(operands)
                   : problem.hasProducts() ? kCols + 1
                   : problem.hasSegments() ? kWindows + 1
                                           : 1),
        strides(firstStride(problem)),
        streams(std::max(strides + static_cast<int>(std::bit_width(strided)), 1)),
        bounds(streams + (problem.definition->seeds >= 0 ? 1 : 0)),
        integers(bounds + (problem.looksUpRows() ? 2 : 0)) {}

  // Indices among the integers. Integer 0 has four uses, and no operation has two of them. Only an
  // any-length kernel has the integers from `kCols` on, and a kernel of products has `kCols` itself.
  static constexpr int kDiagonal = 0;  ///< The column of the causal diagonal in the first query's row.
  static constexpr int kEntries = 0;   ///< The number of entries in the matrix that is gathered from.
  static constexpr int kPlaces = 0;    ///< The k of a kernel that takes any k.
  static constexpr int kFirstIndex =
      0;  ///< The index of a segment's first row, which the kernel sets itself.
  static constexpr int kCols = 1;
  /// A kernel of segments has `kCols`, and then their number, and the width and the number of its windows.
  static constexpr int kSegments = 2, kWindowWidth = 3, kWindows = 4;
  /// Row axes count from the innermost.
  static constexpr int rowExtent(int axis) { return 2 + axis; }
  static constexpr int colStride(int operand) { return 2 + kMaxRowAxes + operand * (1 + kMaxRowAxes); }
  static constexpr int rowStride(int operand, int axis) { return colStride(operand) + 1 + axis; }
  /// The first of the words of an operand in `tables`.
  int table(int operand) const {
    return firstTable + kTableWords * std::popcount(tables & (only(operand) - 1));
  }

  /// The number of addresses, and of numbers.
  int operands = 0;
  int numbers = 0;
  OperandSet strided = 0;  ///< See `Problem::launchStrides`.
  /// See `Problem::launchSettings`. Each has a null address if the call lacks it, and otherwise has its
  /// stride in place of its number.
  OperandSet settings = 0;
  OperandSet tables = 0;  ///< See `Problem::tables`.
  int firstTable = 0;
  int strides = 0;  ///< Operand i of `strided` has its outermost row stride at index `strides + i`.
  int streams = 0;  ///< The index of the number of random streams for each seed.
  /// If the kernel looks rows up: the index of the number of slots. The number of ragged rows follows.
  int bounds = 0;
  /// The number of integers.
  int integers = 0;

 private:
  /// `sample` has 232 bytes before its integers, and the H100 fetches the first 240 bytes of a parameter
  /// together. The logits' stride therefore takes integer 0, so that the first loads wait for no second
  /// fetch.
  int firstStride(const Problem& problem) const {
    if (problem.samples() && !problem.isAnyLength && problem.per(Per::diagonal) == 0 && tables == 0) return 0;
    return firstTable + kTableWords * std::popcount(tables);
  }

  /// On the H100, a kernel whose parameters pass 128 bytes reads them late and may take a few more registers.
  /// Top-k and the sampler therefore have words for only their first 8 operands, unless the call has a later
  /// one. The sampler's operands from `slots` on are left out in the same way.
  static int operandsOf(const Problem& problem) {
    constexpr int kUsual = 8;
    const int all = problem.definition->operandCount();
    if (const int slots = problem.definition->slots; slots >= 0 && problem.given >> slots == 0) return slots;
    return problem.definition->kernels && problem.given >> kUsual == 0 ? std::min(all, kUsual) : all;
  }

  /// The sampler's last number, the softcap, has no word while it is off.
  static int numbersOf(const Problem& problem) {
    const Definition& definition = *problem.definition;
    if (problem.samples() && problem.constant("hasSoftcap") == 0) return definition.settingCount;
    return std::max(static_cast<int>(definition.spec.numbers.size()), 1);
  }
};

}  // namespace xorlane
