// A tuning table holds the schedules that the tuner found for one architecture. docs/tuning.md has the
// format.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "codegen/problem.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

struct TunedSchedule {
  std::string problem;  ///< The text of a CallSummary.
  bool own = false;     ///< The operation is the user's own, even if its names resemble a built-in's.
  /// These three are only for people to read: the GPU, and the microseconds with the default schedule and
  /// with this one.
  std::string device;
  double before = 0;
  double after = 0;
  Schedule schedule;
};

struct TuningTable {
  /// Throws ArgumentError with the cause, also for an entry that no call of any operation can match.
  static TuningTable read(const std::filesystem::path& file);
  void write(const std::filesystem::path& file) const;
  /// Throws unless the table is for the architecture of `other`.
  void checkFits(const Target& other, const std::filesystem::path& file) const;
  /// Returns a warning for each entry that looks mistyped, but that could be for an operation of the user's
  /// own.
  std::vector<std::string> suspectEntries(const std::filesystem::path& file) const;

  std::string target;
  std::vector<TunedSchedule> schedules;
};

/// A table's entries, for a Context to look calls up in.
class TunedSchedules {
 public:
  explicit TunedSchedules(std::vector<TunedSchedule> entries = {});

  const std::vector<TunedSchedule>& entries() const { return entries_; }
  /// Null if no entry matches, or if the call may not be tuned.
  const Schedule* find(const Problem& problem, const Schedule& schedule) const;
  /// Returns a warning for each entry that has this call's operation and shape, but names or types that the
  /// operation does not take. A user's operation is unknown until it is called, so its entries are checked
  /// here.
  std::vector<std::string> mistypedFor(const Problem& problem, const Schedule& schedule) const;

 private:
  std::vector<TunedSchedule> entries_;
  std::map<std::string, std::size_t> byProblem_;
};

/// Returns the reason if no table may choose this call's schedule, and otherwise an empty string.
std::string_view whyNotTunable(const Problem& problem, const Schedule& schedule);

}  // namespace xorlane
