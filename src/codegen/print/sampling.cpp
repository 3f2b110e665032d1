// Prints the sampler's Spec and lists its kernels. device/sample/sampler.cuh says what the Spec's members
// mean.
#include "codegen/launch_words.h"
#include "codegen/print/print.h"
#include "codegen/program.h"
#include "codegen/schedule/sample/design_sampling.h"
#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// Prints a function for each setting. It loads the row's own value if the call has a tensor for that
/// setting, and otherwise returns the call's number.
void printSettings(SpecPrinter& spec, const Problem& problem) {
  const std::vector<NumberSpec>& numbers = problem.definition->spec.numbers;
  for (int i = 0; i < std::ssize(numbers); ++i) {
    const std::string byRow = numbers[i].name + "ByRow";
    const std::string_view type = numbers[i].range == Range::whole ? "i64" : "f32";
    const std::string value = problem.has(byRow) ? fmt::format("*addressOf<{}>(a, row)", asTypeName(byRow))
                                                 : "words(a)." + printNumber(*problem.definition, i);
    spec.function(fmt::format("{} {}(const Arguments& a, i64 row)", type, numbers[i].name),
                  fmt::format("{}({})", type, value));
  }
  spec.function("u32 streamOf(const Arguments& a, u32 request)",
                problem.has(problem.definition->seeds)
                    ? fmt::format("request % u32(words(a).integers[{}])", LaunchWords(problem).streams)
                    : "request");
  spec.constant("bool", "kJoint", problem.constant("joint") != 0);
}

}  // namespace

KernelSet generateSampling(const Problem& problem, const Target& target, const Schedule& schedule) {
  const auto [design, sampler] = designSampling(problem, target, schedule);
  const bool verifies = problem.with(SpecialShape::sequence) != 0;
  if (verifies && !problem.has("step")) fail("`step` must be set");
  KernelSet kernelSet{design, {verifies ? "drafts.cuh" : "sampling_kernels.cuh"}};
  SpecPrinter spec = printCover(problem, design);
  spec.tile("BlockTile", sampler.block);
  spec.tile("LeaderTile", sampler.leaders);
  spec.tile("ChunkTile", sampler.chunks);
  spec.tile("RereadTile", sampler.reread);
  spec.tile("CounterTile", sampler.counters);
  spec.constant("u32", "kSummaries", sampler.summaries);
  spec.constant("int", "kBinBits", sampler.binBits);
  printOwnOperands(spec, problem, design);
  printSettings(spec, problem);

  if (design.slices > 1)
    kernelSet.add("_slices", design.tile, design.slices, "sampling::summariseSlice<Spec>(arguments)");
  kernelSet.add("", design.tile, 1,
                fmt::format("sampling::{}<Spec>(arguments)", verifies ? "verifyStep" : problem.name()));
  if (verifies) {
    const Tile rows(layoutOf({.threads = kBlockThreads, .threadsPerRow = 1}, target), target.warpSize);
    spec.tile("RowsTile", rows);
    spec.function("i64 steps(const Arguments& a)",
                  fmt::format("cols(a) - words(a).integers[{}]", LaunchWords::kDiagonal));
    kernelSet.add("_sequences", rows, 1, "sampling::endSequence<Spec>(arguments)").sharedBytes = 0;
  }
  kernelSet.declarations = spec.text();
  return kernelSet;
}

}  // namespace xorlane
