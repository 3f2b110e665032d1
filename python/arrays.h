// Python's arrays as TensorViews. xorlane/_frameworks.py says what differs between their frameworks.
#pragma once

#include <nanobind/stl/tuple.h>

#include "contexts.h"
#include "xorlane/tensor.h"

namespace xorlane::python {

struct Array {
  TensorView view;
  int gpu;
  /// As its framework names it.
  nb::object dtype;
  bool isWritable = true;
  /// What keeps the memory alive, where the Python array alone does not.
  nb::object owner;
  bool isRocm = false;  ///< Known only of those that came through `__dlpack__`.
};

/// A shape and its packed strides as tuples, kept from one allocation for the next.
struct Extents {
  Dims dims;
  nb::object shape;
  nb::object strides;
};

struct DlpackExchange;

/// A Python Framework, for one type of array, with its attributes looked up once.
class Framework {
 public:
  /// Null if `value` is no array.
  static Framework* of(nb::handle value);

  /// Whether a tracer or a transform must see each call that this thread makes now.
  bool isWatching() const;
  /// Whether a call on `x` must go through the framework's own dispatch: for its gradient, say.
  bool dispatches(nb::handle x) const;
  bool hasDispatch() const { return !isRecording_.is_none(); }

  Array read(nb::handle x) const;
  /// Packed.
  nb::object allocate(int gpu, const Dims& shape, nb::handle dtype, Extents& last);
  Stream stream(int gpu) const;

  nb::object self;
  nb::object markWritten;
  /// Its type for scratch memory.
  nb::object byte;
  bool hasMemory;
  /// Whether its streams are unknown, so that a call must be done when it returns.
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
  /// The CPU's, and then each GPU's.
  std::vector<nb::object> allocators_;
};

}  // namespace xorlane::python
