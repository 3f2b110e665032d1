// Reads Python's arrays as TensorViews. xorlane/_frameworks has the adapter for each framework.
#pragma once

#include <nanobind/stl/tuple.h>

#include "contexts.h"
#include "xorlane/tensor.h"

namespace xorlane::python {

struct Array {
  TensorView view;
  int gpu;
  /// The element type, as the framework's own object.
  nb::object dtype;
  bool isWritable = true;
  /// Keeps the memory alive where the Python array alone does not.
  nb::object owner;
  bool isRocm = false;  ///< Set only for an array that came through `__dlpack__`.
};

/// A shape and its packed strides as Python tuples, which the next allocation of that shape reuses.
struct CachedShape {
  Dims dims;
  nb::object shape;
  nb::object strides;
};

struct DlpackExchange;

/// The Python Framework of one array type, with its attributes looked up once.
class Framework {
 public:
  /// Returns null if `value` is not an array.
  static Framework* of(nb::handle value);

  /// Whether a tracer or a transform must see each call that this thread makes now.
  bool isWatching() const;
  /// Whether a call on `x` must go through the framework's dispatcher, for example to record a gradient.
  bool dispatches(nb::handle x) const;
  bool hasDispatch() const { return !isRecording_.is_none(); }

  Array read(nb::handle x) const;
  /// Allocates a packed array.
  nb::object allocate(int gpu, const Dims& shape, nb::handle dtype, CachedShape& last);
  Stream stream(int gpu) const;

  nb::object self;
  nb::object markWritten;
  /// The framework's uint8, which is the type of scratch memory.
  nb::object byte;
  bool hasMemory;
  /// Whether the framework's streams are unknown, so that a call must finish its work before it returns.
  bool isForeign;

 private:
  Framework(nb::handle type, nb::object framework);

  nb::object type_;
  const DlpackExchange* exchange_ = nullptr;
  nb::object view_;
  nb::object checkMemory_;
  nb::object stream_;
  nb::object isRecording_;
  bool isSubclass_;
  std::vector<nb::object> probes_;
  std::vector<std::tuple<nb::dict, nb::str, nb::object>> flags_;
  std::vector<nb::object> dtypes_;
  /// The allocator for the CPU, and then one for each GPU.
  std::vector<nb::object> allocators_;
};

}  // namespace xorlane::python
