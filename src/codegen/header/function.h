// One function of a DeviceHeader, as the text that it is put together from.
#pragma once

#include "codegen/print/print.h"
#include "xorlane/device_header.h"

namespace xorlane {

using detail::HeaderFunction;

struct detail::HeaderFunction {
  HeaderFunction(std::string functionName, std::string_view deviceHeader);

  /// The namespace of what was derived for it, and its Spec there.
  std::string scope() const { return "xl::" + name + "_spec"; }
  std::string specName() const { return scope() + "::Spec"; }

  std::string name;
  std::vector<std::string> needs;  ///< The device headers that do its work.
  std::string comment;
  SpecPrinter spec;
  std::string afterSpec;
  std::string scratch;            ///< The type, if it takes one.
  std::int64_t scratchBytes = 0;  ///< Those that grow with its arguments.
  std::string signature;
  std::string body;
};

/// "xl::f32"
std::string deviceType(DType type);
/// "const xl::f32 (&x)[8]"
std::string printArray(std::string_view type, std::string_view name, const LinearLayout& layout);

/// Gives `layout` the dims of a tile, and checks that it fits in a block of `target`.
LinearLayout checkedForBlock(const LinearLayout& layout, const Target& target, const std::string& function);

}  // namespace xorlane
