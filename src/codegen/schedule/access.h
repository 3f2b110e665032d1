// How wide each tensor's loads and stores can be, given the layout's vectors and the tensor's alignment.
#pragma once

#include "codegen/problem.h"
#include "layout/analysis/tile.h"

namespace xorlane {

struct Access {
  Along along = Along::cols;
  /// The elements in one of the layout's vectors.
  int vector = 1;
  /// Rows start anywhere, so each one's vectors begin at the input's first aligned element.
  bool peelsHead = false;
  /// Rows are read only up to their entry in `lengths`.
  bool endsAtLength = false;
  /// Down a narrow or odd inner dim, the columns that count as one of the tile's: see folding.h.
  int folds = 1;
  /// The most elements of a tile's row that are in no whole vector.
  int edgeCols = 0;
  ByOperand<int> widths{};

  /// The most elements of a row that are in whole vectors.
  std::int64_t bodyCols(const Problem& problem) const {
    return along == Along::rows ? problem.colCount() : problem.colCount() / vector * vector;
  }
};

inline int widestVector(const Problem& problem, int operand) {
  return kVectorBytes / sizeOf(problem.type(operand));
}
/// Whether a row's first few elements may be set apart, so that its vectors are aligned.
bool canPeel(const Problem& problem);
/// Whether a row is so short that one thread reduces it, in an order that no stride changes.
bool isShortReduction(const Problem& problem);
/// The direction in which the input's elements are nearest to each other.
Along contiguousDim(const Problem& problem);
/// The vector that a schedule should give its layout.
int usefulVector(const Problem& problem, Along along);

Access deriveAccess(const Problem& problem, const Tile& tile);
/// How many of a vector's rows lie `stride` apart in a tensor: all, or else 1.
int rowsAtStride(const Problem& problem, const Access& access, int operand, int stride);
/// The first tensor of `problem` that is not aligned as `access` needs, if any.
std::optional<int> findMisaligned(const Problem& problem, const Access& access);

}  // namespace xorlane
