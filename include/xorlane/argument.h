#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "xorlane/tensor.h"

namespace xorlane {

/// One argument of a call: a tensor, a number or a constant, under its name in the OperationSpec. Like a
/// `string_view`, it owns neither the name nor the view, so construct it in the call expression itself.
class Argument {
 public:
  Argument(std::string_view name, const TensorView& tensor)
      : name_(name), tensor_(&tensor), isWritable_(true) {}
  template <std::same_as<ConstTensorView> View>
  Argument(std::string_view name, const View& tensor) : name_(name), tensor_(&tensor) {}
  /// An empty optional leaves the operand out of the call.
  template <std::derived_from<ConstTensorView> View>
  Argument(std::string_view name, const std::optional<View>& tensor)
      : name_(name), tensor_(tensor ? &*tensor : nullptr), isWritable_(std::derived_from<View, TensorView>) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Argument(std::string_view name, Number number) : name_(name), number_(static_cast<double>(number)) {
    if constexpr (std::is_integral_v<Number>) integer_ = static_cast<std::int64_t>(number);
  }

  std::string_view name() const { return name_; }
  const ConstTensorView* tensor() const { return tensor_; }
  bool isWritable() const { return isWritable_; }
  const std::optional<double>& number() const { return number_; }
  /// The number's exact bits, if it was given as an integer.
  const std::optional<std::int64_t>& integer() const { return integer_; }

 private:
  std::string_view name_;
  const ConstTensorView* tensor_ = nullptr;
  bool isWritable_ = false;
  std::optional<double> number_;
  std::optional<std::int64_t> integer_;
};

/// A call's arguments, in any order: `{{"x", x}, {"y", y}, {"epsilon", 1e-5}}`, or a vector or an array of
/// Argument.
class Arguments : public std::span<const Argument> {
 public:
  using span::span;
  Arguments(std::initializer_list<Argument> arguments) : span(arguments.begin(), arguments.size()) {}
};

}  // namespace xorlane
