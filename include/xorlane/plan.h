#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "xorlane/argument.h"
#include "xorlane/context.h"
#include "xorlane/schedule.h"
#include "xorlane/tensor.h"

namespace xorlane {

/// Device memory that a call may overwrite, aligned to 16 bytes. It must not overlap the call's tensors. A
/// call that needs some and is given none borrows it from a stream-ordered pool.
using Scratch = std::span<std::byte>;

/// The tensors of one call, for an operation whose operands have these names. The header of each built-in
/// operation says which it takes.
struct Operands {
  ConstTensorView input;
  std::optional<TensorView> output;
  std::optional<TensorView> indices;
  std::optional<TensorView> logSumExp;
  std::optional<ConstTensorView> mask;
  std::optional<ConstTensorView> gradient;
  std::optional<ConstTensorView> weights;
  std::optional<ConstTensorView> bias;
  std::optional<ConstTensorView> payload;
  std::optional<ConstTensorView> lengths;
  std::optional<ConstTensorView> scales;
};

/// A call that is compiled and ready to launch. Running a Plan takes no lock and allocates no host memory. It
/// has no mutable state, so threads and streams may share it.
///
/// The tensors must have the types, shapes and strides that were planned, and be at least as well aligned.
/// Only the outermost dim that is not reduced may have another extent. With `Fit::anyLength`, rows may be
/// shorter too, with the strides that follow from that.
///
/// Pass the stream and the scratch memory to each call. Planning refuses them in its options.
class Plan {
 public:
  void operator()(const Operands& operands, Stream stream = nullptr, Scratch scratch = {}) const;
  void operator()(const ConstTensorView& input, const TensorView& output, Stream stream = nullptr) const;
  void operator()(const ConstTensorView& input, const TensorView& values, const TensorView& indices,
                  Stream stream = nullptr) const;
  /// Takes the operands by the names in the operation's spec. Numbers that are left out stay as planned.
  void run(Arguments arguments, Stream stream = nullptr, Scratch scratch = {}) const;

  /// The bytes of Scratch that a call on `input` needs. Most calls need none.
  std::size_t scratchBytes(const ConstTensorView& input) const;
  /// Describes the schedule, the layout and what was derived from it. With `Fit::anyLength`, this is for the
  /// longest rows.
  const std::string& explain() const;
  /// The schedule, with every choice filled in. Passing it to another call gives the same kernel.
  Schedule schedule() const;
  /// The kernel's complete source. The same text compiles as CUDA, as HIP and for the host back end.
  const std::string& source() const;

 private:
  friend class Operation;
  struct State;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Describes packed rows along the last axis, which is enough to plan an operation before its tensors exist.
struct Rows {
  DType dtype = DType::f32;
  std::int64_t cols = 0;
  /// The row count that the schedule is chosen for. The Plan takes any count.
  std::int64_t rows = 4096;

  /// A view with a null address. Planning never reads the elements.
  TensorView view() const { return {nullptr, dtype, {rows, cols}}; }
};

}  // namespace xorlane
