// Finds faster schedules for the GPU at hand. See docs/tuning.md.
#pragma once

#include "xorlane/context.h"

namespace xorlane {

/// How the tuning of one call stands.
struct Tuning {
  int call = 0;  ///< Counted from 0, among `calls`.
  int calls = 0;
  /// As the table names it.
  std::string problem;
  bool isDone = false;
  /// Why the call is not tuned, if it is not.
  std::string leftAlone;
  int candidates = 0;
  /// The schedules that were faster, but gave other results. Each is a fault of the library's.
  std::vector<std::string> wrong;
  /// Microseconds with the usual schedule and with the best so far. They are equal if the usual one stays.
  double before = 0;
  double after = 0;
};

/// Times schedules for each of `calls`, which are rehearsed as in a warm-up, on memory of its own. Keeps each
/// that is faster and gives the same results in `table`, beside what that file has for other calls.
/// `ContextOptions::tuning` takes the file.
///
/// `progress` is told of each candidate. If it throws, the table has the calls that were done.
std::vector<Tuning> tune(const Context& context, const std::filesystem::path& table,
                         const std::function<void(const Context&)>& calls,
                         const std::function<void(const Tuning&)>& progress = nullptr);

}  // namespace xorlane
