// Checks the shapes of a call's tensors against the lead's, and merges the dims into a Problem's rows and
// columns.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "jit/call/call.h"
#include "jit/call/product_shapes.h"
#include "jit/call/sampler_views.h"
#include "jit/call/segment_shapes.h"
#include "jit/call/shapes.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr std::int64_t kMaxI32 = std::numeric_limits<std::int32_t>::max();
/// Each set has a persistent tile's row of its own, and a grid has at most 2^32 threads.
constexpr std::int64_t kMostSets = 1 << 16;

Word reducedDims(const Call& call, int rank) { return xorlane::reducedDims(call.name(), call.axes, rank); }

/// Appends `axis` as the innermost. It merges with the previous axis if every tensor is contiguous across the
/// two.
void append(AxisList& axes, const Axis& axis) {
  const auto continues = [&](std::int64_t outer, std::int64_t inner) { return outer == inner * axis.extent; };
  if (!axes.empty() && std::ranges::equal(axes.back().strides, axis.strides, continues)) {
    axes.back() = {axes.back().extent * axis.extent, axis.strides};
  } else {
    axes.push_back(axis);
  }
}

/// Sorts `axes` from index `first` on into the lead's memory order, and then merges them into `result`.
void merge(AxisList& axes, std::size_t first, AxisList& result) {
  const auto stride = [](const Axis& axis) { return -std::abs(axis.strides[kLead]); };
  // This is an insertion sort, because `std::stable_sort` allocates.
  for (std::size_t i = first; i < axes.size(); ++i) {
    std::rotate(std::ranges::upper_bound(axes.begin() + first, axes.begin() + i, stride(axes[i]), {}, stride),
                axes.begin() + i, axes.begin() + i + 1);
  }
  for (const Axis& axis : axes) append(result, axis);
  if (result.empty()) result.push_back({1, {}});
}

/// Whether there are several dims of rows, and the lead has a smaller stride along the first than along any
/// other dim.
bool isFirstRowDimNearest(const AxisList& rows, const AxisList& cols) {
  if (rows.size() < 2 || rows[0].extent < 2 || rows[0].strides[kLead] == 0) return false;
  const auto isFarther = [&](const Axis& axis) {
    return std::abs(axis.strides[kLead]) > std::abs(rows[0].strides[kLead]);
  };
  return std::all_of(rows.begin() + 1, rows.end(), isFarther) && std::ranges::all_of(cols, isFarther);
}

class Describer {
 public:
  Describer(const Call& call, const Tensors& tensors, const ConstTensorView& lead)
      : call_(call),
        definition_(*call.definition),
        tensors_(tensors),
        lead_(lead),
        reduced_(reducedDims(call, lead_.rank())) {
    for (const std::int64_t extent : lead_.shape()) dims_.push_back({extent, {}});
  }

