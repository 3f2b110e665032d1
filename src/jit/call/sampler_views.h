// The sampler takes some tensors as an engine keeps them, in shapes that do not follow from the logits'. A
// view of each one has the shape that the spec describes, so the usual checks and merging of dims apply to
// it. The kernel then looks up which of a view's rows to address (device/sample/requests.cuh).
//
// For 3 requests of up to 4 steps, in an engine with 100 slots:
//
//   tensor                        given          view
//   ragged `logits`               7 x V          3 x 4 x V, with the strides that it would have with no gaps
//   `segments`                    4              3
//   a table of settings           100            3
//   a table of `counts`           100 x V        3 x 1 x V
//   `biasTokens`, with no slots   3 x n          3 x 1 x n
//
// A view may thus reach past its tensor's memory. Only its shape and strides are used.
#pragma once

#include "jit/call/call.h"

namespace xorlane {

/// The view of ragged `logits`, for draft tokens of the shape `drafts`. Errors start with `who`.
ConstTensorView raggedView(std::string_view who, const ConstTensorView& logits, const Dims& drafts,
                           const std::optional<Axes>& axes);

class SamplerViews {
 public:
  /// Whether the call has slots, segments or a list.
  static bool areNeeded(const Call& call, const Tensors& tensors);

  /// Throws ArgumentError if the tensors do not fit each other.
  SamplerViews(const Call& call, const Tensors& tensors);
  SamplerViews(const SamplerViews&) = delete;
  SamplerViews& operator=(const SamplerViews&) = delete;

  /// The call's tensors, with a view in place of each one that needs it.
  const Tensors& tensors() const { return tensors_; }
  /// The rows of the tables by slot. If every request shares them, any slot from 0 on is valid.
  std::int64_t slotCount() const { return slotCount_; }
  /// The dim along which a list's items lie, in its view.
  int itemDimOf(int list) const;

 private:
  bool has(int operand) const { return operand >= 0 && (tensors_.given() & only(operand)) != 0; }
  void replace(int operand, const Dims& shape, const Dims& strides);
  void unpackSteps();
  void viewTables();
  void addStepDims();
  void checkLists() const;

  const Call& call_;
  const Definition& definition_;
  Tensors tensors_;
  ByOperand<std::optional<ConstTensorView>> views_;
  std::int64_t slotCount_;
};

}  // namespace xorlane
