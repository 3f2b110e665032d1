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

/// The tensors of one call, for an operation whose operands have these names. Each built-in's header says
/// which it takes.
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

/// A compiled operation. It takes tensors of the types, shapes and strides that it was planned for, and at
/// least as well aligned; only the outermost dim that is not reduced may have any extent. With
/// `Fit::anyLength`, the length and the strides that follow from it may change too. It has no mutable state,
/// so threads and streams may share it, and calling it neither locks nor allocates host memory. The stream
/// and the scratch come with each call, and are refused in the options.
class Plan {
 public:
  void operator()(const Operands& operands, Stream stream = nullptr, Scratch scratch = {}) const;
  void operator()(const ConstTensorView& input, const TensorView& output, Stream stream = nullptr) const;
  void operator()(const ConstTensorView& input, const TensorView& values, const TensorView& indices,
                  Stream stream = nullptr) const;
  /// Takes the operands by the names in the operation's spec. Numbers that are left out stay as planned.
  void run(Arguments arguments, Stream stream = nullptr, Scratch scratch = {}) const;

  /// What a call on `input` needs as Scratch. Usually 0.
  std::size_t scratchBytes(const ConstTensorView& input) const;
  /// The schedule, the layout and what was derived from it. With `Fit::anyLength`, for the longest rows.
  const std::string& explain() const;
  /// That schedule, with every choice made. Passed in again, it gives the same kernel.
  Schedule schedule() const;
  /// Self-contained; the same text compiles as CUDA, as HIP and for the host back end.
  const std::string& source() const;

 private:
  friend class Operation;
  struct State;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Packed rows along the last axis: enough to plan an operation before its tensors exist.
struct Rows {
  DType dtype = DType::f32;
  std::int64_t cols = 0;
  /// The count to tune for. The Plan takes any.
  std::int64_t rows = 4096;

  /// A view with no memory, which planning never reads.
  TensorView view() const { return {nullptr, dtype, {rows, cols}}; }
};

}  // namespace xorlane
