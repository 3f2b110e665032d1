#include "codegen/program.h"

#include <algorithm>

#include "codegen/print/print.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

std::string printKernel(const KernelSet::Item& item, bool hasTensorMaps) {
  const auto& [kernel, call, registers, releasesEarly, whileWaiting, spec] = item;
  const int resident =
      registers > 0 ? std::clamp(kRegistersPerMultiprocessor / registers / kernel.threads, 1, 32) : 0;
  const std::string waiting = (whileWaiting.empty() ? "" : "  " + whileWaiting + ";\n") +
                              (releasesEarly ? "  releaseNextKernel();\n" : "") + "  awaitEarlierKernel();\n";
  return fmt::format(
      "XL_KERNEL({0}, {1}){2} void {3}({7}{6}::Words arguments) {{\n{4}  {5};\n}}\nXL_ENTRY({3})\n\n",
      kernel.threads, resident, kernel.cluster > 1 ? fmt::format(" XL_CLUSTER({})", kernel.cluster) : "",
      kernel.name, (kernel.cluster > 1 ? "  initMbarriers();\n" : "") + (kernel.isDependent ? waiting : ""),
      call, spec, hasTensorMaps ? "XL_GRID_CONSTANT " : "");
}

/// Puts the operation's name before each error, so that the schedules' rules need not.
KernelSet kernelsFor(const Problem& problem, const Target& target, const Schedule& schedule) try {
  if (std::min({schedule.repeats, schedule.slices, schedule.chunk, schedule.registers}) < 0)
    fail("the schedule's repeats, slices, chunk and registers may not be negative");
  const std::optional<OwnKernels>& own = problem.definition->kernels;
  KernelSet kernelSet = (own ? own->generate : generateRows)(problem, target, schedule);
  if (const int bytes = kernelSet.design.blockBytes(); bytes > target.sharedBytes) {
    fail("the schedule needs {} bytes of shared memory, but a block on {} has {}", bytes, target.name,
         target.sharedBytes);
  }
  return kernelSet;
} catch (const ArgumentError& error) {
  fail("{}: {}", problem.name(), error.what());
}

}  // namespace

Kernel& KernelSet::add(std::string suffix, const Tile& tile, std::int64_t tilesPerRow, std::string call) {
  const int rows = design.busyRows > 0 && tile.layout == design.tile.layout ? design.busyRows : tile.rows();
  entries.push_back({{std::move(suffix), tile.threads(), tile.blocks(), design.sharedBytes, rows,
                      tile.blocks() * tilesPerRow},
                     std::move(call),
                     design.registers,
                     design.releasesEarly});
  if (design.products && tile.layout == design.tile.layout) {
    entries.back().kernel.rowsPerBatch = design.products->rowsPerBatch;
  } else if (design.products) {
    entries.back().registers = 0;
  }
  return entries.back().kernel;
}

void KernelSet::append(const KernelSet& next, std::string_view scope) {
  headers.insert(headers.end(), next.headers.begin(), next.headers.end());
  bodies += next.bodies;
  declarations += fmt::format("namespace {0} {{\n\n{1}}}  // namespace {0}\n\n", scope, next.declarations);
  for (Item item : next.entries) {
    item.kernel.name = fmt::format("_{}{}", scope, item.kernel.name);
    item.call = fmt::format("using {0}::Spec, {0}::Row;\n  {1}", scope, item.call);
    item.whileWaiting.clear();
    item.spec = fmt::format("{}::Spec", scope);
    entries.push_back(std::move(item));
  }
  appendedDesigns.push_back(next.design);
  design.scratch.perRow = std::max(design.scratch.perRow, next.design.scratch.perRow);
  std::ranges::transform(design.access.widths, next.design.access.widths, design.access.widths.begin(),
                         std::ranges::max);
}

Program generate(const Problem& problem, const Target& target, const Schedule& schedule) {
  KernelSet kernelSet = kernelsFor(problem, target, schedule);
  const Design& design = kernelSet.design;
  // Dependent launch and clusters both came with sm_90, so `maxCluster` tells whether the target has either.
  Program program{.explanation = explain(problem, design),
                  .scratch = design.scratch,
                  .access = design.access,
                  .words = LaunchWords(problem),
                  .schedule = {.strategy = design.strategy,
                               .layout = design.tile.layout,
                               .repeats = design.repeats,
                               .slices = design.parts(),
                               .chunk = design.chunk(),
                               .registers = design.registers,
                               .fit = problem.isAnyLength ? Fit::anyLength : Fit::exact,
                               .dependentLaunch = schedule.dependentLaunch && target.maxCluster > 1},
                  .passes = design.passes,
                  .real = problem.realType(),
                  .isAnyLength = problem.isAnyLength};
  if (design.products || design.windows) {  // The caller cannot choose their layouts.
    program.schedule.layout.reset();
    program.schedule.repeats = 0;
  }
  if (program.windows = design.windows; program.windows) program.schedule.slices = 0;
  if (const std::optional<ProductDesign>& products = design.products) {
    program.usesWgmma = products->instruction == ProductInstruction::wgmma;
    program.boxRows = products->usesTma ? design.tile.rows() : 0;
  }
  program.source = fmt::format(
      "{}//\n// Generated by xorlane. The Spec and the kernels are at the end.\n\n{}{}namespace xl {{\n\n{}",
      asComment(program.explanation), printDeviceHeaders(kernelSet.headers), kernelSet.bodies,
      kernelSet.declarations);
  for (KernelSet::Item& item : kernelSet.entries) {
    Kernel& kernel = item.kernel;
    kernel.name = fmt::format("xorlane_{}{}", problem.name(), kernel.name);
    // A call's own kernels overlap only under dependent launch. On the H100, overlapping them by default
    // gained nothing.
    kernel.isDependent = program.schedule.dependentLaunch;
    program.source += printKernel(item, design.usesTma());
    program.cluster = std::max(program.cluster, kernel.cluster);
    program.kernels.push_back(kernel);
  }
  program.source += "}  // namespace xl\n";
  program.designs = std::move(kernelSet.appendedDesigns);
  program.designs.push_back(design);
  return program;
}

}  // namespace xorlane