  Problem describe() {
    Problem problem;  // With braces, GCC would clear all of its lists' storage.
    problem.definition = &definition_;
    problem.given = tensors_.given() | call_.diagonal;
    problem.constants = call_.constants;
    problem.batchInvariant = call_.batchInvariant;
    if (problem.hasSegments()) checkSegments(call_, problem);
    const bool needsOneAxis = problem.widestGroup() > 0 || call_.diagonal != 0 || definition_.kernels ||
                              problem.per(Per::place) != 0;
    if (needsOneAxis && std::popcount(reduced_) != std::min(lead_.rank(), 1))
      fail("{}: this call works along one axis, but {} are named", name(), std::popcount(reduced_));
    for (const int operand : Members(problem.packed())) {
      if (lead_.rank() == 0 || lead_.shape()[axisOf(call_, lead_)] % 2 != 0) {
        fail(
            "{}: `{}` has two columns in each byte, so the axis needs an even extent; the input has shape {}",
            name(), call_.nameOf(operand), lead_.shape());
      }
    }
    const OperandSet places =
        problem.per(Per::place) & (definition_.kernels ? definition_.required : ~OperandSet{0});
    if (places != 0) problem.k = findK(*Members(places));
    for (const int operand : Members(call_.diagonal)) {
      const int axis = axisOf(call_, lead_);
      if (problem.with(SpecialShape::sequence) != 0 && (axis == 0 || axis + 1 < lead_.rank()))
        fail("{}: the axis must be the last, with a dim of steps before it", name());
      if (axis == 0) fail("{}: `{}` needs a dim of queries before the axis", name(), call_.nameOf(operand));
      problem.types[operand] = DType::i64;
      dims_[axis - 1].strides[operand] = 1;
    }
    for (const int operand : Members(tensors_.given())) {
      const DType type = problem.types[operand] = tensors_[operand].dtype();
      problem.misalignments[operand] =
          reinterpret_cast<std::uintptr_t>(tensors_[operand].data()) % kVectorBytes / sizeOf(type);
      const Operand& spec = definition_.operand(operand);
      if (spec.special == SpecialShape::table) {
        checkTable(operand);
      } else if (spec.special == SpecialShape::vector) {
        checkVector(operand);
      } else if (spec.per == Per::table) {
        problem.misalignments[operand] = hasWholeVectors(operand) ? 0 : 1;
      } else if (spec.per == Per::lookup) {
        recordLookup(operand);
      } else if (spec.special != SpecialShape::byKey && spec.special != SpecialShape::offsets) {
        recordStrides(operand, problem);
      }
    }
    if (problem.hasProducts()) describeProducts(call_, tensors_, dims_, problem);
    mergeDims(problem);
    checkColumnIndices(problem);
    if (definition_.kernels) definition_.kernels->check(problem, call_.numbers);
    return problem;
  }

 private:
  std::string_view name() const { return call_.name(); }
  bool isReduced(int dim) const { return (reduced_ & bit(dim)) != 0; }

  std::int64_t findK(int operand) const {
    const ConstTensorView& places = tensors_[operand];
    if (places.rank() < lead_.rank() && !definition_.kernels) return 1;
    if (places.rank() != lead_.rank())
      fail("{}: `{}` has shape {}, but the input has {} dims", name(), call_.nameOf(operand), places.shape(),
           lead_.rank());
    return lead_.rank() == 0 ? 1 : places.shape()[axisOf(call_, lead_)];
  }

  /// Checks a lookup table's shape. Without the operand that picks a table row for each row of the call, row
  /// i uses the table's row i.
  void checkTable(int operand) const {
    const ConstTensorView& table = tensors_[operand];
    if (table.rank() != 1 && table.rank() != 2)
      fail("{}: `{}` has shape {}, but must have 1 or 2 dims", name(), call_.nameOf(operand), table.shape());
    const int chooser = operand + 1;
    if (table.rank() == 1 || (tensors_.given() & only(chooser)) != 0) return;
    if (lead_.rank() > 2 || table.shape()[0] != rowCountOf(call_, lead_)) {
      fail("{}: `{}` has shape {} for an input of shape {}, so `{}` must say which of its rows to take",
           name(), call_.nameOf(operand), table.shape(), lead_.shape(), call_.nameOf(chooser));
    }
  }

  /// Checks an operand with `Per::table`, and returns whether each of its rows is made of aligned vectors.
  bool hasWholeVectors(int operand) const {
    const ConstTensorView& table = tensors_[operand];
    if (table.rank() != 2)
      fail("{}: the table `{}` has shape {}, but must have 2 dims", name(), call_.nameOf(operand),
           table.shape());
    const std::int64_t bytes = (table.shape()[1] | table.strides()[0]) * sizeOf(table.dtype());
    return table.strides()[1] == 1 &&
           (reinterpret_cast<std::intptr_t>(table.data()) | bytes) % kVectorBytes == 0;
  }

  /// Checks a lookup's shape, and records its strides along the dims of rows.
  void recordLookup(int operand) {
    const ConstTensorView& lookup = tensors_[operand];
    if (lookup.rank() == 1) return;
    bool fits = lookup.rank() == lead_.rank() && std::has_single_bit(reduced_);
    for (int dim = 0; fits && dim < lead_.rank(); ++dim) {
      if (isReduced(dim)) continue;
      const bool isWhole = lookup.shape()[dim] == lead_.shape()[dim];
      fits = isWhole || lookup.shape()[dim] == 1;
      dims_[dim].strides[operand] = isWhole ? lookup.strides()[dim] : 0;
    }
    if (!fits) {
      fail(
          "{}: the lookup `{}` has shape {}, but must have 1 dim, or broadcast to {} along all dims but one "
          "axis",
          name(), call_.nameOf(operand), lookup.shape(), lead_.shape());
    }
  }

