// One function of a DeviceHeader, as the pieces of text that it is assembled from.
#pragma once

#include "codegen/print/print.h"
#include "xorlane/device_header.h"

namespace xorlane {

using detail::HeaderFunction;

enum class Use : std::uint8_t { read, written };

struct detail::HeaderFunction {
  HeaderFunction(std::string functionName, std::string_view deviceHeader);

  /// The namespace that holds the function's Spec and other generated declarations.
  std::string scope() const { return "xl::" + name + "_spec"; }
  std::string specName() const { return scope() + "::Spec"; }

  /// These two return the declaration of a parameter. A parameter of 16-bit floats also accepts the vendors'
  /// types.
  std::string array(DType type, std::string_view parameter, const LinearLayout& layout, Use use);
  static std::string pointer(DType type, std::string_view parameter, Use use);
  /// Declares the layout's kThreads and kRegisters, and adds the host back end's check of the block's size.
  void runsOn(const LinearLayout& layout, bool exchangesInBlock);

  std::string name;
  std::vector<std::string> needs;  ///< The device headers that the function needs.
  std::string comment;
  SpecPrinter spec;
  std::string afterSpec;
  std::string scratch;            ///< The type of the scratch parameter, if there is one.
  std::int64_t scratchBytes = 0;  ///< A lower bound on the scratch's size, to check against the Target.
  std::string signature;
  std::string prologue;  ///< Whole lines that come before the body.
  std::string body;
};

/// The type's name in device code, such as "xl::f32".
std::string deviceType(DType type);

/// Gives `layout` the dims of a tile, and checks that it fits in a block of `target`.
LinearLayout checkedForBlock(const LinearLayout& layout, const Target& target, const std::string& function);

}  // namespace xorlane
