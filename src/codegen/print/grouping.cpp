// Prints the Spec of `groupByExpert` and lists its kernels. device/select/group_by_expert.cuh says what the
// Spec's members mean.
#include "codegen/print/print.h"
#include "codegen/program.h"
#include "codegen/schedule/select/design_grouping.h"
#include "codegen/schedule/tiling.h"

namespace xorlane {

KernelSet generateGrouping(const Problem& problem, const Target& target, const Schedule& schedule) {
  const Design design = designGrouping(problem, target, schedule);
  KernelSet kernelSet{design, {"group_by_expert.cuh"}};
  SpecPrinter spec = printCover(problem, design);
  spec.tile("BlockTile", teamOf(design.tile.threads(), target));
  spec.constant("u32", "kCount", problem.constant("count"));
  spec.constant("u32", "kBlock", problem.constant("block"));
  printOwnOperands(spec, problem, design);

  const auto add = [&](const char* suffix, const char* step) -> Kernel& {
    Kernel& kernel =
        kernelSet.add(suffix, design.tile, 1, fmt::format("Grouper<Spec>(arguments).{}()", step));
    // The grid has a block for each tile of choices, until it has `slices` blocks.
    kernel.subrows = static_cast<int>(std::min<std::int64_t>(problem.colCount(), 1 << 30));
    kernel.rowsPerTile = design.tile.threads() * design.repeats;
    kernel.persistentTiles = design.slices;
    return kernel;
  };
  if (design.slices > 1) add("_counts", "publishCounts");
  add("", design.slices > 1 ? "groupByTiles" : "group").leastTiles = 1;
  kernelSet.declarations = spec.text();
  return kernelSet;
}

}  // namespace xorlane
