#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct RmsNormFp8Options {
  int axis = -1;
  std::optional<ConstTensorView> weights;
  double epsilon = 1e-6;
  double weightOffset = 0;
  /// As in `addRmsNorm`, the residual is added to the input, and their sum is written to `total`.
  std::optional<ConstTensorView> residual;
  std::optional<TensorView> total;
  /// The columns that share a scale: a power of two up to 1024, or 0 for the whole row.
  int group = 0;
  /// Rounds each computed scale up to a power of two.
  bool powerOfTwo = false;
  /// A scale to use instead of computing one: a positive number, a tensor with one value for each row, or the
  /// product of both.
  std::optional<double> scale;
  std::optional<ConstTensorView> givenScales;
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// Writes the RMS norm divided by its scale to `values`, which have an 8-bit float type. `scales` are f32
/// with any strides, one for each row or group. A scale is the greatest magnitude in its row or group,
/// divided by the type's greatest value.
void rmsNormFp8(const Context& context, const ConstTensorView& input, const TensorView& values,
                const TensorView& scales, const RmsNormFp8Options& options = {});
/// `Plan::run` takes `input`, `output` for the values, `scales`, and the options' tensors.
Plan planRmsNormFp8(const Context& context, const ConstTensorView& input, const TensorView& values,
                    const TensorView& scales, const RmsNormFp8Options& options = {});

}  // namespace xorlane
