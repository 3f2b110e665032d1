// One function of a DeviceHeader, as the text that it is put together from.
#pragma once

#include "codegen/print/print.h"
#include "xorlane/device_header.h"

namespace xorlane {

using detail::HeaderFunction;

enum class Use : std::uint8_t { read, written };

struct detail::HeaderFunction {
  HeaderFunction(std::string functionName, std::string_view deviceHeader);

  /// The namespace of what was derived for it, and its Spec there.
  std::string scope() const { return "xl::" + name + "_spec"; }
  std::string specName() const { return scope() + "::Spec"; }

  /// Each declares a parameter. Those of 16-bit floats also take the vendors' types.
  std::string array(DType type, std::string_view parameter, const LinearLayout& layout, Use use);
  static std::string pointer(DType type, std::string_view parameter, Use use);
  /// Exports the layout's counts. The host back end then checks the block against them.
  void runsOn(const LinearLayout& layout, bool exchangesInBlock);

  std::string name;
  std::vector<std::string> needs;  ///< The device headers that do its work.
  std::string comment;
  SpecPrinter spec;
  std::string afterSpec;
  std::string scratch;            ///< The type, if it takes one.
  std::int64_t scratchBytes = 0;  ///< Those that grow with its arguments.
  std::string signature;
  std::string prologue;  ///< Whole lines, before the body.
  std::string body;
};

/// "xl::f32"
std::string deviceType(DType type);

/// Gives `layout` the dims of a tile, and checks that it fits in a block of `target`.
LinearLayout checkedForBlock(const LinearLayout& layout, const Target& target, const std::string& function);

}  // namespace xorlane