  /// A call with such an output numbers the elements of a matrix, row by row.
  void checkVector(int operand) const {
    if (lead_.rank() != 2 || !isReduced(1)) {
      fail("{}: `{}` must have 2 dims, with the axis last; its shape is {}", name(), call_.nameOf(kLead),
           lead_.shape());
    }
    const std::int64_t length = definition_.vectorLength(operand, lead_.size(), call_.constants);
    if (length > kMaxI32)
      fail("{}: `{}` would have {} elements; the most is 2^31 - 1", name(), call_.nameOf(operand), length);
    if (tensors_[operand].shape() != Dims{length}) {
      fail("{}: `{}` has shape {}, but for an input of shape {} it must have shape [{}]", name(),
           call_.nameOf(operand), tensors_[operand].shape(), lead_.shape(), length);
    }
  }

  /// Checks the operand's shape, and records its stride along each of the lead's dims in `dims_`.
  void recordStrides(int operand, const Problem& problem) {
    const ConstTensorView& tensor =
        operand == kLead && (problem.gathers() || problem.hasProducts()) ? lead_ : tensors_[operand];
    const Operand& spec = definition_.operand(operand);
    const bool broadcasts = (definition_.broadcasting & only(operand)) != 0;
    const Axes dims = leadDimsOf(spec, tensor.rank(), lead_.rank(), reduced_);
    const Word shared = sharedDimsOf(spec, reduced_);
    const Word steps = spec.lacksLastStep ? reduced_ >> 1 : 0;
    // Broadcasting one count or bitmask word to all tokens, or one draft token to all steps, can only be a
    // mistake.
    const bool isList = spec.special == SpecialShape::list;
    const bool isByToken =
        isList || spec.special == SpecialShape::bitmask || (spec.per == Per::element && definition_.kernels);
    const bool sumsRows = spec.per == Per::column && spec.written;
    const Word mayBroadcast = sumsRows     ? ~reduced_
                              : broadcasts ? ~steps & ~(isByToken || spec.isPacked() ? reduced_ : 0)
                                           : 0;
    const int missing = static_cast<int>(dims.size()) - tensor.rank();
    Dims wanted;
    bool fits = missing == 0 || (missing > 0 && broadcasts);
    bool lacksExtent = false;
    for (int own = -missing; const int dim : dims) {
      const std::int64_t whole =
          (shared & bit(dim)) != 0 ? 1 : lead_.shape()[dim] - ((steps & bit(dim)) != 0 ? 1 : 0);
      const std::int64_t extent = own < 0 ? 1 : tensor.shape()[own];
      const bool hasItems = isList && isReduced(dim);  // Their number and their stride come with the launch.
      wanted.push_back(hasItems ? extent : isReduced(dim) ? problem.extentAlong(operand, whole) : whole);
      if (extent != wanted.back()) {
        fits &= extent == 1 && (mayBroadcast & bit(dim)) != 0;
        lacksExtent |= extent == 1 && (mayBroadcast & bit(dim)) == 0;
      } else if (own >= 0 && (shared & bit(dim)) == 0 && !hasItems &&
                 !(sumsRows && !isReduced(dim) && extent == 1)) {
        dims_[dim].strides[operand] = tensor.strides()[own];
      }
      ++own;
    }
    if (!fits) {
      fail("{}: `{}` has shape {}, but for an input of shape {} it must {} {}", name(), spec.name,
           tensor.shape(), lead_.shape(), broadcasts && !lacksExtent ? "broadcast to" : "have shape", wanted);
    }
    if (missing > 0 && (spec.spansRow() || spec.per == Per::place || isByToken))
      refuseIfAmbiguous(operand, dims, wanted);
  }

