// The tuner looks for faster schedules on your GPU. docs/tuning.md is its manual.
#pragma once

#include "xorlane/context.h"

namespace xorlane {

/// The progress or the result of tuning one call.
struct Tuning {
  int call = 0;  ///< The index of this call, from 0 to `calls` - 1.
  int calls = 0;
  /// The call's key in the table.
  std::string problem;
  bool isDone = false;
  /// The reason if the call is not tuned, and otherwise empty.
  std::string leftAlone;
  /// The number of schedules that have been timed.
  int candidates = 0;
  /// The explanations of the schedules that were faster but gave other results. Each is a bug in the library.
  std::vector<std::string> wrong;
  /// Microseconds with the default schedule, and with the best so far. They are equal if the default stays.
  double before = 0;
  double after = 0;
};

/// Times schedules for each call that `calls` makes. The calls are recorded as in a warm-up, and are timed on
/// the tuner's own memory. A schedule that is faster and gives the same results is written to `table`, which
/// keeps its entries for other calls. Pass that file as `ContextOptions::tuning`.
///
/// `progress` is called after each candidate. If it throws, the table holds the calls that were finished.
std::vector<Tuning> tune(const Context& context, const std::filesystem::path& table,
                         const std::function<void(const Context&)>& calls,
                         const std::function<void(const Tuning&)>& progress = nullptr);

}  // namespace xorlane
