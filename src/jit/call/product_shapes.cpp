#include "jit/call/product_shapes.h"

#include <fmt/ranges.h>

#include <utility>

#include "codegen/product_operands.h"
#include "codegen/schedule/product/product_layouts.h"
#include "jit/call/shapes.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// The extent of the dim that is `back` dims from the end, as broadcasting aligns them.
std::int64_t extentFromEnd(const ConstTensorView& tensor, int back) {
  return back <= tensor.rank() ? tensor.shape()[tensor.rank() - back] : 1;
}
std::int64_t strideFromEnd(const ConstTensorView& tensor, int back) {
  return back <= tensor.rank() ? tensor.strides()[tensor.rank() - back] : 0;
}

/// Records the strides of the keys or their bias, whose dim of keys is `keysBack` dims from the end.
void recordByKey(const ConstTensorView& tensor, int operand, int keysBack, AxisList& dims) {
  dims.back().strides[operand] = strideFromEnd(tensor, keysBack);
  for (int outer = 1; outer + 2 <= std::ssize(dims); ++outer) {
    if (extentFromEnd(tensor, keysBack + outer) != 1)
      dims[dims.size() - 2 - outer].strides[operand] = strideFromEnd(tensor, keysBack + outer);
  }
}

void checkBias(const Call& call, const ConstTensorView& bias, const AxisList& dims) {
  Dims wanted;
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    if (dim + 2 != dims.size()) wanted.push_back(dims[dim].extent);
  }
  bool fits = bias.rank() >= 1 && bias.rank() <= std::ssize(wanted);
  for (int back = 1; fits && back <= bias.rank(); ++back)
    fits = extentFromEnd(bias, back) == wanted[wanted.size() - back] ||
           (back > 1 && extentFromEnd(bias, back) == 1);
  if (!fits)
    fail("{}: the products' bias has shape {}, but must have a value for each key: {}", call.name(),
         bias.shape(), wanted);
}

}  // namespace

ConstTensorView productsView(std::string_view who, const ConstTensorView& queries,
                             const ConstTensorView& keys, const std::optional<Axes>& axes) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds)
      fail("{}: the queries have shape {} and the keys {}, but {}", who, queries.shape(), keys.shape(), what);
  };
  require(queries.rank() >= 2 && keys.rank() >= 2,
          "each needs a dim that counts its vectors, and then the depth");
  require(queries.shape().back() == keys.shape().back(), "their last dims must be equal");
  const int rank = std::max(queries.rank(), keys.rank());
  Dims shape;
  Dims strides;
  for (int back = rank; back >= 2; --back) {
    const std::int64_t own = extentFromEnd(queries, back);
    const std::int64_t other = back > 2 ? extentFromEnd(keys, back) : 1;
    require(own == other || own == 1 || other == 1, "their dims of batches must broadcast");
    shape.push_back(own == 1 ? other : own);
    strides.push_back(own == shape.back() ? strideFromEnd(queries, back) : 0);
  }
  shape.push_back(extentFromEnd(keys, 2));
  strides.push_back(0);
  require(shape.back() <= kMostKeys, "a batch may have only 2^30 keys");
  if (reducedDims(who, axes, rank) != bit(rank - 1))
    fail("{}: with products, the axis must be the last", who);
  return {nullptr, DType::f32, shape, strides};
}

void describeProducts(const Call& call, const Tensors& tensors, AxisList& dims, Problem& problem) {
  const Definition& definition = *call.definition;
  const ConstTensorView& queries = tensors[kLead];
  const ConstTensorView& keys = tensors[definition.productKeys];
  if (const DType type = keys.dtype();
      type != queries.dtype() || (type != DType::f16 && type != DType::bf16 && type != DType::f32)) {
    fail("{}: the queries have type {} and the keys {}, but both must have the same: f16, bf16 or f32",
         call.name(), nameOf(queries.dtype()), nameOf(type));
  }
  for (const int operand : Members(problem.outputs(Per::element) | problem.outputs(Per::column))) {
    fail("{}: with products, each result must be by row, by group or by place, and `{}` is not", call.name(),
         call.nameOf(operand));
  }
  if (definition.operand(kLead).isPacked()) fail("{}: products cannot stand for a packed array", call.name());
  if (problem.widestGroup() > kPassKeys) {
    fail("{}: with products, a group may have {} keys, not {}; make each group a batch of keys instead",
         call.name(), kPassKeys, problem.widestGroup());
  }
  if (rowCountOf(call, productsView(call.name(), queries, keys, call.axes)) > kMostQueries)
    fail("{}: a call may have only {} queries", call.name(), kMostQueries);
  problem.types[kLead] = DType::f32;
  recordByKey(keys, definition.productKeys, 2, dims);
  if (problem.has(definition.productBias)) {
    checkBias(call, tensors[definition.productBias], dims);
    recordByKey(tensors[definition.productBias], definition.productBias, 1, dims);
  }
  const std::int64_t depth = keys.shape().back();
  for (int index = definition.productDepth;
       const std::int64_t value :
       {depth, depth > 1 ? queries.strides().back() : 1, depth > 1 ? keys.strides().back() : 1}) {
    if (std::abs(value) > kMostKeys)
      fail("{}: the depth and its strides may be up to 2^30, but one is {}", call.name(), value);
    problem.constants[index++] = static_cast<int>(value);
  }
}

xl::TensorGeometry geometryOf(const Problem& problem, const Tensors& tensors, int operand, std::int64_t rows,
                              int boxRows) {
  const std::int64_t size = sizeOf(problem.productType());
  const std::int64_t batchRows = rowsPerBatch(problem);
  const Axis& vectors = operand == kLead ? problem.rows.back() : problem.cols[0];
  const std::int64_t count = operand != kLead ? vectors.extent : batchRows > 0 ? batchRows : rows;
  const std::int64_t batches = batchRows > 0 && problem.rows[0].strides[operand] != 0 ? rows / batchRows : 1;
  // The stride of a dim with one index may be anything, and the driver takes only multiples of 16.
  const std::int64_t rowBytes =
      count > 1 ? vectors.strides[operand] * size
                : roundUp(problem.constants[problem.definition->productDepth] * size, kVectorBytes);
  return {.data = tensors[operand].data(),
          .elementBytes = size,
          .depth = problem.constants[problem.definition->productDepth],
          .rows = count,
          .batches = batches,
          .rowBytes = rowBytes,
          .batchBytes = batches > 1 ? problem.rows[0].strides[operand] * size : count * rowBytes,
          .boxRows = boxRows};
}

}  // namespace xorlane
