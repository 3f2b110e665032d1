// Derived data as C++ text. Nothing here is an algorithm: the device headers execute what is printed.
#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <string_view>

#include "codegen/schedule/design.h"
#include "xorlane/reduction.h"

namespace xorlane {

/// A struct of constants and types that parameterises the device templates.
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
  /// The tile's sizes and linear maps, or else `Absent`.
  void tile(std::string_view name, const std::optional<Tile>& tile);
  /// A Map of registers.cuh: the layout's first in dim counts registers, and the others threads.
  void map(std::string_view name, const LinearLayout& layout);

  std::string asStruct(std::string_view name) const;
  std::string text() const { return asStruct("Spec") + '\n'; }

 private:
  std::string members_;
};

/// What a Window needs of any operation's Spec.
SpecPrinter printCover(const Problem& problem, const Design& design);
/// An operand's type and addresses, for a struct within that Spec.
SpecPrinter printTensor(const Problem& problem, const Design& design, int operand);
/// For kernels of an operation's own: each operand as such a struct under its `asTypeName`, or as `Absent`.
void printOwnOperands(SpecPrinter& spec, const Problem& problem, const Design& design);
std::string asTypeName(std::string name);
/// The member of the launch's words that has one of the spec's numbers.
std::string printNumber(const Definition& definition, int index);
/// A struct `Custom`, whose `of(x, col)` is a reducer. Throws if the accumulator is too narrow or an
/// expression is missing.
std::string printCustomReducer(const CustomReduction& reduction);

/// The files of device code that the build has embedded, by their names alone.
const std::map<std::string_view, std::string_view>& deviceFiles();
/// Such files, with those that they include pasted in, once each. Each has an include guard.
std::string printDeviceHeaders(const std::vector<std::string>& names);
/// The schedule in words.
std::string explain(const Problem& problem, const Design& design);

/// Whatever the lines hold, it stays a comment.
std::string asComment(const std::string& lines);
/// Compilers' messages then give that name, and count lines from the text's first.
std::string asFile(std::string_view fileName, std::string_view text);
void requireFileName(std::string_view name, std::string_view who);
void requireIdentifier(const std::string& name, std::string_view who);
/// For a name that gets a prefix, and so may be a keyword.
void requireIdentifierPart(const std::string& name, std::string_view who);

}  // namespace xorlane
