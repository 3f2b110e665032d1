#pragma once

#include <vector>

#include "codegen/schedule/access.h"
#include "jit/call/call.h"

namespace xorlane {

/// Recognises tensors that are like those of a Plan, which is far quicker than describing them again.
class TensorSignature {
 public:
  TensorSignature(const Call& call, const Tensors& tensors, Along along);

  /// Their number of rows, if they differ from the planned ones at most in where they lie and in their first
  /// extent. Otherwise 0, which leaves the decision to a full check.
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
  /// The rows for each step along the first dim, if that may have any extent.
  std::int64_t rowsPerStep_ = 0;
};

}  // namespace xorlane
