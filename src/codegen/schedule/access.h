// Decides how wide each operand's loads and stores can be, given the layout's vectors and the operand's
// alignment.
//
// A row that is not aligned keeps its wide accesses. For example, a row of 21 f32 that starts 4 bytes past a
// 16-byte boundary has a head of 3 single elements, 4 aligned vectors, and a tail of 2. If the operands are
// misaligned with each other, the vectors are aligned in an output, and the inputs are loaded in pieces.
#pragma once

#include "codegen/problem.h"
#include "layout/analysis/tile.h"

namespace xorlane {

struct Access {
  /// Whether a vector's elements are neighbouring columns, or belong to neighbouring rows.
  Along along = Along::cols;
  /// The elements in one of the layout's vectors.
  int vector = 1;
  /// Rows may start unaligned, so each row's vectors begin at the anchor's first aligned element.
  bool peelsHead = false;
  /// The operand in which the vectors are aligned: the lead, or an output that is misaligned with it.
  int anchor = kLead;
  /// Rows are read only up to their entry in `lengths`.
  bool endsAtLength = false;
  /// The number of subrows of each row, or 1 if rows are not folded. See folding.h.
  int folds = 1;
  /// The most edge elements that a row has, which are those in no whole vector.
  int edgeCols = 0;
  /// The elements to which each operand's vectors are aligned, and so that one load or store can always move.
  ByOperand<int> widths{};
  /// The elements that a thread holds as one vector. This exceeds the width for an input that is loaded in
  /// pieces: see device/tile/unaligned.cuh.
  ByOperand<int> joined{};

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
/// The operand that becomes the anchor if it is misaligned with the lead: the first contiguous output by
/// element, or else the lead itself.
int preferredAnchor(const Problem& problem);
/// Whether a row is so short that one thread reduces it, in an order that no stride changes.
bool isShortReduction(const Problem& problem);
/// The direction in which the lead operand's elements are nearest to each other in memory.
Along contiguousDim(const Problem& problem);
/// Whether a body has operands by element that are contiguous in different directions.
bool hasTransposedOperand(const Problem& problem);
/// The vector width, in elements, that a schedule should give its layout.
int usefulVector(const Problem& problem, Along along);

Access deriveAccess(const Problem& problem, const Tile& tile);
/// The vector width if a vector's rows lie `stride` apart in that operand, and otherwise 1.
int rowsAtStride(const Problem& problem, const Access& access, int operand, int stride);
/// The vector width if all the columns of a vector read the same element of that operand, and otherwise 1. A
/// group norm's weights are such an operand, since they broadcast along the pixels.
int colsAlike(const Problem& problem, const Access& access, int operand);
/// The first tensor of `problem` that is not aligned as `access` needs, if any.
std::optional<int> findMisaligned(const Problem& problem, const Access& access);

}  // namespace xorlane
