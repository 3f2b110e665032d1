#pragma once

#include <memory>

#include "xorlane/context.h"
#include "xorlane/tensor.h"

namespace xorlane {

/// A packed tensor that owns its memory on a Context's device. It is a TensorView, so any operation takes it.
class DeviceBuffer : public TensorView {
 public:
  /// The elements are uninitialised.
  DeviceBuffer(const Context& context, DType dtype, const Dims& shape);

  /// The address as a typed pointer, to pass to a CustomKernel.
  template <class T>
  T* as() const {
    return static_cast<T*>(data());
  }
  std::size_t bytes() const { return size() * sizeOf(dtype()); }
  /// These two copy `bytes()` bytes after the work in the default stream, and return when the copy is done.
  void upload(const void* host) const;
  void download(void* host) const;

 private:
  struct Release {
    Context context;
    void operator()(void* memory) const;
  };
  using Memory = std::unique_ptr<void, Release>;

  static Memory allocate(const Context& context, const ConstTensorView& like);
  DeviceBuffer(Memory memory, DType dtype, const Dims& shape);

  Memory memory_;
};

}  // namespace xorlane
