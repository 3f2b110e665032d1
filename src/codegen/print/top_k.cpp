// Prints top-k's Spec, and lists the kernels of its strategy. device/select/top_k/top_k_spec.cuh describes
// what the Spec must provide.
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

void printNetwork(SpecPrinter& spec, const NetworkDesign& network, const Problem& problem) {
  spec.constant("int", "kRunBits", ceilLog2(problem.k));
  spec.constant("int", "kChunk", network.chunk);
  spec.constant("bool", "kSortsAsDoubles", network.sortsAsDoubles);
  spec.constant("int", "kNeighbouringRows", network.neighbouringRows);
}

void printBitonic(SpecPrinter& spec, const BitonicDesign& bitonic) {
  std::string exchanges;
  for (int i = 0;
       const auto& [partnerXor, laterMask, reversesSlots, dropsWorseHalf, endsMerge] : bitonic.exchanges) {
    exchanges += fmt::format("\n    i == {} ? Exchange{{{:#x}, {:#x}, {}, {}, {}}} :", i++, partnerXor,
                             laterMask, reversesSlots, dropsWorseHalf, endsMerge);
  }
  spec.constant("int", "kRunBits", ceilLog2(bitonic.slotsPerThread));
  spec.constant("int", "kExchanges", bitonic.exchanges.size());
  spec.function("constexpr Exchange exchange(int i)", exchanges + " Exchange{}");
  spec.tile("WriterTile", bitonic.writerTile);
  spec.map("SorterAddresses", bitonic.sorterAddresses);
  spec.map("WriterAddresses", bitonic.writerAddresses);
}

void printGridSort(SpecPrinter& spec, const GridSortDesign& sort) {
  spec.constant("int", "kDigits", sort.digits);
  spec.constant("bool", "kFilters", sort.filters);
  spec.constant("bool", "kStartsListed", sort.startsListed);
  spec.constant("bool", "kEndsListed", sort.endsListed);
  spec.constant("int", "kLists", sort.lists);
  spec.constant("i64", "kListCapacity", sort.listCapacity);
  spec.constant("int", "kItems", sort.items);
  spec.constant("u32", "kSortTiles", sort.sortTiles);
  spec.constant("u32", "kCountBlocks", sort.countBlocks);
  spec.tile("TransposeTile", sort.transposeTile);
  spec.constant("u32", "kTransposeBlocks", sort.transposeBlocks);
  spec.constant("int", "kCountSharedBytes", sort.countSharedBytes);
  spec.constant("int", "kPassSharedBytes", sort.passSharedBytes);
}

void printGrid(SpecPrinter& spec, const GridDesign& grid, const Design& design) {
  spec.tile("TeamTile", grid.teamTile);
  spec.constant("int", "kRounds", grid.rounds);
  spec.constant("int", "kSearchBinBits", grid.searchBinBits);
  spec.constant("int", "kBracketSamples", grid.bracketSamples);
  spec.constant("int", "kDeviations", GridDesign::kDeviations);
  spec.constant("int", "kSegmentCapacity", grid.segmentCapacity);
  spec.constant("bool", "kKeepsWinners", grid.keepsWinners);
  spec.constant("u32", "kStaged", grid.staged);
  spec.constant("int", "kEmitSharedBytes", grid.emitSharedBytes);
  spec.constant("int", "kSearchSharedBytes", grid.searchSharedBytes);
  spec.constant("i64", "kScratchBytes", design.scratch.perRow);
  spec.constant("bool", "kSorts", grid.sort.has_value());
  if (grid.sort) printGridSort(spec, *grid.sort);
}

