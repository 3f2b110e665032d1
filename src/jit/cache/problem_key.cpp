#include "jit/cache/problem_key.h"

#include <cstring>

#include "codegen/schedule/tiling.h"

namespace xorlane {

void ProblemKey::assign(const Problem& problem, const Schedule& schedule) {
  const auto add = [&](const auto&... values) {
    std::array<char, (sizeof(values) + ...)> packed;  // One append for them all: this is a warm call's path.
    char* next = packed.data();
    ((std::memcpy(next, &values, sizeof(values)), next += sizeof(values)), ...);
    bytes_.append(packed.data(), packed.size());
  };
  const auto addText = [&](const std::string& text) {
    add(text.size());
    bytes_ += text;
  };
  const Operation& operation = problem.operation;
  bytes_.clear();
  add(operation.kind, operation.reduction, operation.scores, operation.log, operation.zeroesMaskedRows,
      operation.largest, operation.renormalizes, operation.batchInvariant, operation.custom != nullptr,
      problem.isBounded, problem.k, problem.rows.size(), problem.cols.size(), schedule.layout.has_value(),
      schedule.strategy, schedule.repeats, schedule.slices, schedule.chunk, schedule.registers,
      schedule.dependentLaunch);
  for (const Axis& axis : std::span(problem.rows).subspan(1)) add(axis.extent);
  for (const Axis& axis : problem.cols) add(axis.extent);
  for (int i = 0; i < xl::kRoles; ++i) {
    const auto role = static_cast<Role>(i);
    if (!problem.has(role)) continue;
    add(role, problem.type(role), problem.phases[role]);
    for (const Axis& axis : problem.rows) add(axis.strides[role]);
    for (const Axis& axis : problem.cols) add(axis.strides[role]);
  }
  add(xl::kRoles);
  if (schedule.layout) addText(schedule.layout->toString());
  if (const CustomReduction* custom = operation.custom) {
    add(custom->accumulator);
    for (const std::string* text : {&custom->map, &custom->combine, &custom->identity, &custom->finish})
      addText(*text);
  }

  // Vectors along the outermost dim depend on what divides its extent.
  const bool vectorsCrossRows = problem.rows.size() == 1 && contiguousDim(problem) == Along::rows;
  rowCountAt_ = bytes_.size();
  add(tuningRows(problem), vectorsCrossRows, vectorsCrossRows ? problem.rows[0].extent % kVectorBytes : 0);
}

}  // namespace xorlane
