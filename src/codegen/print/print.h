// Prints a Design as C++ constants and types. No algorithm is printed: the algorithms are templates in
// src/codegen/device, which take the printed structs as parameters. device/tile/contracts.cuh lists the
// members of those structs.
#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <string_view>

#include "codegen/schedule/design.h"
#include "xorlane/reduction.h"

namespace xorlane {

/// Builds the text of a struct of constants and types.
class SpecPrinter {
 public:
  void member(const std::string& declaration) { members_ += declaration + ";\n"; }
  void alias(std::string_view name, std::string_view type) {
    member(fmt::format("using {} = {}", name, type));
  }
  template <class Value>
  void constant(std::string_view type, std::string_view name, const Value& value) {
    member(fmt::format("static constexpr {} {} = {}", type, name, value));
  }
  void function(std::string_view signature, std::string_view result) {
    members_ += fmt::format("XL_FN static {} {{ return {}; }}\n", signature, result);
  }
  void nested(std::string_view name, const SpecPrinter& inner) { members_ += inner.asStruct(name); }
  /// Adds a Tile struct with the tile's sizes and index functions, or `Absent` if there is no tile.
  void tile(std::string_view name, const std::optional<Tile>& tile);
  /// Adds a Map (device/tile/registers.cuh). The layout's first input dim counts registers, and the others
  /// count threads.
  void map(std::string_view name, const LinearLayout& layout);

  /// Adds a function that applies the linear map `bases` to its parameter.
  void linearMap(std::string_view name, const BitMap& bases);

  std::string asStruct(std::string_view name) const;
  std::string text() const { return asStruct("Spec") + '\n'; }

 private:
  std::string members_;
};

/// The members that every operation's Spec has, which say how a TileView covers a row.
SpecPrinter printCover(const Problem& problem, const Design& design);
/// One operand's Tensor struct, which goes inside the Spec.
SpecPrinter printTensor(const Problem& problem, const Design& design, int operand);
/// For top-k and the sampler: adds each operand's Tensor, or `Absent`, under the name that `asTypeName` gives
/// it.
void printOwnOperands(SpecPrinter& spec, const Problem& problem, const Design& design);
/// Adds the members of device/product/product_spec.cuh. `printCover` calls this.
void printProducts(SpecPrinter& spec, const Problem& problem, const Design& design);
void printSelection(SpecPrinter& spec, const SelectionDesign& selection);
std::string asTypeName(std::string name);
/// The member of the kernel's parameter that holds the spec's number `index`.
std::string printNumber(const Definition& definition, int index);
/// A struct `Custom`, whose `of(x, col)` is a reducer. Throws if the accumulator is too narrow or an
/// expression is missing.
std::string printCustomReducer(const CustomReduction& reduction);

/// The device headers that the build has embedded, by file name without the folder.
const std::map<std::string_view, std::string_view>& deviceFiles();
/// The text of those headers, with each header that they include pasted in once, inside an include guard.
std::string printDeviceHeaders(const std::vector<std::string>& names);
/// The text of `Plan::explain()`, but for the estimate.
std::string explain(const Problem& problem, const Design& design);
std::string explainProducts(const Problem& problem, const Design& design);
std::string explainSegments(const Problem& problem, const Design& design);

/// Makes a comment of any text, whatever characters it holds.
std::string asComment(const std::string& lines);
/// Puts a #line before `text`, so that a compiler's messages give `fileName` and count from the text's first
/// line.
std::string asFile(std::string_view fileName, std::string_view text);
void requireFileName(std::string_view name, std::string_view who);
void requireIdentifier(const std::string& name, std::string_view who);
/// Like `requireIdentifier`, but allows a keyword, for a name that will get a prefix.
void requireIdentifierPart(const std::string& name, std::string_view who);

}  // namespace xorlane
