#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/print/print.h"
#include "codegen/program.h"

namespace xorlane {

std::string explain(const Problem& problem, const Design& design) {
  if (design.products) return explainProducts(problem, design);
  if (design.windows) return explainSegments(problem, design);
  constexpr std::array<std::string_view, 7> kStrategies{"",        "network", "threshold", "radix",
                                                        "bitonic", "grid",    "sieve"};
  const Tile& tile = design.tile;
  const Access& access = design.access;
  std::string text = fmt::format(
      "{} over rows of {}{} {}{}\n", problem.name(), problem.isAnyLength ? "up to " : "", problem.colCount(),
      nameOf(problem.type(kLead)),
      problem.per(Per::place) != 0 ? fmt::format(", k {} {}", problem.isAnyK ? "up to" : "=", problem.k)
                                   : "");
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<10} {}\n", label, value);
  };

  if (design.strategy != Strategy::automatic) {
    const std::string chunk =
        design.chunk() > (design.network ? 1 : 0) ? fmt::format(", chunk {}", design.chunk()) : "";
    line("strategy",
         fmt::format("{}{}, {}-bit entries", kStrategies.at(static_cast<std::size_t>(design.strategy)), chunk,
                     8 * design.entryBytes));
  }
  if (const std::optional<GridDesign>& grid = design.grid) {
    line("kernels", fmt::format("up to {} rounds of selection, and {} passes of radix sort", grid->rounds,
                                grid->sort ? grid->sort->digits : 0));
  }
  if (const std::optional<SieveDesign>& sieve = design.sieve) {
    const std::string samples =
        sieve->sampleSets > 0 ? fmt::format("{} sets of {}", sieve->sampleSets, sieve->samplesPerSet) : "no";
    const std::string buckets = sieve->buckets > 0 ? fmt::format(", buckets {}", sieve->buckets) : "";
    line("sieve", fmt::format("{} samples, lists of {}{}", samples, sieve->listCapacity, buckets));
  }
  line("tile",
       fmt::format("{} x {} on {} x {} threads", tile.rows(), tile.cols(), tile.blocks(), tile.threads()));
  line("cover",
       fmt::format("repeats {}, passes {}, slices {}", design.repeats, design.passes, design.slices) +
           (access.folds > 1 ? fmt::format(", folds {}", access.folds) : ""));

  std::vector<std::string> widths;
  for (const int operand : Members(problem.tiled() | problem.per(Per::table))) {
    widths.push_back(fmt::format("{} {}{}", problem.definition->operand(operand).name, access.joined[operand],
                                 access.joined[operand] > access.widths[operand] ? " unaligned" : ""));
  }
  line("vectors", fmt::format("along {}: {}{}", access.along == Along::rows ? "rows" : "columns",
                              fmt::join(widths, ", "),
                              access.edgeCols > 0
                                  ? fmt::format("; up to {} single elements at the edges", access.edgeCols)
                                  : ""));
  line("reduction",
       fmt::format("thread xor [{}]: {} by shuffle, {} by shared memory, {} by cluster",
                   fmt::join(tile.steps, ", "), tile.laneSteps, tile.warpSteps, tile.blockSteps));
  line("memory", fmt::format("{} shared bytes a block, {} scratch bytes a row", design.sharedBytes,
                             design.scratch.perRow));
  if (design.scratch.partialRows > 0) {
    line("columns",
         fmt::format("up to {} partial sums of each, in {} scratch bytes", design.scratch.partialRows,
                     design.scratch.partialRows * design.scratch.perPartialRow));
  }
  return text + "layout" + tile.layout.toString() + "\n";
}

std::string explainWithEstimate(const Program& program, const Problem& problem, const Target& target) {
  const std::int64_t rows = std::max<std::int64_t>(problem.rowCount(), 1);
  double microseconds = 0;
  for (const Design& design : program.designs) microseconds += design.estimate(problem, target, design, rows);
  std::string text = program.explanation;
  return text.insert(text.rfind("\nlayout") + 1,
                     fmt::format("estimate   {:.1f} us for {} row{} on the {}\n", microseconds, rows,
                                 rows == 1 ? "" : "s", target.machine.name));
}

}  // namespace xorlane
