#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "jit/call/call.h"
#include "layout/bits.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr std::int64_t kMaxI32 = std::numeric_limits<std::int32_t>::max();

/// A bit for each reduced dim. A scalar counts as a vector of one element.
Word reducedDims(const Call& call, int rank) {
  if (!call.axes) return lowMask(rank);
  const int limit = std::max(rank, 1);
  Word dims = 0;
  for (const int axis : *call.axes) {
    if (axis < -limit || axis >= limit)
      fail("{}: axis {} is out of range for a tensor of {} dims", call.operation.name(), axis, rank);
    const Word dim = bit(axis < 0 ? axis + limit : axis);
    if ((dims & dim) != 0) fail("{}: axis {} is named twice", call.operation.name(), axis);
    dims |= dim;
  }
  return dims & lowMask(rank);
}

/// Appends `axis` as the innermost, merged with the last one if every tensor steps over both alike.
void append(AxisList& axes, const Axis& axis) {
  const auto continues = [&](std::int64_t outer, std::int64_t inner) { return outer == inner * axis.extent; };
  if (!axes.empty() && std::ranges::equal(axes.back().strides, axis.strides, continues)) {
    axes.back() = {axes.back().extent * axis.extent, axis.strides};
  } else {
    axes.push_back(axis);
  }
}

/// Puts `axes` in the input's memory order, from `first` on, and merges them.
AxisList merged(AxisList axes, std::size_t first) {
  const auto stride = [](const Axis& axis) { return -std::abs(axis.strides[xl::kInput]); };
  for (std::size_t i = first; i < axes.size(); ++i) {  // An insertion sort: stable, and with no allocation.
    std::rotate(std::ranges::upper_bound(axes.begin() + first, axes.begin() + i, stride(axes[i]), {}, stride),
                axes.begin() + i, axes.begin() + i + 1);
  }
  AxisList result;
  for (const Axis& axis : axes) append(result, axis);
  if (result.empty()) result.push_back({1, {}});
  return result;
}

class Describer {
 public:
  Describer(const Call& call, const Tensors& tensors)
      : call_(call),
        tensors_(tensors),
        input_(*tensors[xl::kInput]),
        reduced_(reducedDims(call, input_.rank())) {
    for (const std::int64_t extent : input_.shape()) dims_.push_back({extent, {}});
  }

  Problem describe() {
    Problem problem;  // With braces, GCC would clear all of its lists' storage.
    problem.operation = call_.operation;
    if (problem.operation.kind == Kind::topK) problem.k = findK();
    for (int i = 0; i < xl::kQueries; ++i) {
      if (tensors_[i] == nullptr) continue;
      const DType type = tensors_[i]->dtype();
      problem.types[i] = type;
      problem.phases[i] = static_cast<int>(reinterpret_cast<std::uintptr_t>(tensors_[i]->data()) %
                                           kVectorBytes / sizeOf(type));
      lay(static_cast<Role>(i), problem.k);
    }
    if (call_.causal) {
      const int axis = axisOf(call_, input_);
      if (axis == 0) fail("{}: causal masking needs a dim of queries before the axis", name());
      problem.types[xl::kQueries] = DType::i64;
      dims_[axis - 1].strides[xl::kQueries] = 1;
    }

    // The outermost row dim stays, even with extent 1, so that its extent does not change the kernel.
    AxisList rows;
    AxisList cols;
    bool hasEmptyRows = false;
    for (int dim = 0; dim < input_.rank(); ++dim) {
      const bool isCol = isReduced(dim);
      hasEmptyRows |= isCol && dims_[dim].extent == 0;
      const bool isLeading = !isCol && rows.empty();
      if (dims_[dim].extent != 1 || isLeading || (isCol && problem.k > 1))
        (isCol ? cols : rows).push_back(dims_[dim]);
    }
    const bool orderMatters = problem.operation.findsIndex() || problem.operation.custom != nullptr ||
                              problem.operation.batchInvariant;
    if (hasEmptyRows && cols.size() > 1) cols = {{0, {}}};
    problem.rows = merged(rows, 1);
    problem.cols = merged(cols, orderMatters ? cols.size() : 0);
    checkCounts(problem);
    return problem;
  }

