// The schedules that the tuner found for one architecture. docs/tuning.md has the format.
#pragma once

#include <filesystem>
#include <vector>

#include "codegen/problem.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

struct TunedSchedule {
  std::string problem;  ///< See `tuningNameOf`.
  /// For people: the GPU, and the microseconds with the usual schedule and with this one.
  std::string device;
  double before = 0;
  double after = 0;
  Schedule schedule;
};

struct TuningTable {
  /// Throws ArgumentError with the cause.
  static TuningTable read(const std::filesystem::path& file);
  void write(const std::filesystem::path& file) const;
  /// Throws unless it is for that architecture.
  void checkFits(const Target& other, const std::filesystem::path& file) const;

  std::string target;
  std::vector<TunedSchedule> schedules;
};

/// Why no table may choose this call's schedule. Empty if one may.
std::string_view objectionToTuning(const Problem& problem, const Schedule& schedule);
/// The same for all calls that get the same kernel, in any process.
std::string tuningNameOf(const Problem& problem, const Schedule& schedule);

}  // namespace xorlane
