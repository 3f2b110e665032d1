// A call without its tensors, as JSON that a compiler such as XLA can keep in a program.
#pragma once

#include "xorlane/operation.h"

namespace xorlane {

class StoredCall {
 public:
  /// Returns the call as text, which means the same in any process.
  static std::string textOf(const Operation& operation, Arguments arguments, const CallOptions& options);
  explicit StoredCall(std::string_view text);

  /// A stored call never uses dependent launch, with which a small kernel lets the next kernel start early.
  /// XLA's kernels expect that only of each other, and may read their inputs before they wait.
  static void dropDependentLaunch(Schedule& schedule) { schedule.dependentLaunch = false; }

  /// `tensors` are in the order that the arguments had, and one more may follow as scratch memory. While
  /// `stream` is captured, the call adds only kernel launches to the graph, and does not wait. If it needs
  /// more scratch memory than it was given, the graph owns that memory.
  void run(const Context& context, std::span<const TensorView> tensors, Stream stream) const;

  struct Number {
    std::string name;
    double real = 0;
    std::optional<std::int64_t> integer;
  };
  struct Fields {
    /// For a built-in operation, only the spec's name is stored.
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
