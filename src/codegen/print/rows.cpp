// Prints an operation whose body is in the row language: its Spec, the Row that the body receives, and the
// entry points of its kernels.
#include "codegen/print/rows.h"

#include <fmt/ranges.h>

#include <cmath>

#include "codegen/launch_words.h"
#include "codegen/program.h"
#include "codegen/schedule/product/design_products.h"
#include "codegen/schedule/rows/choose_rows.h"
#include "codegen/schedule/tiling.h"

namespace xorlane {
namespace {

std::string printList(const Problem& problem, OperandSet operands) {
  std::vector<std::string> names;
  for (const int operand : Members(operands)) names.push_back(tensorName(problem, operand));
  return fmt::format("row::List<{}>", fmt::join(names, ", "));
}

/// See device/row/partners.cuh and device/tile/swap.cuh.
void printPartners(SpecPrinter& spec, const Problem& problem, const std::optional<PartnerDesign>& design) {
  if (!design) {
    spec.alias("Partners", "Absent");
    return;
  }
  SpecPrinter partners;
  partners.constant("int", "kGroup", problem.partnerGroupSize());
  partners.constant("int", "kCols", bit(static_cast<int>(design->holders.threads.size())));
  partners.constant("int", "kLanes", design->lanes);
  partners.constant("int", "kSharedAt", design->sharedAt);
  partners.constant("int", "kBytesPerThread", PartnerDesign::kBytesPerThread);
  partners.linearMap("reg", design->holders.registers);
  partners.linearMap("thread", design->holders.threads);
  spec.nested("Partners", partners);
}

/// See device/scan/tile_scan.cuh and scan_tree.cuh.
void printScans(SpecPrinter& spec, const Problem& problem, const std::optional<ScanDesign>& design) {
  if (!design) {
    spec.alias("Scans", "Absent");
    return;
  }
  SpecPrinter scans;
  scans.constant("int", "kForwardCount", problem.scans(false));
  scans.constant("int", "kReverseCount", problem.scans(true));
  scans.linearMap("reg", design->holders.registers);
  scans.linearMap("thread", design->holders.threads);
  scans.constant("int", "kBits", design->holders.threads.size());
  scans.constant("int", "kLanes", design->lanes);
  scans.constant("int", "kSharedAt", design->swapAt);
  scans.constant("int", "kBytesPerThread", design->swapBytesPerThread);
  scans.constant("int", "kRowLanes", design->rowLanes);
  scans.constant("int", "kTableAt", design->tableAt);
  scans.constant("int", "kTableStride", design->tableStride);
  scans.constant("bool", "kAreTicketsReversed", areTicketsReversed(problem));
  if (design->levels > 0) {
    scans.constant("int", "kRadixBits", ceilLog2(design->radix));
    scans.constant("int", "kLevels", design->levels);
    scans.constant("int", "kTicketAt", design->ticketAt);
    scans.constant("int", "kCounterBytes", design->counterBytes);
    scans.constant("i64", "kScratchAt", design->scratchAt);
    scans.constant("i64", "kScratchPerRow", design->scratchPerRow);
    scans.constant("i64", "kTreeBytes", design->treeBytes);
  }
  spec.nested("Scans", scans);
}

/// The kernel that clears the scans' scratch memory. A block takes part of a row's, or those of several rows.
KernelSet::Item kernelToClear(const ScanDesign& scans) {
  constexpr std::int64_t kBlockBytes = std::int64_t{kBlockThreads} * kVectorBytes;
  const auto rows = static_cast<int>(std::max<std::int64_t>(kBlockBytes / scans.scratchPerRow, 1));
  const std::int64_t blocks = ceilDiv(scans.scratchPerRow, kBlockBytes);
  return {{"_clear", kBlockThreads, 1, 0, rows, blocks},
          fmt::format("row::clearScans<Spec, {}, {}>(arguments)", rows, blocks),
          0};
}

std::string printSpec(const Problem& problem, const Design& design, const RowDesign& rowDesign) {
  const Definition& definition = *problem.definition;
  SpecPrinter spec = printCover(problem, design);
  spec.tile("GroupTile", rowDesign.groups);
  printPartners(spec, problem, rowDesign.partners);
  printScans(spec, problem, rowDesign.scans);
  spec.constant("bool", "kHasRowIndex", definition.spec.usesRowIndex);
  if (rowDesign.finish) spec.tile("FinishTile", rowDesign.finish);
  spec.constant("bool", "kHasFinish", rowDesign.finish.has_value());
  spec.constant("int", "kParts", design.parts());
  // A scan's slices wait for each other, and a persistent tile writes its partial sums whatever the length.
  const bool skipsSlices = problem.isAnyLength && !problem.hasSegments() && design.slices > 1 &&
                           !rowDesign.scans && !rowDesign.columns;
  spec.constant("Col", "kSkipsSlicesOf", skipsSlices ? design.sliceCols() : 0);
  spec.constant("int", "kStages", stagesOf(problem, design));
  spec.constant("int", "kStateBytes", design.stateBytes);
  spec.constant("int", "kExchangeBytes", rowDesign.exchangeBytes);
  spec.constant("int", "kGroupsSharedAt", rowDesign.groupsSharedAt);
  if (rowDesign.columns) {
    spec.tile("ColumnTile", rowDesign.columns);
    spec.constant("int", "kPersistentTiles", design.persistentTiles);
    spec.constant("int", "kMergedRows", rowDesign.mergedRows);
    spec.constant("i64", "kScratchPerRow", design.scratch.perRow);
    spec.constant("i64", "kPartialsPerRow",
                  rowDesign.partialCols * std::popcount(problem.outputs(Per::column)));
  }
  spec.constant("int", "kPlaces", problem.k);
  spec.constant("int", "kRanked", problem.rankedPlaces());
  spec.constant("bool", "kHasRowVectors", design.access.along == Along::rows);
  std::int64_t partialsAt = 0;
  OperandSet overwritten = 0;
  if (problem.hasProducts()) spec.alias(tensorName(problem, kLead), "ProductRows");
  const OperandSet ofProducts = problem.hasProducts() ? only(kLead) | problem.with(SpecialShape::byKey) : 0;
  for (const int operand : Members(problem.given & ~ofProducts & ~problem.with(SpecialShape::offsets))) {
    SpecPrinter tensor = printTensor(problem, design, operand);
    overwritten |= definition.inPlaceOf[operand];
    if (definition.operand(operand).written)
      tensor.constant("u32", "kOverwrites", definition.inPlaceOf[operand]);
    if ((problem.outputs(Per::row) & only(operand)) != 0) {
      const int widest = widestVector(problem, operand);
      tensor.constant("int", "kRowsAdjacent",
                      std::min(rowsAtStride(problem, design.access, operand, 1), widest));
    }
    if ((problem.outputs(Per::column) & only(operand)) != 0) {
      tensor.constant("i64", "kPartialsAt", std::exchange(partialsAt, partialsAt + rowDesign.partialCols));
      tensor.constant("u32", "kSets", problem.setsOf(operand));
    }
    if ((rowDesign.staged & only(operand)) != 0)
      tensor.constant("int", "kStagedAt", rowDesign.stagedAt[operand]);
    spec.nested(tensorName(problem, operand), tensor);
  }
  spec.alias("Lead", tensorName(problem, kLead));
  if (design.access.peelsHead) spec.alias("Anchor", tensorName(problem, design.access.anchor));
  spec.alias("Inputs", printList(problem, problem.tiled() & ~definition.written));
  if (problem.gathers()) {
    spec.alias("Gather", tensorName(problem, definition.gather));
    spec.function("i64 entries(const Arguments& a)",
                  fmt::format("words(a).integers[{}]", LaunchWords::kEntries));
  }
  spec.constant("u32", "kMayBeOverwritten", overwritten);
  spec.constant("u32", "kStaged", rowDesign.staged);
  spec.alias("StagedInputs", printList(problem, rowDesign.staged));
  spec.alias("ColumnOutputs", printList(problem, problem.outputs(Per::column)));
  spec.constant("u32", "kOutputs", problem.given & definition.written);
  spec.constant("u32", "kLoadedFirst", rowDesign.loadedFirst);
  spec.constant("bool", "kMayLimitReads", problem.hasPositions() && design.access.along == Along::cols);
  spec.constant("bool", "kLoadsEarly", rowDesign.loadsEarly);
  spec.constant("bool", "kRevisits", problem.revisits());
  return spec.text();
}

/// The type and the value that stand for an optional input which the call lacks.
std::pair<std::string_view, std::string> printFallback(const Problem& problem, const OperandSpec& operand) {
  const bool followsLead =
      operand.types == Types::same || operand.types == Types::sameKind || operand.types == Types::any;
  const bool isReal = operand.per != Per::diagonal &&
                      (followsLead ? isFloat(problem.type(kLead))
                                   : operand.types == Types::floats || operand.types == Types::masks ||
                                         operand.types == Types::f32 || operand.types == Types::floats8 ||
                                         operand.types == Types::e2m1x2);
  const double value = operand.fallback;
  if (!isReal) {
    const bool isTooGreat = !(std::abs(value) < 0x1p63);
    return {"i64", isTooGreat ? (value < 0 ? "::xl::lowest<i64>()" : "::xl::highest<i64>()")
                              : fmt::format("{}", std::llround(value))};
  }
  const std::string magnitude = std::isnan(value)   ? "::xl::row::kNan"
                                : std::isinf(value) ? "::xl::row::kInfinity"
                                                    : fmt::format("{:#}", std::abs(value));
  return {"Spec::Real", fmt::format("Spec::Real({}{})", std::signbit(value) ? "-" : "", magnitude)};
}

/// Declares an operand as a member of the Row. The types are fully qualified, because the user names the
/// members, and a member could hide a type.
std::string printOperand(const Problem& problem, int index) {
  const OperandSpec& operand = problem.definition->operand(index);
  const auto declare = [&](std::string_view kind, std::string_view of, const std::string& value = "") {
    return fmt::format("::xl::row::{}<Engine{}{}> {}{{this->engine_{}{}}}", kind, of.empty() ? "" : ", ", of,
                       operand.name, value.empty() ? "" : ", ", value);
  };
  const bool isByRow = operand.per == Per::row || operand.per == Per::diagonal || operand.per == Per::lookup;
  if (!problem.has(index)) {
    if (operand.written) return declare("NoOutput", "");
    const auto [type, value] = printFallback(problem, operand);
    return declare(isByRow ? "NoRowInput" : "NoInput", type, value);
  }
  const std::string tensor = "Spec::" + tensorName(problem, index);
  if (operand.per == Per::diagonal)
    return declare(
        "Diagonal", tensor,
        fmt::format("Spec::words(this->engine_->arguments()).integers[{}]", LaunchWords::kDiagonal));
  if (operand.per == Per::table) return declare("Table", tensor);
  if (operand.per == Per::lookup) return declare("Lookup", tensor);
  if (operand.per == Per::place) return declare(operand.written ? "PlaceOutput" : "PlaceInput", tensor);
  if (!operand.written) return declare(isByRow ? "RowInput" : "Input", tensor);
  return declare(isByRow ? "RowOutput" : operand.per == Per::column ? "ColumnOutput" : "Output", tensor);
}

std::string printRow(const Problem& problem) {
  const OperationSpec& spec = problem.definition->spec;
  SpecPrinter row;
  for (std::size_t i = 0; i < spec.constants.size(); ++i)
    row.constant("int", spec.constants[i].name, problem.constants[i]);
  for (int i = 0; i < std::ssize(spec.numbers); ++i) {
    row.member(fmt::format("{} {} = Spec::words(this->engine_->arguments()).{}",
                           spec.numbers[i].range == Range::whole ? "::xl::i64" : "Spec::Real",
                           spec.numbers[i].name, printNumber(*problem.definition, i)));
  }
  for (int operand = 0; operand < std::ssize(spec.operands); ++operand) {
    const SpecialShape shape = problem.definition->operand(operand).special;
    if (shape != SpecialShape::byKey && shape != SpecialShape::offsets)
      row.member(printOperand(problem, operand));
  }
  return "template <class Engine>\n" + row.asStruct("Row : row::Basics<Engine>");
}

}  // namespace

std::string tensorName(const Problem& problem, int operand) {
  return "Operand_" + problem.definition->operand(operand).name;
}

std::string printSpecAndRow(const Problem& problem, const Design& design, const RowDesign& rowDesign) {
  return printSpec(problem, design, rowDesign) + printRow(problem) + '\n';
}

std::string printBody(const OperationSpec& spec) {
  return fmt::format("namespace xl::row::body {{\n{}{}}}  // namespace xl::row::body\n\n",
                     asFile(spec.fileName, spec.code), asFile("generated", ""));
}

KernelSet generateRows(const Problem& problem, const Target& target, const Schedule& schedule) {
  if (problem.hasSegments()) return generateSegments(problem, target, schedule, stateBytes(problem));
  const OperationSpec& spec = problem.definition->spec;
  const auto& [design, rowDesign] =
      (problem.hasProducts() ? designProductRows : designRows)(problem, target, schedule);
  KernelSet kernelSet{.design = design,
                      .headers = {"language.cuh"},
                      .bodies = printBody(spec),
                      .declarations = printSpecAndRow(problem, design, rowDesign)};
  if (problem.hasProducts()) kernelSet.headers.emplace_back("product_tile.cuh");
  if (problem.hasScans()) kernelSet.headers.emplace_back("tile_scan.cuh");
  const bool takesTickets = rowDesign.scans && design.slices > 1;
  if (takesTickets) kernelSet.entries.push_back(kernelToClear(*rowDesign.scans));

  const auto run = [&](std::string_view phase, std::string_view under, const std::string& view) {
    return fmt::format("row::runBody<{}, row::Phase::{}, Row, row::body::{}>({})", under, phase,
                       spec.function, view);
  };
  const auto viewFor = [&](std::string_view phase) -> std::string {
    if (takesTickets) return fmt::format("row::ByTicket<Spec, row::Phase::{}>(arguments).view()", phase);
    return design.access.along == Along::rows && design.slices > 1
               ? "TileView<Spec>::acrossRows(arguments)"
               : "TileView<Spec>(arguments, Spec::kSlices)";
  };
  const auto addSweep = [&](const char* suffix, std::string_view phase) -> Kernel& {
    Kernel& kernel = kernelSet.add(suffix, design.tile, design.slices, run(phase, "Spec", viewFor(phase)));
    kernel.subrows = design.access.folds;
    return kernel;
  };
  if (const int stages = stagesOf(problem, design); design.parts() > 1 && stages > 0)
    addSweep("_slices", "slices").stages = stages;
  if (rowDesign.finish) {
    const bool isLast = !problem.storesElements();
    Kernel& finish = kernelSet.add(
        isLast ? "" : "_totals", *rowDesign.finish, 1,
        run("finish", "row::FinishSpec<Spec>", "TileView<row::FinishSpec<Spec>>(arguments, 1)"));
    if (design.products) {
      finish.sharedBytes = design.products->buffersAt;
      finish.rowsPerBatch = 0;
    }
    if (!isLast) addSweep("", "whole");
  } else if (rowDesign.columns) {
    kernelSet
        .add("", design.tile, design.slices,
             fmt::format("row::runPersistent<Spec, Row, row::body::{}{}>(arguments)", spec.function,
                         takesTickets ? ", row::ByTicket<Spec, row::Phase::whole>" : ""))
        .persistentTiles = design.persistentTiles;
    std::int64_t allSets = 0;
    for (const int output : Members(problem.outputs(Per::column))) allSets += problem.setsOf(output);
    kernelSet
        .add("_columns", *rowDesign.columns, allSets,
             "row::finishColumns<Spec>(arguments, Spec::ColumnOutputs{})")
        .isOverColumns = true;
  } else {
    addSweep("", "whole");
    if (design.releasesEarly && !problem.gathers())
      kernelSet.entries.back().whileWaiting = "row::prefetchInputs<Spec>(arguments, Spec::Inputs{})";
  }
  return kernelSet;
}

}  // namespace xorlane
