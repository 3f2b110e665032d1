#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>

#include "codegen/print/print.h"
#include "codegen/schedule/bounded.h"

namespace xorlane {
namespace {

std::string typeNameOf(Role role) {
  std::string name(nameOf(role));
  name[0] = static_cast<char>(std::toupper(name[0]));
  return name;
}

/// Splits a flat `index` over `axes`. The outermost needs no extent, so the row count stays free.
std::string printOffset(const AxisList& axes, Role role, std::string_view index) {
  std::vector<std::string> terms;
  std::int64_t inner = 1;
  for (auto i = std::ssize(axes) - 1; i >= 0; inner *= axes[i--].extent) {
    if (axes[i].strides[role] == 0) continue;
    std::string term(index);
    if (axes.size() > 1) {
      term = fmt::format("i64(u64({}){}{})", index, inner > 1 ? fmt::format(" / {}", inner) : "",
                         i > 0 ? fmt::format(" % {}", axes[i].extent) : "");
    }
    terms.push_back(fmt::format("{} * {}", term, axes[i].strides[role]));
  }
  return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + "));
}

/// A bounded kernel gets at launch each stride that its sample does not give exactly.
std::string printStride(const Axis& axis, Role role, const std::string& given) {
  return isExactStride(axis.strides[role]) ? std::to_string(axis.strides[role])
                                           : fmt::format("geometryOf(a).{}[kRole]", given);
}

std::string printBoundedRowOffset(const AxisList& axes, Role role) {
  std::vector<std::string> terms;
  std::string quotient = "u64(row)";
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::string extent = fmt::format("geometryOf(a).rowExtents[{}]", i);
    terms.push_back(
        fmt::format("i64({}{}) * {}", quotient, i + 1 < axes.size() ? " % " + extent : "",
                    printStride(axes[axes.size() - 1 - i], role, fmt::format("rowStrides[{}]", i))));
    quotient += " / " + extent;
  }
  return fmt::format("{}", fmt::join(terms, " + "));
}

std::string printTensor(const Problem& problem, Role role, int width) {
  return fmt::format(
      "struct {0} {{\n"
      "  using Element = {1};\n"
      "  static constexpr int kRole = k{0}, kAccess = {2};\n"
      "  XL_FN static i64 rowOffset(const Arguments& a, i64 row) {{ return {3}; }}\n"
      "  XL_FN static i64 colOffset(const Arguments& a, i64 col) {{ return {4}; }}\n"
      "}}",
      typeNameOf(role), nameOf(problem.type(role)), width,
      problem.isBounded ? printBoundedRowOffset(problem.rows, role) : printOffset(problem.rows, role, "row"),
      problem.isBounded ? "col * " + printStride(problem.cols[0], role, "colStrides")
                        : printOffset(problem.cols, role, "col"));
}

void printTopK(SpecPrinter& spec, const Problem& problem, const Design& design) {
  constexpr std::array<std::string_view, 4> kScores{"raw", "logProbability", "softmax", "sigmoid"};
  spec.alias("Entry", fmt::format("u{}", 8 * design.entryBytes));
  spec.constant("int", "kK", problem.k);
  spec.constant("bool", "kLargest", problem.operation.largest);
  spec.constant("Scores", "kScores",
                fmt::format("Scores::{}", kScores.at(static_cast<std::size_t>(problem.operation.scores))));
  spec.constant("bool", "kRenormalizes", problem.operation.renormalizes);
  if (!design.selection) {
    spec.constant("int", "kRunBits", ceilLog2(problem.k));
    return;
  }
  const Selection& selection = *design.selection;
  spec.tile("BlockTile", selection.block);
  spec.tile("ChunkTile", selection.chunks);
  spec.constant("int", "kBatch", selection.batch);
  spec.constant("int", "kMostChunks", selection.mostChunks);
  spec.constant("int", "kCandidates", selection.candidates);
  spec.constant("int", "kSamples", selection.samples);
  spec.constant("int", "kSharedMaxima", selection.sharedMaxima);
  spec.constant("int", "kBinBits", selection.binBits);
}

}  // namespace

std::string printSpec(const Problem& problem, const Design& design) {
  const Access& access = design.access;
  SpecPrinter spec;
  spec.tile("Tile", design.tile);
  if (design.finish) spec.tile("FinishTile", design.finish);
  spec.alias("Real", nameOf(problem.realType()));
  spec.alias("Integer", "u64");
  spec.alias("Col", design.slices * design.sliceCols() >> 30 == 0 ? "i32" : "i64");
  spec.constant("Col", "kCols", problem.colCount());
  spec.constant("bool", "kBounded", problem.isBounded);
  spec.constant("int", "kSlices", design.slices);
  spec.constant("int", "kPasses", design.passes);
  spec.constant("int", "kRepeats", design.repeats);
  spec.constant("int", "kVector", access.vector);
  spec.constant("int", "kFringe", access.fringe);
  spec.constant("bool", "kAlongRows", access.along == Along::rows);
  spec.constant("bool", "kColsAreLinear", problem.cols.size() == 1);
  spec.constant("bool", "kPeelsHead", access.peelsHead);
  spec.constant("bool", "kEndsAtLength", access.endsAtLength);
  // A split's second kernel should find its scratch in the cache, unless it reads the input again itself.
  spec.constant("Reuse", "kReuse",
                design.slices > 1 && !problem.operation.maps() ? "Reuse::never" : "Reuse::likely");
  spec.constant("int", "kSharedBytes", design.sharedBytes);
  if (problem.operation.kind == Kind::softmax)
    spec.constant("bool", "kZeroesMaskedRows", problem.operation.zeroesMaskedRows);
  if (problem.operation.kind == Kind::topK) printTopK(spec, problem, design);
  for (int i = 0; i < xl::kRoles; ++i) {
    const auto role = static_cast<Role>(i);
    if (problem.has(role)) {
      spec.member(printTensor(problem, role, access.widths[role]));
    } else {
      spec.alias(typeNameOf(role), "Absent");
    }
  }
  return spec.text();
}

}  // namespace xorlane
