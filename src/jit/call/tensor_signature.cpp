#include "jit/call/tensor_signature.h"

namespace xorlane {
namespace {

std::uintptr_t misalignmentOf(const ConstTensorView& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.data()) % kVectorBytes;
}

}  // namespace

TensorSignature::TensorSignature(const Call& call, const Tensors& tensors, bool takesAnyBatch)
    : given_(tensors.given()), rows_(rowCountOf(call, tensors[kLead])) {
  const ConstTensorView& lead = tensors[kLead];
  bool mayVary = takesAnyBatch && rows_ > 0 && keepsFirstDim(call, lead);
  for (const int operand : Members(given_)) {
    const bool isByColumn =
        call.definition->operand(operand).per == Per::column && tensors[operand].rank() < lead.rank();
    const bool mayLackRows = call.definition->operand(operand).per == Per::column ||
                             (call.definition->broadcasting & only(operand)) != 0;
    mayVary &= isByColumn ? tensors[operand].rank() == 1 : !mayLackRows;
    planned_.push_back({operand, !isByColumn, tensors[operand]});
  }
  if (mayVary) rowsPerIndex_ = rows_ / lead.shape()[0];
}

std::int64_t TensorSignature::rowsOf(const Tensors& tensors) const {
  if (tensors.given() != given_) return 0;
  const Dims& shape = tensors[kLead].shape();
  if (rowsPerIndex_ > 0 && shape.empty()) return 0;
  for (const auto& [operand, hasFirstDim, planned] : planned_) {
    const ConstTensorView& given = tensors[operand];
    if (given.dtype() != planned.dtype() || given.rank() != planned.rank() ||
        misalignmentOf(given) != misalignmentOf(planned))
      return 0;
    for (int dim = 0; dim < planned.rank(); ++dim) {
      const std::int64_t extent =
          dim == 0 && hasFirstDim && rowsPerIndex_ > 0 ? shape[0] : planned.shape()[dim];
      if (given.shape()[dim] != extent || given.strides()[dim] != planned.strides()[dim]) return 0;
    }
  }
  return rowsPerIndex_ > 0 ? rowsPerIndex_ * shape[0] : rows_;
}

}  // namespace xorlane