  /// Broadcasting aligns an array with the last dims, but an array that describes requests is often meant for
  /// the first. For scores of 2 x 2 x 4, `lengths` of shape [2] could be by sequence or by head, and a guess
  /// would give one request another's length. `wanted` is the operand's full shape, along the lead's `dims`.
  void refuseIfAmbiguous(int operand, const Axes& dims, const Dims& wanted) const {
    const Dims& given = tensors_[operand].shape();
    const std::size_t missing = dims.size() - given.size();
    Dims alongLast;
    Dims rowExtents;
    for (std::size_t i = 0; i < dims.size(); ++i) {
      alongLast.push_back(i < missing ? 1 : given[i - missing]);
      if (i >= missing && !isReduced(dims[i])) rowExtents.push_back(alongLast.back());
    }
    Dims alongFirst = alongLast;
    for (std::size_t i = 0, next = 0; i < dims.size(); ++i) {
      if (isReduced(dims[i])) continue;
      alongFirst[i] = next < rowExtents.size() ? rowExtents[next++] : 1;
      if (alongFirst[i] != 1 && alongFirst[i] != wanted[i]) return;
    }
    if (alongFirst == alongLast) return;
    fail(
        "{}: `{}` has shape {}, which for an input of shape {} could mean {} or {}; give it one of those "
        "shapes",
        name(), call_.nameOf(operand), given, lead_.shape(), alongFirst, alongLast);
  }

  /// Orders and merges the rows of a call with an output by column that keeps some dims of rows. The summed
  /// dims come first, so that row i belongs to the set i % sets, as device/row/column_sums.cuh needs.
  void mergeSets(Problem& problem, OperandSet keeping) const {
    AxisList summed;
    AxisList kept;
    bool isInOrder = true;
    for (int dim = 0; dim < lead_.rank(); ++dim) {
      const Axis& axis = dims_[dim];
      if (isReduced(dim) || axis.extent == 1) continue;
      const auto keeps = [&](int output) { return tensors_[output].shape()[dim] != 1; };
      const int first = *Members(keeping);
      for (const int output : Members(keeping)) {
        if (keeps(output) != keeps(first)) {
          fail("{}: `{}` and `{}` have shapes {} and {}, but must keep the same dims of rows, or none",
               name(), call_.nameOf(first), call_.nameOf(output), tensors_[first].shape(),
               tensors_[output].shape());
        }
      }
      isInOrder &= keeps(first) || kept.empty();
      (keeps(first) ? kept : summed).push_back(axis);
    }
    if (definition_.spec.usesRowIndex && !isInOrder)
      fail("{}: with `usesRowIndex`, the dims that `{}` keeps must follow the summed ones", name(),
           call_.nameOf(*Members(keeping)));
    if (std::ranges::count(kept, 0, &Axis::extent) > 0) {
      kept = {{0, {}}};
      for (const int output : Members(keeping)) kept[0].strides[output] = 1;
      summed = {{0, {}}};
    }
    // A sum over no rows still needs a kernel, to write zeros.
    if (std::ranges::count(summed, 0, &Axis::extent) > 0) summed = {{0, {}}};
    merge(summed, summed.size(), problem.rows);
    for (const Axis& axis : kept) append(problem.rows, axis);
    if (problem.sets() > kMostSets)
      fail("{}: `{}` has {} sums for each column; the most is {}", name(), call_.nameOf(*Members(keeping)),
           problem.sets(), kMostSets);
  }

  /// The outputs by column that keep a dim of rows.
  OperandSet outputsWithSets(const Problem& problem) const {
    OperandSet found = 0;
    for (const int output : Members(problem.outputs(Per::column))) {
      const ConstTensorView& sums = tensors_[output];
      for (int dim = 0; sums.rank() == lead_.rank() && dim < sums.rank(); ++dim)
        found |= !isReduced(dim) && sums.shape()[dim] != 1 ? only(output) : 0;
    }
    return found;
  }

