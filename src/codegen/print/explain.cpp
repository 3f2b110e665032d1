#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/print/print.h"

namespace xorlane {

std::string explain(const Problem& problem, const Design& design) {
  constexpr std::array<std::string_view, 4> kStrategies{"", "network", "threshold", "radix"};
  const Tile& tile = design.tile;
  const Access& access = design.access;
  std::string text =
      fmt::format("{} over rows of {}{} {}{}\n", problem.operation.name(), problem.isBounded ? "up to " : "",
                  problem.colCount(), nameOf(problem.type(xl::kInput)),
                  problem.operation.kind == Kind::topK ? fmt::format(", k = {}", problem.k) : "");
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<10} {}\n", label, value);
  };

  if (design.strategy != Strategy::automatic) {
    std::string chunk;
    if (design.selection) {
      if (const auto& chunks = design.selection->chunks) chunk = fmt::format(", chunk {}", chunks->cols());
    }
    line("strategy",
         fmt::format("{}{}, {}-bit entries", kStrategies.at(static_cast<std::size_t>(design.strategy)), chunk,
                     8 * design.entryBytes));
  }
  line("tile",
       fmt::format("{} x {} on {} x {} threads", tile.rows(), tile.cols(), tile.blocks(), tile.threads()));
  line("cover",
       fmt::format("repeats {}, passes {}, slices {}", design.repeats, design.passes, design.slices));

  std::vector<std::string> widths;
  for (int i = 0; i < xl::kRoles; ++i) {
    const auto role = static_cast<Role>(i);
    if (problem.isElementwise(role))
      widths.push_back(fmt::format("{} {}", nameOf(role), access.widths[role]));
  }
  line("vectors",
       fmt::format(
           "along {}: {}{}", access.along == Along::rows ? "rows" : "columns", fmt::join(widths, ", "),
           access.fringe > 0 ? fmt::format("; up to {} single elements at the edges", access.fringe) : ""));
  line("reduction",
       fmt::format("thread xor [{}]: {} by shuffle, {} by shared memory, {} by cluster",
                   fmt::join(tile.steps, ", "), tile.laneSteps, tile.warpSteps, tile.blockSteps));
  line("memory", fmt::format("{} shared bytes a block, {} scratch bytes a row", design.sharedBytes,
                             design.scratchPerRow));
  return text + "layout" + tile.layout.toString() + "\n";
}

}  // namespace xorlane