void printSieve(SpecPrinter& spec, const SieveDesign& sieve, const Design& design) {
  spec.constant("f32", "kMargin", fmt::format("{}F", sieve.margin));
  spec.constant("int", "kSampleSets", sieve.sampleSets);
  spec.constant("i64", "kSamplesPerSet", sieve.samplesPerSet);
  spec.constant("int", "kListCapacity", sieve.listCapacity);
  spec.constant("bool", "kSorts", sieve.sorts);
  spec.tile("WarpTile", sieve.warpTile);
  spec.constant("int", "kBoundBinBits", sieve.boundBinBits);
  if (sieve.buckets == 0) return;
  spec.constant("int", "kScatterBinBits", sieve.scatterBinBits);
  spec.constant("int", "kBuckets", sieve.buckets);
  spec.constant("int", "kBucketBits", ceilLog2(sieve.buckets));
  spec.constant("int", "kPartsOfPass", sieve.partsOfPass);
  spec.constant("int", "kWriterBlocks", sieve.writerBlocks);
  spec.tile("SamplerTile", sieve.samplerTile);
  if (sieve.splitterSort) {
    SpecPrinter splitterSort;
    printSelection(splitterSort, *sieve.splitterSort);
    spec.nested("SplitterSort", splitterSort);
  }
  spec.tile("ScatterTile", sieve.scatterTile);
  spec.constant("int", "kSplitterSharedBytes", sieve.splitterSharedBytes);
  spec.constant("int", "kScatterSharedBytes", sieve.scatterSharedBytes);
  spec.constant("int", "kBucketSharedBytes", sieve.bucketSharedBytes);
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
  if (design.strategy == Strategy::threshold) spec.constant("i64", "kScratchBytes", design.scratch.perRow);
  if (design.bitonic) printBitonic(spec, *design.bitonic);
  if (design.grid) printGrid(spec, *design.grid, design);
  if (design.sieve) printSieve(spec, *design.sieve, design);
  printOwnOperands(spec, problem, design);
  return spec.text();
}

void addGridKernels(KernelSet& kernelSet, const GridDesign& grid) {
  const Design& design = kernelSet.design;
  const auto add = [&](const char* suffix, std::int64_t blocks, int sharedBytes, int stages,
                       const char* call) {
    Kernel& kernel = kernelSet.add(suffix, grid.teamTile, blocks, call);
    kernel.sharedBytes = sharedBytes;
    kernel.stages = stages;
  };
  if (grid.rounds > 0) {
    kernelSet.headers.emplace_back("top_k_grid_select.cuh");
    add("_bracket", 1, grid.searchSharedBytes, 1, "GridSelection<Spec>(arguments, 1).bracket()");
    add("_narrow", design.slices, grid.searchSharedBytes, grid.rounds + 1,
        "GridSelection<Spec>(arguments, Spec::kSlices).narrowDown()");
    if (!grid.sort || !grid.sort->filters) {
      add("_emit", design.slices, grid.emitSharedBytes, 1,
          "GridSelection<Spec>(arguments, Spec::kSlices).emit()");
    }
  }
  if (!grid.sort) return;
  const GridSortDesign& sort = *grid.sort;
  const auto addTranspose = [&](bool isWanted, const char* suffix, const char* call) {
    if (isWanted && sort.transposeTile)
      kernelSet.add(suffix, *sort.transposeTile, sort.transposeBlocks, call).sharedBytes = 0;
  };
  kernelSet.headers.emplace_back("top_k_grid_sort.cuh");
  if (grid.rounds == 0) add("_clear", 1, 0, 1, "GridSort<Spec>(arguments, 1).clear()");
  addTranspose(sort.startsListed && grid.rounds == 0, "_list", "GridSort<Spec>::listInput(arguments)");
  add("_count", sort.countBlocks, sort.countSharedBytes, 1,
      "GridSort<Spec>(arguments, Spec::kCountBlocks).count()");
  add("_pass", sort.sortTiles, sort.passSharedBytes, sort.digits,
      "GridSort<Spec>(arguments, Spec::kSortTiles).pass()");
  addTranspose(sort.endsListed, "_write", "GridSort<Spec>::writeList(arguments)");
}