  void mergeDims(Problem& problem) const {
    // The outermost row dim stays, even with extent 1, so that its extent does not change the kernel.
    AxisList rows;
    AxisList cols;
    bool hasEmptyRows = false;
    bool hasNoRows = false;
    for (int dim = 0; dim < lead_.rank(); ++dim) {
      const bool isCol = isReduced(dim);
      const bool isLeading = !isCol && rows.empty();
      hasEmptyRows |= isCol && dims_[dim].extent == 0;
      hasNoRows |= !isCol && !isLeading && dims_[dim].extent == 0;
      // The dim of the queries stays too, so that the innermost rows always share their keys.
      const bool isOfProducts = problem.hasProducts() && dim + 2 >= lead_.rank();
      if (dims_[dim].extent != 1 || isLeading || isOfProducts ||
          (isCol && (problem.k > 1 || problem.gathers() || problem.hasSegments())))
        (isCol ? cols : rows).push_back(dims_[dim]);
    }
    if (hasEmptyRows && cols.size() > 1) cols = {{0, {}}};
    // A sum over no rows still needs a kernel, to write zeros.
    if (hasNoRows && problem.outputs(Per::column) != 0) rows = {{0, {}}};
    const bool mayReorder = definition_.spec.ignoresColumnOrder && !call_.batchInvariant;
    // A row's index picks its random numbers and its step in a sequence, so the sampler keeps its rows in the
    // caller's order. So does a gather, whose entries' elements must stay the innermost dim.
    const bool keepsOrder =
        definition_.seeds >= 0 || definition_.spec.usesRowIndex || problem.gathers() || problem.hasProducts();
    if (const OperandSet keeping = outputsWithSets(problem); keeping != 0) {
      mergeSets(problem, keeping);
    } else {
      problem.hasFirstDimInside = !keepsOrder && !problem.hasSegments() && isFirstRowDimNearest(rows, cols);
      merge(rows, keepsOrder ? rows.size() : problem.hasFirstDimInside ? 0 : 1, problem.rows);
    }
    merge(cols, mayReorder ? 0 : cols.size(), problem.cols);
  }

  void checkColumnIndices(const Problem& problem) const {
    for (const int operand : Members(problem.given & definition_.written)) {
      if (definition_.operand(operand).types != Types::columnIndex) continue;
      const std::int64_t cols = problem.colCount();
      if (cols == 0 && !problem.hasSegments()) fail("{}: an empty axis has no index to give", name());
      if (problem.type(operand) == DType::i32 && cols - 1 > kMaxI32)
        fail("{}: rows of {} elements need i64 indices", name(), cols);
    }
  }

  const Call& call_;
  const Definition& definition_;
  const Tensors& tensors_;
  const ConstTensorView& lead_;
  const Word reduced_;
  AxisList dims_;
};

}  // namespace

Problem describe(const Call& call, const Tensors& tensors) {
  if (const int keys = call.definition->productKeys; keys >= 0)
    return Describer(call, tensors, productsView(call.name(), tensors[kLead], tensors[keys], call.axes))
        .describe();
  if (call.definition->segmentOffsets >= 0) {
    const SegmentViews views(call, tensors);
    Problem problem = Describer(call, views.tensors(), tensors[kLead]).describe();
    problem.segments = views.segments();
    return problem;
  }
  if (call.definition->operand(kLead).isPacked())
    return Describer(call, tensors, unpackedView(call.name(), tensors[kLead], call.axes)).describe();
  if (SamplerViews::areNeeded(call, tensors)) {
    const SamplerViews views(call, tensors);
    return Describer(call, views.tensors(), views.tensors()[kLead]).describe();
  }
  const int gather = call.definition->gather;
  if (gather < 0 || (tensors.given() & only(gather)) == 0)
    return Describer(call, tensors, tensors[kLead]).describe();
  const ConstTensorView lead = gatheredView(call.name(), tensors[kLead], tensors[gather].shape(), call.axes);
  return Describer(call, tensors, lead).describe();
}

int axisOf(const Call& call, const ConstTensorView& lead) {
  return std::max(bitWidth(reducedDims(call, lead.rank())) - 1, 0);
}

bool keepsFirstDim(const Call& call, const ConstTensorView& lead) {
  return lead.rank() > 0 && (reducedDims(call, lead.rank()) & 1) == 0;
}

std::int64_t rowCountOf(const Call& call, const ConstTensorView& lead) {
  const Word reduced = reducedDims(call, lead.rank());
  std::int64_t count = 1;
  for (int dim = 0; dim < lead.rank(); ++dim) count *= (reduced & bit(dim)) != 0 ? 1 : lead.shape()[dim];
  return count;
}

}  // namespace xorlane
