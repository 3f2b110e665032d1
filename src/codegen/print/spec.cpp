// Prints the part of a Spec that all operations share: how the tile covers a row, and a Tensor for each
// operand. device/tile/contracts.cuh says what each member means.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>

#include "codegen/launch_words.h"
#include "codegen/print/print.h"
#include "codegen/schedule/any_length.h"

namespace xorlane {
namespace {

std::string printInteger(int index) { return fmt::format("words(a).integers[{}]", index); }

/// Prints the offset of a flat `index` over `axes`. The outermost axis needs no extent, so one kernel serves
/// any number of rows. With `strideWord`, that axis takes its stride from that integer of the launch. The
/// divisions are in the type `bits`, since those of 32 bits take a third of the instructions.
std::string printOffset(const AxisList& axes, int operand, std::string_view index, std::string_view bits,
                        std::optional<int> strideWord = {}) {
  std::vector<std::string> terms;
  std::int64_t inner = 1;
  for (auto i = std::ssize(axes) - 1; i >= 0; inner *= axes[i--].extent) {
    if (axes[i].strides[operand] == 0) continue;
    std::string term(index);
    if (axes.size() > 1) {
      term = fmt::format("i64({}({}){}{})", bits, index, inner > 1 ? fmt::format(" / {}", inner) : "",
                         i > 0 ? fmt::format(" % {}", axes[i].extent) : "");
    }
    terms.push_back(fmt::format(
        "{} * {}", term,
        i == 0 && strideWord ? printInteger(*strideWord) : std::to_string(axes[i].strides[operand])));
  }
  return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + "));
}

/// An any-length kernel has only strides of 0 and 1 compiled in, and gets the others at launch.
std::string printStride(std::int64_t stride, int word) {
  return isExactStride(stride) ? std::to_string(stride) : printInteger(word);
}

std::string printAnyLengthRowOffset(const AxisList& axes, int operand) {
  std::vector<std::string> terms;
  std::string quotient = "u64(row)";
  for (int i = 0; i < std::ssize(axes); ++i) {
    const std::string extent = printInteger(LaunchWords::rowExtent(i));
    terms.push_back(fmt::format(
        "i64({}{}) * {}", quotient, i + 1 < std::ssize(axes) ? " % " + extent : "",
        printStride(axes[axes.size() - 1 - i].strides[operand], LaunchWords::rowStride(operand, i))));
    quotient += " / " + extent;
  }
  return fmt::format("{}", fmt::join(terms, " + "));
}

/// Whether all of a thread's row slots would load the same elements of an input.
bool isSameInRows(const Problem& problem, const Design& design, int operand) {
  const auto movesColumn = [](Word basis) { return basis != 0; };
  return !problem.definition->operand(operand).written && !design.access.peelsHead &&
         !design.access.endsAtLength && !(operand == kLead && problem.gathers()) &&
         std::ranges::all_of(problem.rows, [&](const Axis& axis) { return axis.strides[operand] == 0; }) &&
         std::ranges::none_of(std::span(design.tile.registerCol).subspan(design.tile.colSlotBits),
                              movesColumn);
}

/// The cache hint for a row's loads. A split row that is read only once should not evict the scratch memory
/// that the second kernel reads. Down an outer axis, the bytes beside a tile's belong to another tile, which
/// will want them soon.
const char* printReuse(const Problem& problem, const Design& design) {
  const bool readsOnce = !problem.storesElements() && problem.definition->spec.stages <= 1;
  if (design.access.along == Along::rows) return "Reuse::nearby";
  return design.parts() > 1 && readsOnce ? "Reuse::never" : "Reuse::likely";
}

}  // namespace

SpecPrinter printTensor(const Problem& problem, const Design& design, int operand) {
  const bool isByGroup = (problem.definition->operandsPer(Per::group) & only(operand)) != 0;
  const Operand& own = problem.definition->operand(operand);
  const std::string col = isByGroup || own.isPacked() ? "i64(u64(col) / kGroup)" : "col";
  SpecPrinter tensor;
  const bool isQueries = operand == kLead && problem.hasProducts();
  tensor.alias("Element", own.isPacked() ? "f4e2m1x2"
                                         : nameOf(isQueries ? problem.productType() : problem.type(operand)));
  tensor.member(fmt::format("static constexpr int kIndex = {}, kAccess = {}, kJoined = {}, kGroup = {}",
                            operand, design.access.widths[operand], design.access.joined[operand],
                            isByGroup        ? problem.groupSize()
                            : own.isPacked() ? 2
                                             : colsAlike(problem, design.access, operand)));
  tensor.member(fmt::format("static constexpr bool kIsBoolean = {}, kSameInRows = {}",
                            problem.type(operand) == DType::boolean, isSameInRows(problem, design, operand)));
  tensor.constant("bool", "kIsGathered", operand == kLead && problem.gathers());
  tensor.constant("int", "kRowsAlike", rowsAtStride(problem, design.access, operand, 0));
  tensor.function("Element* data(const Arguments& a)", "static_cast<Element*>(words(a).operands[kIndex])");
  const LaunchWords words(problem);
  const int first = words.table(operand);
  const bool hasOwnExtents = (words.tables & only(operand)) != 0;
  if (hasOwnExtents) {
    tensor.function("i64 width(const Arguments& a)", printInteger(first + 1));
    // The schedule loads a table in vectors only if its columns are neighbours.
    tensor.function("i64 colOffset(const Arguments& a, i64 col)",
                    design.access.widths[operand] > 1 ? "col" : "col * " + printInteger(first + 3));
  }
  if (own.per == Per::table || own.special == SpecialShape::table) {
    tensor.function(
        "bool has(const Arguments& a, i64 row, i64 col)",
        fmt::format("row >= 0 && row < {} && col < {}", printInteger(first), printInteger(first + 1)));
    tensor.function("i64 rowOffset(const Arguments& a, i64 row)", "row * " + printInteger(first + 2));
    return tensor;
  }
  const auto strideWord =
      (words.strided & only(operand)) != 0 ? std::optional(words.strides + operand) : std::nullopt;
  const bool isInWindow = problem.hasStarts() && (problem.tiled() & only(operand)) != 0;
  tensor.function("i64 rowOffset(const Arguments& a, i64 row)",
                  (problem.isAnyLength ? printAnyLengthRowOffset(problem.rows, operand)
                                       : printOffset(problem.rows, operand, "row", "u64", strideWord)) +
                      (isInWindow ? " + colOffset(a, startOf<Spec>(a, row))" : ""));
  if (hasOwnExtents) return tensor;
  tensor.function(
      "i64 colOffset(const Arguments& a, i64 col)",
      problem.isAnyLength
          ? col + " * " + printStride(problem.cols[0].strides[operand], LaunchWords::colStride(operand))
          : printOffset(problem.cols, operand, col, problem.colCount() >> 30 == 0 ? "u32" : "u64"));
  return tensor;
}

std::string asTypeName(std::string name) {
  name[0] = static_cast<char>(std::toupper(name[0]));
  return name;
}

void printOwnOperands(SpecPrinter& spec, const Problem& problem, const Design& design) {
  for (int operand = 0; operand < problem.definition->operandCount(); ++operand) {
    const std::string name = asTypeName(problem.definition->operand(operand).name);
    if (operand == kLead && problem.hasProducts()) {
      spec.alias(name, "ProductRows");
    } else if ((problem.given & ~problem.launchSettings() & only(operand)) != 0) {
      spec.nested(name, printTensor(problem, design, operand));
    } else {
      spec.alias(name, "Absent");
    }
  }
  spec.alias("Lead", asTypeName(problem.definition->operand(kLead).name));
  if (design.access.peelsHead) spec.alias("Anchor", "Lead");
}

std::string printNumber(const Definition& definition, int index) {
  return fmt::format("numbers[{}].{}", index,
                     definition.spec.numbers[index].range == Range::whole ? "whole" : "value");
}

SpecPrinter printCover(const Problem& problem, const Design& design) {
  const Access& access = design.access;
  const LaunchWords words(problem);
  SpecPrinter spec;
  spec.tile("Tile", design.tile);
  spec.alias("Real", nameOf(problem.realType()));
  const std::int64_t reach = problem.hasSegments() ? problem.colCount() : design.parts() * design.sliceCols();
  spec.alias("Col", reach >> 30 == 0 ? "i32" : "i64");
  const std::optional<ProductDesign>& products = design.products;
  const bool takesLength = problem.isAnyLength || products || problem.hasSegments();
  spec.constant("Col", "kCols", products ? products->mostKeys : problem.colCount());
  spec.constant("bool", "kAnyLength", takesLength);
  spec.constant("i64", "kRowsPerBatch", products ? products->rowsPerBatch : 0);
  spec.constant("bool", "kHasSegments", problem.hasSegments());
  spec.constant("int", "kBusyRows", design.busyRows);
  spec.constant("int", "kSlices", design.slices);
  spec.constant("int", "kFolds", access.folds);
  if (access.folds > 1) spec.constant("int", "kInner", problem.rows.back().extent);
  spec.constant("bool", "kInterleaves", design.interleaves);
  spec.constant("int", "kPasses", design.passes);
  spec.constant("int", "kRepeats", design.repeats);
  spec.constant("int", "kVector", access.vector);
  spec.constant("int", "kEdgeCols", access.edgeCols);
  spec.constant("bool", "kTailIsLast", problem.hasScans());
  spec.constant("bool", "kAlongRows", access.along == Along::rows);
  spec.constant("bool", "kColsAreLinear", problem.cols.size() == 1);
  spec.constant("bool", "kPeelsHead", access.peelsHead);
  spec.constant("bool", "kEndsAtLength", access.endsAtLength);
  if (access.endsAtLength) spec.constant("bool", "kHasStarts", problem.hasStarts());
  spec.constant("Reuse", "kReuse", printReuse(problem, design));
  spec.constant("int", "kSharedBytes", design.sharedBytes);
  const std::string launch =
      fmt::format("Launch<Real, {}, {}, {}>", words.operands, words.numbers, words.integers);
  spec.alias("Words", design.usesTma() ? fmt::format("WithTensorMaps<{}>", launch) : launch);
  spec.function("const Words& words(const Arguments& a)", "static_cast<const Words&>(a)");
  spec.function("Col cols(const Arguments& a)",
                takesLength ? fmt::format("Col({})", printInteger(LaunchWords::kCols)) : "kCols");
  if (problem.hasSegments()) {
    spec.function("Col window(const Arguments& a)",
                  fmt::format("Col({})", printInteger(LaunchWords::kWindowWidth)));
    spec.function("i64 firstIndex(const Arguments& a)", printInteger(LaunchWords::kFirstIndex));
  }
  if (products) printProducts(spec, problem, design);
  return spec;
}

}  // namespace xorlane
