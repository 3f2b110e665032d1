#pragma once

#include <vector>

#include "jit/call/call.h"

namespace xorlane {

/// Recognises tensors that have the types, shapes, strides and misalignments that a Plan was made for. This
/// is far quicker than building their Problem again.
class TensorSignature {
 public:
  /// `takesAnyBatch` says that the kernel does not depend on the first extent. One whose vectors lie across
  /// rows does, because their width must divide that extent.
  TensorSignature(const Call& call, const Tensors& tensors, bool takesAnyBatch);

  /// Returns the tensors' row count if they differ from the planned ones only in their addresses and their
  /// first extent. Otherwise returns 0, and the caller makes the full check.
  std::int64_t rowsOf(const Tensors& tensors) const;

 private:
  struct Planned {
    int operand;
    bool hasFirstDim;
    ConstTensorView view;
  };

  OperandSet given_;
  std::vector<Planned> planned_;
  std::int64_t rows_;
  /// The number of rows for each index of the first dim, or 0 if that dim must keep its planned extent.
  std::int64_t rowsPerIndex_ = 0;
};

}  // namespace xorlane
