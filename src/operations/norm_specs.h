// What the specs of the RMS norms share. Their bodies share statistics.cuh.
#pragma once

#include "operations/family.h"
#include "xorlane/rms_norm.h"

namespace xorlane {

/// Adds the weights, their offset and the epsilon.
inline OperationSpec withRmsOptions(OperationSpec spec) {
  spec.operands.push_back(weightsOperand());
  spec.numbers.insert(spec.numbers.end(), {{"epsilon", RmsNormOptions().epsilon, Range::notNegative},
                                           {.name = "weightOffset", .flag = "hasWeightOffset"}});
  spec.constants.push_back({"hasWeightOffset"});
  return spec;
}

inline OperationSpec withResidual(OperationSpec spec) {
  spec.operands.insert(
      spec.operands.end(),
      {{.name = "residual", .optional = true},
       {.name = "total", .written = true, .optional = true, .inPlaceOf = {"input", "residual"}}});
  spec.costsIf.push_back({"residual", 3});
  return spec;
}

}  // namespace xorlane