void addSieveKernels(KernelSet& kernelSet, const SieveDesign& sieve, const SelectionDesign& selection) {
  const Design& design = kernelSet.design;
  if (!sieve.samplerTile) {
    kernelSet.headers = {"top_k_sieve.cuh"};
    kernelSet.add("", design.tile, 1, "SieveTopK<Spec>(arguments).run()");
    return;
  }
  kernelSet.headers = {"top_k_sieve_buckets.cuh"};
  kernelSet.add("_choose", *sieve.samplerTile, 1, "chooseSplitters<Spec>(arguments)").sharedBytes =
      sieve.splitterSharedBytes;
  kernelSet.add("_scatter", design.tile, design.slices, "BucketScatter<Spec>(arguments).run()").sharedBytes =
      sieve.scatterSharedBytes;
  kernelSet.add("", selection.teamTile, sieve.buckets, "BucketSort<Spec>(arguments).run()").sharedBytes =
      sieve.bucketSharedBytes;
  if (sieve.writerBlocks > 0)
    kernelSet.add("_write", design.tile, sieve.writerBlocks, "writeSorted<Spec>(arguments)").sharedBytes = 0;
}

}  // namespace

void printSelection(SpecPrinter& spec, const SelectionDesign& selection) {
  spec.tile("TeamTile", selection.teamTile);
  spec.tile("ChunkTile", selection.chunkTile);
  spec.constant("int", "kPlacesPerBlock", selection.placesPerBlock);
  spec.constant("int", "kMaxListedChunks", selection.maxListedChunks);
  spec.constant("int", "kMaxCandidates", selection.maxCandidates);
  spec.constant("int", "kSortSamples", selection.sortSamples);
  spec.constant("int", "kSharedMaxima", selection.sharedMaxima);
  spec.constant("int", "kBinBits", selection.binBits);
}

KernelSet generateTopK(const Problem& problem, const Target& target, const Schedule& schedule) {
  KernelSet kernelSet{designTopK(problem, target, schedule)};
  const Design& design = kernelSet.design;
  kernelSet.declarations = printSpec(problem, design);
  if (design.bitonic) {
    kernelSet.headers = {"top_k_bitonic.cuh"};
    kernelSet.add("", design.tile, 1, "BitonicTopK<Spec>(arguments).run()");
  } else if (design.grid) {
    addGridKernels(kernelSet, *design.grid);
  } else if (!design.selection) {
    kernelSet.headers = {"top_k_network.cuh"};
    kernelSet.add("", design.tile, 1, "NetworkTopK<Spec>(arguments).run()");
  } else if (design.sieve) {
    addSieveKernels(kernelSet, *design.sieve, *design.selection);
  } else if (design.selection->ownBinBits > 0) {
    kernelSet.headers = {"top_k_radix_held.cuh"};
    kernelSet.add("", design.tile, 1, "HeldTopK<Spec>(arguments).run()");
  } else if (design.strategy == Strategy::radix) {
    const bool sorts = sortsResults(problem);
    const std::int64_t blocks = sorts ? ceilDiv(problem.k, design.selection->placesPerBlock) : 1;
    kernelSet.headers = {"top_k_radix.cuh"};
    kernelSet.add("", design.tile, blocks,
                  fmt::format("RadixTopK<Spec>(arguments, {}).{}()", blocks, sorts ? "sorted" : "unsorted"));
  } else if (design.scratch.perRow == 0) {
    kernelSet.headers = {"top_k_threshold.cuh"};
    kernelSet.add("", design.tile, 1, "ThresholdTopK<Spec>(arguments, 1).run()");
  } else {
    kernelSet.headers = {"top_k_threshold.cuh"};
    kernelSet.add("_slices", design.tile, design.slices,
                  "ThresholdTopK<Spec>(arguments, Spec::kSlices).streamSlice()");
    kernelSet.add("", design.selection->teamTile, 1,
                  fmt::format("ThresholdTopK<Spec{}>(arguments, 1).selectFromSlices()",
                              design.tile.rows() > 1 ? ", OnOneRow<Spec>" : ""));
  }
  return kernelSet;
}

}  // namespace xorlane
