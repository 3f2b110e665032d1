// Prints a body's kernels for rows that are segments. device/segment/segments.cuh lists the members of the
// struct `Layout`.
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/launch_words.h"
#include "codegen/print/rows.h"
#include "codegen/program.h"
#include "codegen/schedule/segment/design_segments.h"
#include "codegen/schedule/tiling.h"

namespace xorlane {
namespace {

std::int64_t bytesPerColumn(const Problem& problem, int operand) {
  return (problem.tiled() & only(operand)) != 0
             ? problem.cols[0].strides[operand] * sizeOf(problem.type(operand))
             : 0;
}

std::string printShifts(const Problem& problem, const std::vector<int>& operands) {
  std::vector<std::string> shifts;
  shifts.reserve(operands.size());
  for (const int operand : operands) {
    shifts.push_back(fmt::format("row::Shift<{}, {}, {}>", operand, bytesPerColumn(problem, operand),
                                 problem.segments.strides[operand] * sizeOf(problem.type(operand))));
  }
  return fmt::format("row::List<{}>", fmt::join(shifts, ", "));
}

/// The inputs of which one line holds all of a column's rows, the widest first.
std::vector<int> prefetchedOf(const Problem& problem, const Design& design) {
  std::vector<int> inputs;
  if (tuningRows(problem) > design.tile.rows() || problem.batchInvariant) return inputs;
  for (const int operand : Members(problem.inputs(Per::element))) {
    if (const std::int64_t bytes = bytesPerColumn(problem, operand); bytes > 0 && bytes <= kLineBytes)
      inputs.push_back(operand);
  }
  std::ranges::sort(inputs, {},
                    [&](int operand) { return std::pair(-bytesPerColumn(problem, operand), operand); });
  return inputs;
}

/// The namespace of a team's Spec and Row.
std::string scopeOf(const Design& team) { return fmt::format("team{}", team.tile.threads()); }

std::string printLayout(const Problem& problem, const Target& target, const SegmentDesign& design,
                        const WindowRule& rule) {
  const auto integer = [](int index) { return fmt::format("Spec::words(a).integers[{}]", index); };
  const int offsets = problem.definition->segmentOffsets;
  SpecPrinter layout;
  layout.alias("WarpSpec", "Spec");
  std::vector<std::string> teams(design.teams.size());
  std::ranges::transform(design.teams, teams.begin(),
                         [](const Design& team) { return scopeOf(team) + "::Spec"; });
  layout.alias("TeamSpecs", fmt::format("row::List<{}>", fmt::join(teams, ", ")));
  layout.tile("TotalsTile", design.totals);
  layout.constant("int", "kLanes", target.warpSize);
  layout.constant("int", "kWeight", rule.weight);
  layout.alias("Offset", nameOf(problem.type(offsets)));
  const std::int64_t stride = problem.segments.strides[offsets];
  layout.function(
      "const Offset* offsetAt(const Arguments& a, i64 i)",
      fmt::format("static_cast<const Offset*>(Spec::words(a).operands[{}]) + i * {}", offsets, stride));
  layout.function("i64 count(const Arguments& a)", integer(LaunchWords::kSegments));
  layout.function("i64 windows(const Arguments& a)", integer(LaunchWords::kWindows));
  layout.function("void narrow(Spec::Words& words, i64 cols, i64 firstIndex)",
                  fmt::format("void(words.integers[{}] = cols), void(words.integers[{}] = firstIndex)",
                              LaunchWords::kCols, LaunchWords::kFirstIndex));
  std::vector<int> moving;
  std::vector<std::string> zeroed;
  for (const int operand : Members(problem.given & ~only(offsets))) {
    if (bytesPerColumn(problem, operand) != 0 || problem.segments.strides[operand] != 0)
      moving.push_back(operand);
    if ((problem.outputs(Per::element) & only(operand)) != 0)
      zeroed.push_back("Spec::" + tensorName(problem, operand));
  }
  layout.alias("Shifts", printShifts(problem, moving));
  layout.alias("Prefetched", printShifts(problem, prefetchedOf(problem, design.warp)));
  layout.alias("Zeroed", fmt::format("row::List<{}>", fmt::join(zeroed, ", ")));
  return layout.asStruct("Layout") + '\n';
}

/// The Row refers to its own Spec's Tensors, so each team's tile has a Row of its own.
std::string printRun(const OperationSpec& spec, const SegmentDesign& design) {
  const auto call = [&](std::string_view scope) {
    return fmt::format("row::runBody<Under, kPhase, {}::Row, row::body::{}>(view)", scope, spec.function);
  };
  std::string teams;
  for (const Design& team : design.teams)
    teams += fmt::format("if constexpr (kSame<Under, {}::Spec>) {};\n    else ", scopeOf(team),
                         call(scopeOf(team)));
  return fmt::format(
      "struct Run {{\n  template <class Under, row::Phase kPhase>\n  XL_FN static void body(const "
      "TileView<Under>& view) {{\n    {}{};\n  }}\n}};\n\n",
      teams, call("xl"));
}

}  // namespace

std::string explainSegments(const Problem& problem, const Design& design) {
  const Tile& tile = design.tile;
  return fmt::format(
      "{} over segments of {}\ntile       {} x {} on a warp, repeats {}\nvectors    along {}: {}\nlayout{}\n",
      problem.name(), nameOf(problem.type(kLead)), tile.rows(), tile.cols(), design.repeats,
      design.access.along == Along::rows ? "rows" : "columns", design.access.joined[kLead],
      tile.layout.toString());
}

KernelSet generateSegments(const Problem& given, const Target& target, const Schedule& schedule,
                           int stateBytes) {
  const Problem problem = forAnySegments(given);
  const OperationSpec& spec = problem.definition->spec;
  const SegmentDesign design = designSegments(problem, target, schedule, stateBytes);
  const RowDesign rowDesign{.loadedFirst = problem.inputs(Per::element)};
  KernelSet kernelSet{
      .design = design.warp, .headers = {"language.cuh", "segments.cuh"}, .bodies = printBody(spec)};
  for (const Design& team : design.teams) {
    kernelSet.declarations += fmt::format("namespace {0} {{\n\n{1}}}  // namespace {0}\n\n", scopeOf(team),
                                          printSpecAndRow(problem, team, rowDesign));
  }
  kernelSet.declarations += printSpecAndRow(problem, design.warp, rowDesign) +
                            printLayout(problem, target, design, design.warp.windows.value_or(WindowRule{})) +
                            printRun(spec, design);

  const auto add = [&](const char* suffix, std::string_view function, int warps) {
    kernelSet.add(suffix, teamsOf(warps * target.warpSize, target.warpSize, target), 1,
                  fmt::format("row::Window<Layout, Run>(arguments).{}()", function));
  };
  add("", "runSlices", kSegmentWarps);
  const int manyWarps = kBlockThreads / target.warpSize;
  if (spec.stages > 0) add("_totals", "totalSlices", manyWarps);
  if (spec.stages > 0 && problem.storesElements()) add("_stores", "storeSlices", manyWarps);
  return kernelSet;
}

}  // namespace xorlane
