// A call without its tensors, as text that a compiler such as XLA can keep in a program.
#pragma once

#include "xorlane/operation.h"

namespace xorlane {

class StoredCall {
 public:
  /// It means the same in any process.
  static std::string textOf(const Operation& operation, Arguments arguments, const CallOptions& options);
  explicit StoredCall(std::string_view text);

  /// `tensors` are in the order that the arguments had.
  void run(const Context& context, std::span<const TensorView> tensors, Stream stream) const;

  struct Number {
    std::string name;
    double real = 0;
    std::optional<std::int64_t> integer;
  };
  struct Fields {
    /// Only the name, for one of the library's own.
    OperationSpec spec;
    std::vector<std::string> tensors;
    std::vector<Number> numbers;
    std::optional<Axes> axes;
    bool batchInvariant = false;
    Schedule schedule;
  };

 private:
  Fields fields_;
  Operation operation_;
};

}  // namespace xorlane
