#include "codegen/schedule/access.h"

#include <cstdlib>

#include "codegen/schedule/folding.h"
#include "codegen/schedule/tiling.h"

namespace xorlane {
namespace {

/// In a row of fewer vectors than this, the edge elements would cost more than the wide accesses save.
constexpr int kFewestVectorsToPeel = 4;
constexpr int kMostShortCols = 16;

/// The widest vector, up to `widest`, that leaves a row no tail.
int dividingVector(const Problem& problem, int widest) {
  const std::int64_t multiples = problem.colCount() | widest;
  return static_cast<int>(multiples & -multiples);
}

const Axis& innerAxis(const Problem& problem, Along along) {
  return (along == Along::rows ? problem.rows : problem.cols).back();
}

/// The widest vector, up to `limit` elements, whose elements are neighbours in the operand's memory.
int contiguousWidth(const Problem& problem, int operand, Along along, int limit) {
  if (innerAxis(problem, along).strides[operand] != 1 || (problem.per(Per::group) & only(operand)) != 0)
    return 1;
  if (along == Along::cols && operand == kLead && problem.gathers()) return 1;
  return std::min(limit, widestVector(problem, operand));
}

/// The widest access, up to `limit` elements, that is contiguous and aligned in every row. If heads are
/// peeled so that the operand `peeled` is aligned, another's alignment is that of its distance from that one.
int alignedWidth(const Problem& problem, int operand, Along along, std::optional<int> peeled, int limit) {
  if (!peeled && problem.hasStarts()) return 1;
  if ((problem.per(Per::table) & only(operand)) != 0) {
    const bool isWide = along == Along::cols && !peeled && problem.misalignments[operand] == 0;
    return isWide ? std::min(limit, widestVector(problem, operand)) : 1;
  }
  const Axis& inner = innerAxis(problem, along);
  std::int64_t multiples = contiguousWidth(problem, operand, along, limit);
  if (peeled) multiples |= widestVector(problem, *peeled);
  multiples |= problem.misalignments[operand] - (peeled ? problem.misalignments[*peeled] : 0);
  for (const AxisList* axes : {&problem.rows, &problem.cols}) {
    for (const Axis& axis : *axes) {
      if (&axis == &inner) continue;
      multiples |= axis.strides[operand] - (peeled ? axis.strides[*peeled] : 0);
      if (problem.isOutOfStep(operand)) multiples |= axis.strides[operand];
    }
  }
  // Only the last vector along the columns may be incomplete, since its elements become edge elements.
  if (along == Along::rows || problem.cols.size() > 1) multiples |= inner.extent;
  return static_cast<int>(multiples & -multiples);
}

bool isAligned(const Problem& problem, int operand, std::optional<int> peeled, int vector) {
  return alignedWidth(problem, operand, Along::cols, peeled, vector) ==
         contiguousWidth(problem, operand, Along::cols, vector);
}

/// Narrow stores each write part of a sector to the L2 cache, whereas the L1 cache serves narrow loads. So an
/// output keeps its vectors, at the expense of the inputs.
int anchorFor(const Problem& problem, int vector) {
  const int preferred = preferredAnchor(problem);
  return isAligned(problem, preferred, kLead, vector) ? kLead : preferred;
}

int alignedWidth(const Problem& problem, int operand, const Access& access, int limit) {
  return alignedWidth(problem, operand, access.along,
                      access.peelsHead ? std::optional(access.anchor) : std::nullopt, limit);
}

/// Elements that would each take part of a register are joined into whole vectors. Wider accesses already
/// fill their registers, so joining them would only add instructions.
int joinedWidth(const Problem& problem, int operand, const Access& access) {
  const int width = access.widths[operand];
  const bool joins =
      access.along == Along::cols && problem.cols.size() == 1 &&
      (problem.tiled() & ~problem.definition->written & ~problem.packed() & only(operand)) != 0 &&
      width * sizeOf(problem.type(operand)) < 4;
  return joins ? contiguousWidth(problem, operand, access.along, access.vector) : width;
}

/// The vectors follow the lead, unless the layout has vectors only along the columns, and another operand can
/// use those.
Along directionOfVectors(const Problem& problem, const Tile& tile) {
  if (tile.rows() == 1 || contiguousDim(problem) == Along::cols) return Along::cols;
  const bool suitsOthers =
      hasTransposedOperand(problem) && tile.vectorWidth(Along::rows, 2) < tile.vectorWidth(Along::cols, 2);
  return suitsOthers ? Along::cols : Along::rows;
}

}  // namespace

bool hasTransposedOperand(const Problem& problem) {
  const auto liesAcrossRows = [&](int operand) {
    const std::int64_t rowStride = std::abs(problem.rows.back().strides[operand]);
    return problem.rows.back().extent > 1 && rowStride < std::abs(problem.cols.back().strides[operand]);
  };
  OperandSet transposed = 0;
  for (const int operand : Members(problem.definition->kernels ? 0 : problem.per(Per::element))) {
    const bool varies =
        problem.rows.back().strides[operand] != 0 && problem.cols.back().strides[operand] != 0;
    if (varies && liesAcrossRows(operand) != liesAcrossRows(kLead)) transposed |= only(operand);
  }
  return transposed != 0;
}

bool canPeel(const Problem& problem) {
  return !problem.batchInvariant && !problem.pinsColumns() && problem.cols.size() == 1 &&
         problem.cols[0].strides[kLead] == 1;
}

int preferredAnchor(const Problem& problem) {
  if (!canPeel(problem) || problem.definition->kernels) return kLead;
  for (const int operand : Members(problem.outputs(Per::element))) {
    if (problem.cols[0].strides[operand] == 1) return operand;
  }
  return kLead;
}

bool isShortReduction(const Problem& problem) {
  return problem.colCount() <= kMostShortCols && !problem.revisits() && !problem.definition->kernels &&
         !problem.sharesOrder() && problem.widestGroup() == 0 &&
         !(problem.isAnyLength && problem.batchInvariant);
}

Along contiguousDim(const Problem& problem) {
  const Axis& row = problem.rows.back();
  const Axis& col = problem.cols.back();
  const std::int64_t rowStride = std::abs(row.strides[kLead]);
  // With several axes, a row lies in runs of `col.extent` elements. Lanes along the row would fetch a sector
  // for each run, whereas lanes on adjacent rows fetch a run once for each of its elements.
  const bool hasShortRuns = problem.cols.size() > 1 && rowStride == col.extent && col.extent < kSectorBytes &&
                            col.extent * col.extent * sizeOf(problem.type(kLead)) <= kSectorBytes;
  const bool rowsAreNearer =
      col.extent == 1 || hasShortRuns || (rowStride != 0 && rowStride < std::abs(col.strides[kLead]));
  return row.extent > 1 && rowsAreNearer && (!problem.batchInvariant || isShortReduction(problem))
             ? Along::rows
             : Along::cols;
}

int usefulVector(const Problem& problem, Along along) {
  const int widest = widestVector(problem, kLead);
  if (along == Along::rows)
    return problem.endsAtLength() ? 1 : alignedWidth(problem, kLead, along, std::nullopt, widest);
  const std::int64_t cols = problem.colCount();
  const int dividing = dividingVector(problem, widest);
  const bool isLong = cols >= std::int64_t{kFewestVectorsToPeel} * widest;
  // The layout fixes the order of a sum, so a batch-invariant layout must not depend on the row's address.
  if (problem.batchInvariant || problem.widestGroup() > 0) return dividing;
  if (isLong && canPeel(problem)) return widest;
  return alignedWidth(problem, anchorFor(problem, widest), along, std::nullopt, isLong ? widest : dividing);
}

Access deriveAccess(const Problem& problem, const Tile& tile) {
  Access access{.along = directionOfVectors(problem, tile), .endsAtLength = problem.endsAtLength()};
  const bool alongRows = access.along == Along::rows;
  access.vector =
      alongRows && access.endsAtLength ? 1 : tile.vectorWidth(access.along, widestVector(problem, kLead));
  if (!alongRows) {
    // Groups allow no tail, because the tail's threads would not be those that hold the rest of its group.
    if (problem.widestGroup() > 0)
      access.vector = problem.isAnyLength ? 1 : dividingVector(problem, access.vector);
    access.anchor = anchorFor(problem, access.vector);
    access.peelsHead = canPeel(problem) && !isAligned(problem, access.anchor, std::nullopt, access.vector);
    const int longestEdge = access.vector - 1;
    const int tail = access.peelsHead || access.endsAtLength || problem.isAnyLength
                         ? longestEdge
                         : static_cast<int>(problem.colCount() % access.vector);
    access.edgeCols = (access.peelsHead ? longestEdge : 0) + tail;
  }
  for (const int operand : Members(problem.given)) {
    const bool hasVectors = ((problem.tiled() | problem.per(Per::table)) & only(operand)) != 0;
    const int packing = !alongRows && problem.definition->operand(operand).isPacked() ? 2 : 1;
    access.widths[operand] =
        hasVectors ? alignedWidth(problem, operand, access, std::max(access.vector / packing, 1)) : 1;
    access.joined[operand] = joinedWidth(problem, operand, access);
  }
  return access;
}

int rowsAtStride(const Problem& problem, const Access& access, int operand, int stride) {
  // A vector's rows are sure to lie within one dim only if the lead operand is loaded in whole vectors.
  const bool isWhole =
      access.along == Along::rows && access.widths[kLead] == access.vector && access.folds == 1;
  return isWhole && problem.rows.back().strides[operand] == stride ? access.vector : 1;
}

int colsAlike(const Problem& problem, const Access& access, int operand) {
  const Axis& inner = problem.cols.back();
  const OperandSet inputs = (problem.inputs(Per::element) | problem.inputs(Per::column)) & ~only(kLead);
  const bool isShared = access.along == Along::cols && !problem.definition->kernels &&
                        (inputs & only(operand)) != 0 && inner.strides[operand] == 0 &&
                        (problem.cols.size() == 1 || inner.extent % access.vector == 0);
  return isShared ? access.vector : 1;
}

std::optional<int> findMisaligned(const Problem& problem, const Access& access) {
  if (access.folds > 1) return foldsOf(problem) == access.folds ? std::nullopt : std::optional(kLead);
  for (const int operand : Members(problem.given)) {
    const int width = access.widths[operand];
    if (width <= 1) continue;
    // The queries and keys of products have their vectors along the depth.
    if (problem.hasProducts() ? problem.misalignments[operand] != 0
                              : alignedWidth(problem, operand, access, width) < width)
      return operand;
  }
  return std::nullopt;
}

}  // namespace xorlane
