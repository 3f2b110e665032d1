#include "jit/tuning/table.h"

#include <fmt/ranges.h>

#include "jit/call/call.h"
#include "jit/system.h"
#include "jit/tuning/entry_checks.h"
#include "jit/tuning/table_fields.h"

namespace xorlane {

XORLANE_JSON_FIELDS(TuningTable, target, schedules)

namespace {

constexpr const char* kTableMagic = "xorlane-tuning";
constexpr int kTableFormat = 1;
constexpr std::size_t kMostTableBytes = 16 << 20;

constexpr std::size_t kMostSuspects = 10;

std::string describeEntry(std::size_t index, const TunedSchedule& entry) {
  return fmt::format("`schedules`[{}], {:?},", index, entry.problem.substr(0, 400));
}

void checkEntries(const TuningTable& table, const std::filesystem::path& file) {
  std::map<std::string_view, std::size_t> firstWith;
  for (std::size_t i = 0; i < table.schedules.size(); ++i) {
    const TunedSchedule& entry = table.schedules[i];
    try {
      checkIsPossible(CallSummary::parse(entry.problem));
      const std::size_t first = firstWith.emplace(entry.problem, i).first->second;
      if (first != i && json::valueOf(table.schedules[first].schedule) != json::valueOf(entry.schedule))
        fail("`schedules`[{}] has the same problem, with another schedule", first);
    } catch (const ArgumentError& error) {
      fail("{}: {} can match no call: {}", file.string(), describeEntry(i, entry), error.what());
    }
  }
}

}  // namespace

TuningTable TuningTable::read(const std::filesystem::path& file) {
  const std::string text = readGivenFile(file, kMostTableBytes + 1);
  if (text.size() > kMostTableBytes) fail("{} is longer than the 16 MiB of a tuning table", file.string());
  json::Value fields = json::parse(text, "the tuning table " + file.string());
  if (!fields.contains(kTableMagic)) fail("{} is no tuning table of xorlane's", file.string());
  if (fields[kTableMagic] != kTableFormat) {
    fail("{} is a tuning table of format {:.20}, but this xorlane reads {}", file.string(),
         json::print(fields[kTableMagic]), kTableFormat);
  }
  fields.erase(kTableMagic);
  TuningTable table;
  json::assign(table, fields, file.string());
  checkEntries(table, file);
  return table;
}

void TuningTable::write(const std::filesystem::path& file) const {
  json::Value fields{{kTableMagic, kTableFormat}};
  fields.update(json::valueOf(*this));
  replaceGivenFile(file, json::print(fields, 2) + '\n');
}

void TuningTable::checkFits(const Target& other, const std::filesystem::path& file) const {
  if (!haveSameArchitecture({.name = target}, other))
    fail("the tuning table {} is for \"{}\", but this is {}", file.string(), target, other.name);
}

std::vector<std::string> TuningTable::suspectEntries(const std::filesystem::path& file) const {
  std::vector<std::string> messages;
  std::size_t count = 0;
  for (std::size_t i = 0; i < schedules.size(); ++i) {
    const std::string cause =
        schedules[i].own ? "" : whyEntryLooksMistyped(CallSummary::parse(schedules[i].problem));
    if (cause.empty() || ++count > kMostSuspects) continue;
    messages.push_back(fmt::format(
        R"({}: {} matches no built-in call: {}. If it is for an operation of your own, give it "own": true)",
        file.string(), describeEntry(i, schedules[i]), cause));
  }
  if (count > kMostSuspects)
    messages.push_back(
        fmt::format("{}: {} more entries match no built-in call", file.string(), count - kMostSuspects));
  return messages;
}

TunedSchedules::TunedSchedules(std::vector<TunedSchedule> entries) : entries_(std::move(entries)) {
  for (std::size_t i = 0; i < entries_.size(); ++i) byProblem_.emplace(entries_[i].problem, i);
}

const Schedule* TunedSchedules::find(const Problem& problem, const Schedule& schedule) const {
  if (entries_.empty() || !whyNotTunable(problem, schedule).empty()) return nullptr;
  const auto found = byProblem_.find(CallSummary::of(problem, schedule).text());
  return found != byProblem_.end() ? &entries_[found->second].schedule : nullptr;
}

std::vector<std::string> TunedSchedules::mistypedFor(const Problem& problem, const Schedule& schedule) const {
  if (entries_.empty() || isBuiltIn(*problem.definition)) return {};
  const CallSummary call = CallSummary::of(problem, schedule);
  const std::string start =
      fmt::format("{} rows={} cols={} ", call.operation, call.rows, fmt::join(call.cols, "x"));
  std::vector<std::string> messages;
  for (auto at = byProblem_.lower_bound(start); at != byProblem_.end() && at->first.starts_with(start);
       ++at) {
    std::string cause;
    try {
      const CallSummary entry = CallSummary::parse(at->first);
      // Several operations may share a name, as the forms of one Python function do.
      if (entry.operands.size() == call.operands.size())
        cause = whyEntryMismatches(entry, *problem.definition);
    } catch (const ArgumentError& error) {  // The entries of a bundle are not checked when it opens.
      cause = error.what();
    }
    if (!cause.empty()) {
      messages.push_back(fmt::format("the tuning table's {} does not match its operation: {}",
                                     describeEntry(at->second, entries_[at->second]), cause));
    }
  }
  return messages;
}

std::string_view whyNotTunable(const Problem& problem, const Schedule& schedule) {
  if (problem.batchInvariant) return "it is batch-invariant, so its bits may not change";
  if (problem.isAnyLength || schedule.fit == Fit::anyLength) return "it is for any length";
  if (schedule.strategy != Strategy::automatic || schedule.layout ||
      (schedule.repeats | schedule.slices | schedule.chunk | schedule.registers) != 0)
    return "it has a schedule of its own";
  return {};
}

}  // namespace xorlane
