#include "jit/cache/problem_key.h"

#include <cstring>

#include "codegen/schedule/segment/design_segments.h"
#include "codegen/schedule/tiling.h"

namespace xorlane {

void ProblemKey::assign(const Problem& problem, const Schedule& schedule, int clusterLimit) {
  if (problem.hasSegments()) {
    assignExactly(forAnySegments(problem), schedule, clusterLimit);
  } else {
    assignExactly(problem, schedule, clusterLimit);
  }
}

void ProblemKey::assignExactly(const Problem& problem, const Schedule& schedule, int clusterLimit) {
  const auto add = [&](const auto&... values) {
    // Each append costs time on the path of a warm call, so the values are packed first.
    std::array<char, (sizeof(values) + ...)> packed;
    char* next = packed.data();
    ((std::memcpy(next, &values, sizeof(values)), next += sizeof(values)), ...);
    bytes_.append(packed.data(), packed.size());
  };
  // These bindings stop compiling if a struct gets a field that the key lacks. `fit` is left out because it
  // only decides which Problem is asked for.
  const auto& [k, constants, types, misalignments, given, batchInvariant, isAnyLength, isAnyK] =
      static_cast<const ProblemTraits&>(problem);
  const auto& [strategy, layout, repeats, slices, chunk, registers, fit, dependentLaunch] = schedule;
  bytes_.clear();
  add(problem.definition->id, k, isAnyK, constants, types, given, batchInvariant, strategy, repeats, slices,
      chunk, registers, dependentLaunch);
  if (layout) bytes_ += layout->toString();

  shapeAt_ = bytes_.size();
  add(clusterLimit, misalignments, isAnyLength, problem.rows.size(), problem.cols.size());
  for (const Axis& axis : std::span(problem.rows).subspan(1)) add(axis.extent);
  for (const Axis& axis : problem.cols) add(axis.extent);
  const std::size_t strideBytes = std::bit_width(problem.given) * sizeof(std::int64_t);
  for (const AxisList* axes : {&problem.rows, &problem.cols}) {
    for (const Axis& axis : *axes)
      bytes_.append(reinterpret_cast<const char*>(axis.strides.data()), strideBytes);
  }
  if (problem.hasSegments()) add(problem.segments.strides);

  // Vectors that lie along the outermost dim depend on which widths divide its extent. Folding depends on
  // whether that dim is dense.
  const bool vectorsCrossRows = problem.rows.size() == 1 && contiguousDim(problem) == Along::rows;
  rowCountAt_ = bytes_.size();
  add(tuningRows(problem), vectorsCrossRows, vectorsCrossRows ? problem.rows[0].extent % kVectorBytes : 0,
      vectorsCrossRows && problem.rows[0].extent == problem.cols.back().strides[kLead]);
}

}  // namespace xorlane
