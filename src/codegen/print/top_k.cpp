// Top-k's Spec and kernels.
#include <fmt/ranges.h>

#include "codegen/launch_words.h"
#include "codegen/print/print.h"
#include "codegen/program.h"
#include "codegen/schedule/select/design_top_k.h"

namespace xorlane {
namespace {

void printScoring(SpecPrinter& spec, const Problem& problem, const Design& design) {
  constexpr std::array kScores{"raw", "logProbability", "softmax", "sigmoid", "sqrtSoftplus"};
  spec.constant("Scores", "kScores", fmt::format("Scores::{}", kScores.at(problem.constant("scores"))));
  spec.constant("bool", "kRenormalizes", problem.constant("renormalize") != 0);
  spec.constant("bool", "kDividesByScales", problem.constant("dividesByScales") != 0);
  for (const char* number : {"scale", "weightScale"}) {
    spec.function(fmt::format("Real {}(const Arguments& a)", number),
                  "words(a)." + printNumber(*problem.definition, problem.definition->numberNamed(number)));
  }
  spec.constant("int", "kGroups", groupsOf(problem));
  spec.constant("int", "kTopGroups", design.expertGroups ? problem.constant("topGroups") : 1);
  if (!design.expertGroups) return;
  spec.tile("GroupTile", design.expertGroups);
  spec.constant("int", "kGroupScoreOf", problem.constant("groupScoreOf"));
  spec.constant("int", "kGroupRunBits", ceilLog2(problem.constant("groupScoreOf")));
}

void printSelection(SpecPrinter& spec, const Selection& selection) {
  spec.tile("BlockTile", selection.block);
  spec.tile("ChunkTile", selection.chunks);
  spec.constant("int", "kBatch", selection.batch);
  spec.constant("int", "kMostChunks", selection.mostChunks);
  spec.constant("int", "kCandidates", selection.candidates);
  spec.constant("int", "kSamples", selection.samples);
  spec.constant("int", "kSharedMaxima", selection.sharedMaxima);
  spec.constant("int", "kMaximaVector", selection.maximaVector);
  spec.constant("int", "kBinBits", selection.binBits);
}

void printNetwork(SpecPrinter& spec, const Network& network, const Problem& problem) {
  spec.constant("int", "kRunBits", ceilLog2(problem.k));
  spec.constant("int", "kChunk", network.chunk);
  spec.constant("bool", "kRanksDoubles", network.ranksDoubles);
  spec.constant("int", "kNeighbouringRows", network.neighbouringRows);
}

void printBitonic(SpecPrinter& spec, const Bitonic& bitonic) {
  std::string exchanges;
  for (int i = 0; const auto& [partner, later, mirrors, halves, ends] : bitonic.exchanges) {
    exchanges += fmt::format("\n    i == {} ? Exchange{{{:#x}, {:#x}, {}, {}, {}}} :", i++, partner, later,
                             mirrors, halves, ends);
  }
  spec.constant("int", "kRunBits", ceilLog2(bitonic.slots));
  spec.constant("int", "kExchanges", bitonic.exchanges.size());
  spec.function("constexpr Exchange exchange(int i)", exchanges + " Exchange{}");
  spec.tile("WriterTile", bitonic.writers);
  spec.map("FromSorters", bitonic.fromSorters);
  spec.map("ToWriters", bitonic.toWriters);
}

void printGrid(SpecPrinter& spec, const Grid& grid, const Design& design) {
  spec.constant("int", "kRounds", grid.rounds);
  spec.constant("int", "kSearchBits", grid.searchBits);
  spec.constant("int", "kBracketSamples", grid.samples);
  spec.constant("int", "kDeviations", Grid::kDeviations);
  spec.constant("int", "kSegment", grid.segment);
  spec.constant("bool", "kSorts", grid.sorts);
  spec.constant("i64", "kListed", grid.listed);
  spec.constant("int", "kMerges", grid.merges);
  spec.constant("int", "kSearchBytes", grid.searchBytes);
  spec.constant("int", "kMergeBytes", grid.mergeBytes);
  spec.constant("i64", "kScratchBytes", design.scratch.perRow);
}

void printSieve(SpecPrinter& spec, const Sieve& sieve, const Design& design) {
  spec.constant("f32", "kMargin", fmt::format("{}F", sieve.margin));
  spec.constant("int", "kSampleGroups", sieve.groups);
  spec.constant("i64", "kSampleGroupSize", sieve.groupSize);
  spec.constant("int", "kSieved", sieve.listed);
  spec.constant("bool", "kSorts", sieve.sorts);
  spec.tile("WarpTile", sieve.warps);
  spec.constant("int", "kBounderBinBits", sieve.bounderBinBits);
  if (sieve.buckets == 0) return;
  spec.constant("int", "kDealerBinBits", sieve.dealerBinBits);
  spec.constant("int", "kBuckets", sieve.buckets);
  spec.constant("int", "kBucketBits", ceilLog2(sieve.buckets));
  spec.constant("int", "kPartsOfPass", sieve.partsOfPass);
  spec.constant("int", "kWriters", sieve.writers);
  spec.tile("SamplerTile", sieve.samplers);
  if (sieve.choice) {
    SpecPrinter choice;
    printSelection(choice, *sieve.choice);
    spec.nested("Choice", choice);
  }
  spec.tile("DealerTile", sieve.dealers);
  spec.constant("int", "kChoiceBytes", sieve.choiceBytes);
  spec.constant("int", "kDealerBytes", sieve.dealerBytes);
  spec.constant("int", "kBucketBytes", sieve.bucketBytes);
  spec.constant("i64", "kScratchBytes", design.scratch.perRow);
}

std::string printSpec(const Problem& problem, const Design& design) {
  SpecPrinter spec = printCover(problem, design);
  spec.alias("Entry", fmt::format("u{}", 8 * design.entryBytes));
  spec.constant("int", "kColShift", design.colShift);
  spec.constant("int", "kK", problem.k);
  spec.function("int k(const Arguments& a)",
                problem.isAnyK ? fmt::format("int(words(a).integers[{}])", LaunchWords::kPlaces) : "kK");
  spec.constant("bool", "kLargest", problem.constant("largest") != 0);
  spec.constant("bool", "kIsNetwork", design.strategy == Strategy::network);
  if (problem.has("pageTable")) spec.constant("int", "kPageSize", problem.constant("pageSize"));
  printScoring(spec, problem, design);
  if (design.network) printNetwork(spec, *design.network, problem);
  if (design.selection) printSelection(spec, *design.selection);
  if (design.selection && design.selection->ownBinBits > 0) {
    spec.constant("int", "kOwnBinBits", design.selection->ownBinBits);
    spec.constant("bool", "kSorts", sortsResults(problem));
  }
  if (design.bitonic) printBitonic(spec, *design.bitonic);
  if (design.grid) printGrid(spec, *design.grid, design);
  if (design.sieve) printSieve(spec, *design.sieve, design);
  printOwnOperands(spec, problem, design);
  return spec.text();
}

void addGridKernels(KernelSet& kernelSet, const Grid& grid, const Selection& selection) {
  const Design& design = kernelSet.design;
  const auto add = [&](const char* suffix, std::int64_t blocks, int sharedBytes, int stages,
                       const char* call) {
    Kernel& kernel = kernelSet.add(suffix, selection.block, blocks, call);
    kernel.sharedBytes = sharedBytes;
    kernel.stages = stages;
  };
  kernelSet.headers = {grid.sorts ? "grid_sort.cuh" : "grid_select.cuh"};
  if (grid.rounds > 0) {
    add("_bracket", 1, grid.searchBytes, 1, "GridSelection<Spec>(arguments, 1).bracket()");
    add("_narrow", design.slices, grid.searchBytes, grid.rounds + 1,
        "GridSelection<Spec>(arguments, Spec::kSlices).narrowDown()");
    add("_emit", design.slices, grid.searchBytes, 1, "GridSelection<Spec>(arguments, Spec::kSlices).emit()");
  }
  const std::int64_t runs = ceilDiv(grid.listed, selection.batch);
  if (grid.sorts) add("_runs", runs, design.sharedBytes, 1, "GridSort<Spec>(arguments).sortRuns()");
  if (grid.merges > 0) add("_merge", runs, grid.mergeBytes, grid.merges, "GridSort<Spec>(arguments).merge()");
}

void addSieveKernels(KernelSet& kernelSet, const Sieve& sieve, const Selection& selection) {
  const Design& design = kernelSet.design;
  if (!sieve.samplers) {
    kernelSet.headers = {"top_k_sieve.cuh"};
    kernelSet.add("", design.tile, 1, "SieveTopK<Spec>(arguments).run()");
    return;
  }
  kernelSet.headers = {"top_k_buckets.cuh"};
  kernelSet.add("_choose", *sieve.samplers, 1, "chooseBuckets<Spec>(arguments)").sharedBytes =
      sieve.choiceBytes;
  kernelSet.add("_deal", design.tile, design.slices, "Dealer<Spec>(arguments).run()").sharedBytes =
      sieve.dealerBytes;
  kernelSet.add("", selection.block, sieve.buckets, "BucketSort<Spec>(arguments).run()").sharedBytes =
      sieve.bucketBytes;
  if (sieve.writers > 0)
    kernelSet.add("_write", design.tile, sieve.writers, "writeSorted<Spec>(arguments)").sharedBytes = 0;
}

}  // namespace

KernelSet generateTopK(const Problem& problem, const Target& target, const Schedule& schedule) {
  KernelSet kernelSet{designTopK(problem, target, schedule)};
  const Design& design = kernelSet.design;
  kernelSet.declarations = printSpec(problem, design);
  if (design.bitonic) {
    kernelSet.headers = {"top_k_bitonic.cuh"};
    kernelSet.add("", design.tile, 1, "BitonicTopK<Spec>(arguments).run()");
  } else if (!design.selection) {
    kernelSet.headers = {"top_k_network.cuh"};
    kernelSet.add("", design.tile, 1, "NetworkTopK<Spec>(arguments).run()");
  } else if (design.sieve) {
    addSieveKernels(kernelSet, *design.sieve, *design.selection);
  } else if (design.grid) {
    addGridKernels(kernelSet, *design.grid, *design.selection);
  } else if (design.selection->ownBinBits > 0) {
    kernelSet.headers = {"top_k_held.cuh"};
    kernelSet.add("", design.tile, 1, "HeldTopK<Spec>(arguments).run()");
  } else if (design.strategy == Strategy::radix) {
    const bool sorts = sortsResults(problem);
    const std::int64_t blocks = sorts ? ceilDiv(problem.k, design.selection->batch) : 1;
    kernelSet.headers = {"top_k_radix.cuh"};
    kernelSet.add("", design.tile, blocks,
                  fmt::format("RadixTopK<Spec>(arguments, {}).{}()", blocks, sorts ? "sorted" : "unsorted"));
  } else if (design.selection->sharedMaxima > 0) {
    kernelSet.headers = {"top_k_threshold.cuh"};
    kernelSet.add("", design.tile, 1, "ThresholdTopK<Spec>(arguments, 1).run()");
  } else {
    kernelSet.headers = {"top_k_threshold.cuh"};
    kernelSet.add("_slices", design.tile, design.slices,
                  "ThresholdTopK<Spec>(arguments, Spec::kSlices).streamSlice()");
    kernelSet.add("", design.selection->block, 1,
                  fmt::format("ThresholdTopK<Spec{}>(arguments, 1).selectFromSlices()",
                              design.tile.rows() > 1 ? ", OnOneRow<Spec>" : ""));
  }
  return kernelSet;
}

}  // namespace xorlane