 private:
  std::string_view name() const { return call_.operation.name(); }
  bool isReduced(int dim) const { return (reduced_ & bit(dim)) != 0; }

  std::int64_t findK() const {
    const ConstTensorView& indices = *tensors_[xl::kIndices];
    if (indices.rank() != input_.rank())
      fail("topK: `indices` has shape {}, but the input has {} dims", indices.shape(), input_.rank());
    return input_.rank() == 0 ? 1 : indices.shape()[axisOf(call_, input_)];
  }

  /// Finds the tensor's stride along each of the input's dims.
  void lay(Role role, std::int64_t k) {
    const ConstTensorView& tensor = *tensors_[role];
    const bool perRow = role == xl::kLogSumExp || role == xl::kLengths || role == xl::kScales ||
                        (role == xl::kOutput && call_.operation.kind == Kind::reduce);
    const bool perPlace = call_.operation.kind == Kind::topK && role <= xl::kIndices;
    const bool alongAxis = role >= xl::kWeights && role <= xl::kPayload && tensor.rank() == 1;
    const bool broadcasts = role >= xl::kMask && role != xl::kGradient;

    Dims wanted;
    Dims dims;
    for (int dim = 0; dim < input_.rank(); ++dim) {
      if (isReduced(dim) ? perRow && tensor.rank() != input_.rank() : alongAxis) continue;
      wanted.push_back(isReduced(dim) && perRow ? 1 : isReduced(dim) && perPlace ? k : input_.shape()[dim]);
      dims.push_back(dim);
    }
    const int missing = static_cast<int>(wanted.size()) - tensor.rank();
    bool fits = missing == 0 || (missing > 0 && broadcasts);
    for (int i = 0; fits && i < tensor.rank(); ++i) {
      const std::int64_t extent = tensor.shape()[i];
      const auto dim = static_cast<int>(dims[i + missing]);
      fits = extent == wanted[i + missing] || (broadcasts && extent == 1);
      if (extent == wanted[i + missing] && !(perRow && isReduced(dim)))
        dims_[dim].strides[role] = tensor.strides()[i];
    }
    if (!fits) {
      fail("{}: `{}` has shape {}, but for an input of shape {} it must {} {}", name(), nameOf(role),
           tensor.shape(), input_.shape(), broadcasts ? "broadcast to" : "have shape", wanted);
    }
  }

  void checkCounts(const Problem& problem) const {
    const std::int64_t cols = problem.colCount();
    const bool findsIndex = problem.operation.findsIndex();
    if (findsIndex && cols == 0) fail("{}: an empty axis has no index to give", name());
    if (problem.k > cols && !problem.has(xl::kLengths)) {
      fail("topK: k is {}, but rows have only {} elements; with `lengths`, short rows are padded", problem.k,
           cols);
    }
    if (problem.k > kMaxI32 / 2) fail("topK: k is {}; the most is {}", problem.k, kMaxI32 / 2);
    if (problem.k == 0 && problem.has(xl::kLogSumExp)) fail("topK: `logSumExp` needs a k of 1 or more");
    const Role index = findsIndex ? xl::kOutput : xl::kIndices;
    if (problem.type(index) == DType::i32 && !problem.has(xl::kPayload) && cols - 1 > kMaxI32) {
      fail("{}: rows of {} elements need i64 indices", name(), cols);
    }
  }

  const Call& call_;
  const Tensors& tensors_;
  const ConstTensorView& input_;
  const Word reduced_;
  AxisList dims_;
};

}  // namespace

Problem describe(const Call& call, const Tensors& tensors) { return Describer(call, tensors).describe(); }

int axisOf(const Call& call, const ConstTensorView& input) {
  return std::max(bitWidth(reducedDims(call, input.rank())) - 1, 0);
}

bool keepsFirstDim(const Call& call, const ConstTensorView& input) {
  return input.rank() > 0 && (reducedDims(call, input.rank()) & 1) == 0;
}

std::int64_t rowCountOf(const Call& call, const ConstTensorView& input) {
  const Word reduced = reducedDims(call, input.rank());
  std::int64_t count = 1;
  for (int dim = 0; dim < input.rank(); ++dim) count *= (reduced & bit(dim)) != 0 ? 1 : input.shape()[dim];
  return count;
}

}  // namespace xorlane
