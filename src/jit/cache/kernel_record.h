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
  /// The kernel takes any length up to that of `call`, whose strides and misalignments are placeholders.
  bool isAnyLength = false;
  bool isAnyK = false;
  Schedule schedule;  ///< The schedule as the caller gave it.
  std::string body;   ///< A hash of the operation's code.
};

/// Returns a sentence that says how the call differs from the nearest of `kernels`. It is empty if no kernel
/// is of the call's operation, or if the records show no difference.
std::string diffWithNearest(const Problem& problem, const Schedule& schedule,
                            std::span<const KernelRecord* const> kernels);

}  // namespace xorlane
