// Prints the sampler's Spec and lists its kernels. device/sample/sampler.cuh says what the Spec's members
// mean.
#include <numeric>

#include "codegen/launch_words.h"
#include "codegen/print/print.h"
#include "codegen/program.h"
#include "codegen/schedule/sample/design_sampling.h"
#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// The expression for the spec's number `index`: the row's own value if the call has an array for that
/// setting, and otherwise the call's number.
std::string printSetting(const Problem& problem, int index) {
  const int operand = problem.definition->settings + index;
  if ((problem.launchSettings() & only(operand)) != 0) {
    const std::int64_t rowsPerRequest =
        std::accumulate(problem.rows.begin() + 1, problem.rows.end(), std::int64_t{1},
                        [](std::int64_t count, const Axis& axis) { return count * axis.extent; });
    return fmt::format(
        "sampling::settingOf<{}>(words(a).operands[{}], words(a).numbers[{}], i64(u64(row) / {}))",
        nameOf(problem.usualSettingType(index)), operand, index, rowsPerRequest);
  }
  if (index >= problem.definition->settingCount) {
    return index < LaunchWords(problem).numbers ? "words(a)." + printNumber(*problem.definition, index) : "0";
  }
  if (!problem.has(operand)) return "words(a)." + printNumber(*problem.definition, index);
  return fmt::format("*addressOf<{}>(a, row)", asTypeName(problem.definition->operand(operand).name));
}

void printSettings(SpecPrinter& spec, const Problem& problem) {
  for (int i = 0; const NumberSpec& number : problem.definition->spec.numbers) {
    const std::string_view type = number.range == Range::whole ? "i64" : "f32";
    spec.function(fmt::format("{} {}(const Arguments& a, i64 row)", type, number.name),
                  fmt::format("{}({})", type, printSetting(problem, i++)));
  }
  if (problem.definition->seeds >= 0) {
    spec.function("u32 streams(const Arguments& a)",
                  fmt::format("u32(words(a).integers[{}])", LaunchWords(problem).streams));
  }
  const bool isJoint = problem.constant("joint") != 0;
  spec.constant("bool", "kJoint", isJoint);
  // Top-p on the whole row does not depend on min-p, wherever that comes.
  spec.constant("bool", "kMinPLast", problem.constant("minPLast") != 0 && !isJoint);
  spec.constant("bool", "kHasSoftcap", problem.constant("hasSoftcap") != 0);
  spec.constant("bool", "kFiltered", problem.has("logprobs") && problem.constant("filtered") != 0);
}

/// What device/sample/requests.cuh needs to find a row's inputs.
void printRequests(SpecPrinter& spec, const Problem& problem, bool verifies) {
  const Definition& definition = *problem.definition;
  for (const char* name : {"step", "segments", "logprobs"}) {
    if (definition.operandNamed(name) < 0) spec.alias(asTypeName(name), "Absent");
  }
  spec.constant("u32", "kBySlot", problem.has(definition.slots) ? definition.bySlot : 0);
  spec.constant("u32", "kRagged", problem.has(definition.segments) ? definition.ragged : 0);
  spec.function("i64 steps(const Arguments& a)",
                verifies ? fmt::format("cols(a) - words(a).integers[{}]", LaunchWords::kDiagonal) : "1");
  if (!problem.looksUpRows()) return;
  const int bounds = LaunchWords(problem).bounds;
  spec.function("i64 slotCount(const Arguments& a)", fmt::format("words(a).integers[{}]", bounds));
  spec.function("i64 raggedRows(const Arguments& a)", fmt::format("words(a).integers[{}]", bounds + 1));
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
  spec.constant("u32", "kListed", sampler.listed);
  spec.constant("int", "kBinBits", sampler.binBits);
  spec.constant("u32", "kMostBiased", kMostBiasedTokens);
  spec.constant("int", "kSamplerBytes", design.sharedBytes - sampler.biasBytes - sampler.plainRowBytes);
  spec.constant("int", "kBiasBytes", sampler.biasBytes);
  spec.constant("int", "kPlainRowBytes", sampler.plainRowBytes);
  spec.constant("u32", "kSummarySets", sampler.summarySets);
  spec.constant("u32", "kSummarySet", 0);
  spec.constant("int", "kSummaryBarrier", 1);
  printOwnOperands(spec, problem, design);
  spec.alias("Input", "Logits");
  printSettings(spec, problem);
  printRequests(spec, problem, verifies);

  if (design.slices > 1) {
    kernelSet.add("_slices", design.tile, design.slices,
                  fmt::format("sampling::summarise{}<Spec>(arguments)", verifies ? "Step" : "Slice"));
  }
  kernelSet.add("", design.tile, 1,
                fmt::format("sampling::{}<Spec>(arguments)", verifies ? "verifyStep" : problem.name()));
  if (verifies) {
    const Tile rows(layoutOf({.threads = kBlockThreads, .threadsPerRow = 1}, target), target.warpSize);
    spec.tile("RowsTile", rows);
    kernelSet.add("_sequences", rows, 1, "sampling::endSequence<Spec>(arguments)").sharedBytes = 0;
  }
  kernelSet.declarations = spec.text();
  return kernelSet;
}

}  // namespace xorlane
