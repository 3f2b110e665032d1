// Prints the Spec of rows that are products, which device/product/product_spec.cuh describes, and lists the
// kernels of their top-k. print/rows.cpp lists those of a body.
#include <fmt/ranges.h>

#include "codegen/print/print.h"
#include "codegen/product_operands.h"
#include "codegen/program.h"
#include "codegen/schedule/product/design_products.h"
#include "xorlane/nearest.h"

namespace xorlane {
namespace {

const char* instructionName(const ProductDesign& products) {
  constexpr std::array kNames{"", "wgmma", "mma", "fma"};
  return kNames.at(static_cast<std::size_t>(products.instruction));
}

void printRanking(SpecPrinter& spec, const Problem& problem, const ListDesign& lists) {
  const bool isSearch = problem.definition->constantNamed("metric") >= 0;
  spec.constant("bool", "kLargest",
                isSearch ? problem.constant("metric") != static_cast<int>(Metric::l2)
                         : problem.constant("largest") != 0);
  spec.constant("bool", "kNanLoses", isSearch);
  spec.constant("bool", "kScreens", screens(problem));
  spec.constant("i64", "kKeyTerms", lists.keyTerms);
  spec.constant("bool", "kFindsKeyTerms", lists.findsKeyTerms);
  if (!screens(problem)) return;
  spec.constant("Metric", "kMetric", fmt::format("Metric({})", problem.constant("metric")));
  spec.constant("f32", "kError", fmt::format("{:a}F", static_cast<float>(lists.relativeError)));
  spec.constant("int", "kKeysPerBlock", kKeysPerTermBlock);
}

std::string printTopKSpec(const Problem& problem, const Design& design) {
  const ListDesign& lists = present(present(design.products).lists);
  SpecPrinter spec = printCover(problem, design);
  spec.constant("u32", "kK", problem.k);
  printRanking(spec, problem, lists);
  if (problem.has("pageTable")) spec.constant("int", "kPageSize", problem.constant("pageSize"));
  spec.tile("WarpTile", lists.warpTile);
  spec.constant("int", "kWarpBinBits", lists.warpBinBits);
  spec.member(fmt::format("static constexpr u32 kPruned = {}, kKept = {}, kCapacity = {}", lists.pruned,
                          lists.kept, lists.capacity));
  spec.constant("i64", "kRowBytes", lists.rowBytes);
  spec.constant("u32", "kSweepingBlocks", lists.sweepingBlocks);
  if (lists.sample) {
    spec.member(
        fmt::format("struct Sample {{ static constexpr int kStride = {}, kGroups = {}, kSlices = {}; }}",
                    lists.sample->stride, lists.sample->groups, lists.sample->slices));
  } else {
    spec.alias("Sample", "Absent");
  }
  spec.constant("int", "kSortSharedBytes", lists.sortSharedBytes);
  printSelection(spec, present(design.selection));
  printOwnOperands(spec, problem, design);
  return spec.asStruct("Spec : ProductTopKDefaults") + '\n';
}

}  // namespace

void printProducts(SpecPrinter& spec, const Problem& problem, const Design& design) {
  const Definition& definition = *problem.definition;
  const ProductDesign& products = present(design.products);
  spec.nested("Queries", printTensor(problem, design, kLead));
  spec.nested("Keys", printTensor(problem, design, definition.productKeys));
  problem.has(definition.productBias)
      ? spec.nested("KeyBias", printTensor(problem, design, definition.productBias))
      : spec.alias("KeyBias", "Absent");
  spec.member(fmt::format("static constexpr int kDepth = {}, kQueryStep = {}, kKeyStep = {}",
                          problem.constant("productDepth"), problem.constant("productQueryStep"),
                          problem.constant("productKeyStep")));
  spec.constant("bool", "kScalesProducts", problem.constant("hasProductScale") != 0);
  spec.function(
      "f32 productScale(const Arguments& a)",
      fmt::format("f32(words(a).{})", printNumber(definition, definition.numberNamed("productScale"))));
  spec.constant("Instruction", "kInstruction", fmt::format("Instruction::{}", instructionName(products)));
  spec.map("Accumulator", products.accumulator);
  spec.map("Swizzle", products.swizzle);
  if (products.queryMatrices) spec.map("QueryMatrices", *products.queryMatrices);
  if (products.keyMatrices) spec.map("KeyMatrices", *products.keyMatrices);
  spec.tile("PieceTile", products.pieceTile);
  spec.constant("int", "kBuffers", products.buffers);
  spec.constant("int", "kBuffersAt", products.buffersAt);
  spec.constant("bool", "kKeepsQueries", products.keepsQueries);
  spec.constant("bool", "kUsesTma", products.usesTma);
  const auto varies = [&](int operand) {
    return products.rowsPerBatch > 0 && problem.rows[0].strides[operand] != 0;
  };
  spec.constant("bool", "kQueriesVary", varies(kLead));
  spec.constant("bool", "kKeysVary", varies(definition.productKeys));
}

KernelSet generateProductTopK(const Problem& problem, const Target& target, const Schedule& schedule) {
  KernelSet kernelSet{.design = designProductTopK(problem, target, schedule),
                      .headers = {"product_top_k.cuh"}};
  const Design& design = kernelSet.design;
  const ProductDesign& products = present(design.products);
  const ListDesign& lists = present(products.lists);
  kernelSet.declarations = printTopKSpec(problem, design);
  const auto addOther = [&](const char* suffix, const Tile& tile, std::int64_t blocks,
                            const std::string& call, int sharedBytes) -> Kernel& {
    Kernel& kernel = kernelSet.add(suffix, tile, blocks, call);
    kernel.sharedBytes = sharedBytes;
    kernelSet.entries.back().registers = 64;
    return kernel;
  };
  if (screens(problem) && !lists.findsKeyTerms) {
    Kernel& terms = addOther("_norms", products.pieceTile, lists.keyTerms / kKeysPerTermBlock,
                             "Screen<Spec>::writeKeyTerms(arguments)", 0);
    terms.rowsPerTile = kMostQueries;
    terms.rowsPerBatch = products.rowsPerBatch;
  }
  const Tile& block = present(design.selection).teamTile;
  if (lists.sample)
    kernelSet.add("_sample", design.tile, lists.sample->slices, "ProductSample<Spec>::run(arguments)");
  addOther("_limit", block, 1, "ProductTopK<Spec>(arguments, 1).findLimit()", lists.sortSharedBytes);
  kernelSet.add("_lists", design.tile, design.slices, "ProductLists<Spec>(arguments).run()").persistentTiles =
      static_cast<int>(ceilDiv(lists.sweepingBlocks, design.slices));
  if (screens(problem))
    addOther("_exact", block, 1, "ProductTopK<Spec>(arguments, 1).makeExact()", lists.sortSharedBytes);
  const std::int64_t blocks = ceilDiv(problem.k, present(design.selection).placesPerBlock);
  addOther("", block, blocks, fmt::format("ProductTopK<Spec>(arguments, {}).sort()", blocks),
           lists.sortSharedBytes);
  return kernelSet;
}

std::string explainProducts(const Problem& problem, const Design& design) {
  const ProductDesign& products = present(design.products);
  const Tile& tile = design.tile;
  std::string text = fmt::format("{} over up to {} keys of {} {}{}\n", problem.name(), products.mostKeys,
                                 problem.constant("productDepth"), nameOf(problem.productType()),
                                 problem.per(Per::place) != 0 ? fmt::format(", k = {}", problem.k) : "");
  text += fmt::format("products   by {}, loaded by {} into {} buffers; the queries {}\n",
                      instructionName(products), products.usesTma ? "TMA" : "threads", products.buffers,
                      products.keepsQueries ? "stay in shared memory" : "are loaded with each pass");
  text += fmt::format("tile       {} x {} on {} threads, slices {}\n", tile.rows(), tile.cols(),
                      tile.threads(), design.slices);
  if (const std::optional<ListDesign>& lists = products.lists) {
    if (const std::optional<SampleDesign>& sample = lists->sample) {
      text += fmt::format("sample     of one pass in {}, in {} slices with {} groups for each thread\n",
                          sample->stride, sample->slices, sample->groups);
    }
    text +=
        fmt::format("lists      of up to {}, pruned to {}{}\n", lists->capacity, lists->pruned,
                    screens(problem) ? "; they hold bounds, and the winners are computed again exactly" : "");
  }
  text += fmt::format("memory     {} shared bytes a block, {} scratch bytes a row\n", design.sharedBytes,
                      design.scratch.perRow);
  return text + "layout" + tile.layout.toString() + "\n";
}

}  // namespace xorlane
