#include "jit/tuning/table.h"

#include <fmt/ranges.h>

#include "codegen/schedule/tiling.h"
#include "jit/system.h"
#include "jit/tuning/table_fields.h"

namespace xorlane {

XORLANE_JSON_FIELDS(TuningTable, target, schedules)

namespace {

constexpr const char* kTableMagic = "xorlane-tuning";
constexpr int kTableFormat = 1;
constexpr std::size_t kMostTableBytes = 16 << 20;

std::vector<std::int64_t> extentsOf(std::span<const Axis> axes) {
  std::vector<std::int64_t> extents(axes.size());
  std::ranges::transform(axes, extents.begin(), &Axis::extent);
  return extents;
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

std::string_view objectionToTuning(const Problem& problem, const Schedule& schedule) {
  if (problem.batchInvariant) return "it is batch-invariant, so its bits may not change";
  if (problem.isBounded || schedule.fit == Fit::anyLength) return "it is for any length";
  if (schedule.strategy != Strategy::automatic || schedule.layout ||
      (schedule.repeats | schedule.slices | schedule.chunk | schedule.registers) != 0)
    return "it has a schedule of its own";
  return {};
}

std::string tuningNameOf(const Problem& problem, const Schedule& schedule) {
  const OperationSpec& spec = problem.definition->spec;
  std::string name = fmt::format("{} rows={} cols={}", spec.name, tuningRows(problem),
                                 fmt::join(extentsOf(problem.cols), "x"));
  if (problem.rows.size() > 1)
    name += fmt::format(" inner={}", fmt::join(extentsOf(std::span(problem.rows).subspan(1)), "x"));
  if (problem.per(Per::place) != 0) name += fmt::format(" k={}", problem.k);
  for (const int operand : Members(problem.given)) {
    std::vector<std::int64_t> strides;
    for (const AxisList* axes : {&problem.rows, &problem.cols}) {
      for (const Axis& axis : *axes) strides.push_back(axis.strides[operand]);
    }
    name += fmt::format(" {}={}[{}]", spec.operands[operand].name, nameOf(problem.type(operand)),
                        fmt::join(strides, ","));
    if (const int phase = problem.phases[operand]; phase != 0) name += fmt::format("+{}", phase);
  }
  for (int i = 0; const ConstantSpec& constant : spec.constants) {
    if (const int value = problem.constants[i++]; value != constant.fallback)
      name += fmt::format(" {}={}", constant.name, value);
  }
  return schedule.dependentLaunch ? name + " dependentLaunch" : name;
}

}  // namespace xorlane
