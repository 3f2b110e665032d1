#include "jit/call/likeness.h"

#include <algorithm>

namespace xorlane {
namespace {

std::uintptr_t phaseOf(const ConstTensorView& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.data()) % kVectorBytes;
}

}  // namespace

Likeness::Likeness(const Call& call, const Tensors& tensors, Along along)
    : rows_(rowCountOf(call, *tensors[xl::kInput])) {
  for (int role = 0; role < xl::kRoles; ++role) {
    if (tensors[role] != nullptr) planned_.emplace_back(static_cast<Role>(role), *tensors[role]);
  }
  // Other tensors than the input and the outputs may broadcast, and vectors along rows must divide the
  // extent.
  const ConstTensorView& input = *tensors[xl::kInput];
  if (planned_.back().first == xl::kInput && along == Along::cols && rows_ > 0 &&
      keepsFirstDim(call, input)) {
    rowsPerStep_ = rows_ / input.shape()[0];
  }
}

std::int64_t Likeness::rowsOf(const Tensors& tensors) const {
  if (xl::kRoles - std::ranges::count(tensors, nullptr) != std::ssize(planned_)) return 0;
  const Dims& shape = tensors[xl::kInput]->shape();
  if (rowsPerStep_ > 0 && shape.empty()) return 0;
  for (const auto& [role, like] : planned_) {
    const ConstTensorView* given = tensors[role];
    if (given == nullptr || given->dtype() != like.dtype() || given->rank() != like.rank() ||
        phaseOf(*given) != phaseOf(like))
      return 0;
    for (int dim = 0; dim < like.rank(); ++dim) {
      const std::int64_t extent = dim == 0 && rowsPerStep_ > 0 ? shape[0] : like.shape()[dim];
      if (given->shape()[dim] != extent || given->strides()[dim] != like.strides()[dim]) return 0;
    }
  }
  return rowsPerStep_ > 0 ? rowsPerStep_ * shape[0] : rows_;
}

}  // namespace xorlane
