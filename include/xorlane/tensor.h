// Views of the caller's memory. They own nothing, and making one never allocates.
#pragma once

#include <cstdint>

#include "xorlane/dtype.h"
#include "xorlane/inline_vector.h"

namespace xorlane {

inline constexpr int kMaxRank = 64;
/// A tensor's extents, or its strides in elements. The outermost dim comes first.
using Dims = InlineVector<std::int64_t, kMaxRank>;

class ConstTensorView {
 public:
  /// Without `strides`, the tensor is packed in row-major order.
  ConstTensorView(const void* data, DType dtype, const Dims& shape, const Dims& strides = {});
  template <class T>
  ConstTensorView(const T* data, const Dims& shape, const Dims& strides = {})
      : ConstTensorView(data, kDTypeOf<T>, shape, strides) {}

  const void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  /// Whether the strides are those of row-major order with no gaps.
  bool isPacked() const { return isPacked_; }

 private:
  const void* data_;
  DType dtype_;
  bool isPacked_ = true;
  std::int64_t size_ = 1;
  Dims shape_;
  Dims strides_;
};

/// A view that may be written.
class TensorView : public ConstTensorView {
 public:
  TensorView(void* data, DType dtype, const Dims& shape, const Dims& strides = {})
      : ConstTensorView(data, dtype, shape, strides) {}
  template <class T>
  TensorView(T* data, const Dims& shape, const Dims& strides = {})
      : TensorView(data, kDTypeOf<T>, shape, strides) {}

  void* data() const { return const_cast<void*>(ConstTensorView::data()); }
};

}  // namespace xorlane
