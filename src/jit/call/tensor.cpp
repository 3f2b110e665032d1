#include "xorlane/tensor.h"

#include <fmt/ranges.h>

#include <cstdlib>

#include "layout/fail.h"

namespace xorlane {
namespace {

/// Leaves room to round a size up and to multiply it by an element's bytes.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

}  // namespace

ConstTensorView::ConstTensorView(const void* data, DType dtype, const Dims& shape, const Dims& strides)
    : data_(data), dtype_(dtype), shape_(shape), strides_(strides.empty() ? shape : strides) {
  if (strides_.size() != shape.size())
    fail("a tensor of shape {} has strides {}, which are not one for each dim", shape, strides);
  std::int64_t packed = 1;
  for (int dim = rank() - 1; dim >= 0; --dim) {
    if (shape[dim] < 0) fail("a tensor's shape {} has a negative extent", shape);
    const std::int64_t extent = std::max<std::int64_t>(shape[dim], 1);
    if (strides.empty()) strides_[dim] = packed;
    const std::int64_t limit = kMaxElements / extent;
    if (packed > limit || strides_[dim] > limit || strides_[dim] < -limit)
      fail("a tensor of shape {} spans more than 2^56 elements", shape);
    isPacked_ &= strides_[dim] == packed;
    packed *= extent;
    size_ *= shape[dim];
  }
  if (reinterpret_cast<std::uintptr_t>(data) % sizeOf(dtype) != 0) {
    fail("a tensor's address {} is not aligned to its {} elements", data, nameOf(dtype));
  }
}

}  // namespace xorlane
