// Derived data as C++ text. Nothing here is an algorithm: the device headers execute what is printed.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "codegen/schedule/design.h"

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
  void nested(std::string_view name, const SpecPrinter& inner) { members_ += inner.asStruct(name); }
  /// The tile's sizes and linear maps, or else `Absent`.
  void tile(std::string_view name, const std::optional<Tile>& tile);
  /// A Map of registers.cuh: the layout's first in dim counts registers, and the others threads.
  void map(std::string_view name, const LinearLayout& layout);

  std::string text() const { return asStruct("Spec") + '\n'; }

 private:
  void function(std::string_view signature, const std::string& result);
  std::string asStruct(std::string_view name) const;

  std::string members_;
};

std::string printSpec(const Problem& problem, const Design& design);

/// An operation for the kernels of rows.cuh: its device header, and its class on `spec`.
struct RowOperation {
  std::string_view header;
  std::string type;
};
RowOperation rowOperationOf(const Operation& operation, std::string_view spec);
/// A caller's reduction as a Rule named `Custom`.
std::string printCustomRule(const CustomReduction& reduction);
/// Embedded device headers, with those that they include pasted in, once each. Each has an include guard.
std::string printDeviceHeaders(const std::vector<std::string>& names);
/// The schedule in words.
std::string explain(const Problem& problem, const Design& design);

/// Whatever the lines hold, it stays a comment.
std::string asComment(const std::string& lines);
void requireIdentifier(const std::string& name, std::string_view who);

}  // namespace xorlane
