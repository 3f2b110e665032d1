// Top-k's Spec and kernels.
#include "codegen/print/print.h"
#include "codegen/program.h"

namespace xorlane {
namespace {

std::string printSpec(const Problem& problem, const Design& design) {
  constexpr std::array<std::string_view, 4> kScores{"raw", "logProbability", "softmax", "sigmoid"};
  SpecPrinter spec = printCover(problem, design);
  spec.alias("Entry", fmt::format("u{}", 8 * design.entryBytes));
  spec.constant("int", "kK", problem.k);
  spec.constant("bool", "kLargest", problem.constant("largest") != 0);
  spec.constant("Scores", "kScores", fmt::format("Scores::{}", kScores.at(problem.constant("scores"))));
  spec.constant("bool", "kRenormalizes", problem.constant("renormalize") != 0);
  spec.constant("bool", "kDividesByScales", problem.constant("dividesByScales") != 0);
  spec.function("Real scale(const Arguments& a)",
                "words(a)." + printNumber(*problem.definition, problem.definition->numberNamed("scale")));
  if (const std::optional<Selection>& selection = design.selection) {
    spec.tile("BlockTile", selection->block);
    spec.tile("ChunkTile", selection->chunks);
    spec.constant("int", "kBatch", selection->batch);
    spec.constant("int", "kMostChunks", selection->mostChunks);
    spec.constant("int", "kCandidates", selection->candidates);
    spec.constant("int", "kSamples", selection->samples);
    spec.constant("int", "kSharedMaxima", selection->sharedMaxima);
    spec.constant("int", "kBinBits", selection->binBits);
  } else {
    spec.constant("int", "kRunBits", ceilLog2(problem.k));
  }
  printOwnOperands(spec, problem, design);
  return spec.text();
}

}  // namespace

Blueprint draftTopK(const Problem& problem, const Target& target, const Schedule& schedule) {
  Blueprint blueprint{designTopK(problem, target, schedule)};
  const Design& design = blueprint.design;
  blueprint.declarations = printSpec(problem, design);
  if (!design.selection) {
    blueprint.headers = {"top_k_network.cuh"};
    blueprint.add("", design.tile, 1, "NetworkTopK<Spec>(arguments).run()");
  } else if (design.strategy == Strategy::radix) {
    blueprint.headers = {"top_k_radix.cuh"};
    blueprint.add("", design.tile, ceilDiv(problem.k, design.selection->batch),
                  "RadixTopK<Spec>(arguments).run()");
  } else if (design.slices == 1) {
    blueprint.headers = {"top_k_threshold.cuh"};
    blueprint.add("", design.tile, 1, "ThresholdTopK<Spec>(arguments, 1).run()");
  } else {
    blueprint.headers = {"top_k_threshold.cuh"};
    blueprint.add("_slices", design.tile, design.slices,
                  "ThresholdTopK<Spec>(arguments, Spec::kSlices).streamSlice()");
    blueprint.add("", design.selection->block, 1, "ThresholdTopK<Spec>(arguments, 1).selectFromSlices()");
  }
  return blueprint;
}

}  // namespace xorlane
