// What a kernel was compiled for. A frozen Context compares a call that it cannot serve with these records,
// so that its error names the argument to change.
#pragma once

#include <span>
#include <string>

#include "codegen/problem.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct KernelRecord {
  static KernelRecord of(const Problem& problem, const Schedule& schedule);

  std::string call;              ///< The text of a CallSummary.
  OperandSet launchStrides = 0;  ///< See `Problem::launchStrides`.
  bool batchInvariant = false;
  bool isAnyLength =
      false;  ///< It takes any length up to the call's, whose strides and addresses are made up.
  bool isAnyK = false;
  Schedule schedule;  ///< As the caller gave it.
  std::string body;   ///< A hash of the operation's code.
};

/// A sentence that says how the call differs from the nearest of `kernels`. Empty if none is of its
/// operation, or if the records show no difference.
std::string diffWithNearest(const Problem& problem, const Schedule& schedule,
                            std::span<const KernelRecord* const> kernels);

}  // namespace xorlane
