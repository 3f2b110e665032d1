#include "codegen/schedule/neighbours.h"

#include <algorithm>

#include "codegen/schedule/tiling.h"
#include "xorlane/error.h"

namespace xorlane {
namespace {

LinearLayout doubled(const LinearLayout& layout, DimName in, DimName out) {
  return layout * identity1D(2, in, out);
}

/// Removes the last bit of `in` that lies along `out`, and moves the higher bits of `out` down.
std::optional<LinearLayout> halved(const LinearLayout& layout, DimName in, DimName out) {
  for (int position = layout.getInDimSizeLog2(in) - 1; position >= 0; --position) {
    const std::uint64_t step = layout.getBasis(in, position, out);
    if (!std::has_single_bit(step)) continue;
    LinearLayout closing;
    for (const auto& [dim, size] : layout.getOutDims()) {
      closing = closing * identity1D(dim == out ? step : size, dim, dim);
      if (dim == out) closing = closing * zeros1D(2, dim, dim) * identity1D(size / step / 2, dim, dim);
    }
    return layout.compose(closing).removeZeroBasesAlongDim(in);
  }
  return std::nullopt;
}

/// The layouts that have one bit more or fewer than `layout`, or that give one bit to another dim.
std::vector<LinearLayout> layoutsNear(const LinearLayout& layout) {
  std::vector<LinearLayout> near{doubled(layout, "warp", "col"), doubled(layout, "block", "col"),
                                 doubled(layout, "warp", "row"), doubled(layout, "register", "row")};
  for (const auto& [out, across] : {std::pair("col", "row"), std::pair("row", "col")}) {
    for (const std::string_view in : {"register", "lane", "warp", "block"}) {
      const std::optional<LinearLayout> less = halved(layout, in, out);
      if (!less) continue;
      if (in != "lane") near.push_back(*less);
      if (in == "lane" || in == "warp") near.push_back(doubled(*less, in, across));
      if (in == "warp" || in == "block") near.push_back(doubled(*less, in == "warp" ? "block" : "warp", out));
    }
  }
  return near;
}

std::vector<Schedule> schedulesNear(const Schedule& from, const LinearLayout& layout) {
  std::vector<Schedule> near;
  const auto vary = [&](int Schedule::* field, std::initializer_list<int> values) {
    for (const int value : values) near.emplace_back(from).*field = value;
  };
  vary(&Schedule::repeats, {(from.repeats + 1) / 2, from.repeats * 2});
  vary(&Schedule::slices, {1, (from.slices + 1) / 2, from.slices * 2});
  vary(&Schedule::chunk, {from.chunk / 2, from.chunk * 2});
  // Only row operations and the network try so few registers, because top-k's other sorts would spill too
  // much.
  if (from.strategy == Strategy::automatic || from.strategy == Strategy::network)
    vary(&Schedule::registers, {32, 64});
  vary(&Schedule::registers, {128, 255});
  for (const LinearLayout& other : layoutsNear(layout)) {
    Schedule moved = from;
    moved.layout = other;
    moved.registers = 0;
    // Adjust the repeats, so that a pass covers as much of the row as before.
    moved.repeats =
        static_cast<int>(ceilDiv(from.repeats * static_cast<std::int64_t>(layout.getOutDimSize("col")),
                                 static_cast<std::int64_t>(other.getOutDimSize("col"))));
    near.push_back(moved);
    moved.repeats = 0;
    near.push_back(moved);
  }
  return near;
}

}  // namespace

std::vector<Program> neighboursOf(const Program& from, const Problem& problem, const Target& target) {
  std::vector<Program> found;
  const auto consider = [&](const auto& schedule) {
    try {
      Program program = generate(problem, target, schedule());
      const auto isSame = [&](const Program& other) { return other.source == program.source; };
      if (program.passes <= std::max<std::int64_t>(from.passes, kMostPasses) && !isSame(from) &&
          std::ranges::none_of(found, isSame))
        found.push_back(std::move(program));
    } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): the step has led past a limit.
    }
  };
  if (const std::optional<LinearLayout>& layout = from.schedule.layout) {
    for (const Schedule& near : schedulesNear(from.schedule, *layout)) consider([&] { return near; });
  }
  Schedule usual{.dependentLaunch = from.schedule.dependentLaunch};
  for (const std::int64_t eighths : {1, 4, 16, 64}) {
    Problem other = problem;
    other.rows[0].extent = ceilDiv(problem.rows[0].extent * eighths, 8);
    consider([&] { return generate(other, target, usual).schedule; });
  }
  for (const Strategy strategy : {Strategy::network, Strategy::threshold, Strategy::radix, Strategy::bitonic,
                                  Strategy::grid, Strategy::sieve}) {
    usual.strategy = strategy;
    consider([&] { return usual; });
  }
  return found;
}

}  // namespace xorlane
