// What the caller asked for, and its translation into a Problem. Nothing here allocates unless it throws.
#pragma once

#include "codegen/problem.h"
#include "xorlane/operation.h"

namespace xorlane {

/// The operands that a call has tensors for.
class Tensors {
 public:
  Tensors() {}  // NOLINT(modernize-use-equals-default): `{}` must not clear the views, which `given_` guards.

  void add(int operand, const ConstTensorView& view) {
    views_[operand] = &view;
    given_ |= only(operand);
  }
  OperandSet given() const { return given_; }
  const ConstTensorView& operator[](int operand) const { return *views_[operand]; }

 private:
  ByOperand<const ConstTensorView*> views_;
  OperandSet given_ = 0;
};

/// All of a call but its tensors.
struct Call {
  /// With the spec's fallbacks.
  Call(const Definition& called, const CallOptions& options);

  /// Checks each argument by itself, keeps those that are no tensors, and returns the others.
  Tensors take(Arguments arguments);
  const std::string& name() const { return definition->name(); }
  const std::string& nameOf(int operand) const { return definition->operand(operand).name; }

  const Definition* definition;
  std::optional<Axes> axes;
  bool batchInvariant;
  OperandSet diagonal = 0;  ///< If its flag is set.
  ByOperand<double> numbers{};
  /// The exact values of those numbers that are whole.
  ByOperand<std::int64_t> wholes{};
  ByOperand<int> constants{};
};

/// Whether the operation is one of the library's.
bool isBuiltIn(const Definition& definition);

/// What `type` should have been, if it is not one of `types`. `lead` is the type of the first operand.
std::optional<std::string_view> expectedTypeIfWrong(DType type, Types types, DType lead);
/// Checks that the call has each operand that it must, and that each has a type that it may.
void checkTypes(const Call& call, const Tensors& tensors);
/// Checks the call's shapes, and merges its dims into as few rows and columns as their strides allow.
Problem describe(const Call& call, const Tensors& tensors);
/// Both of those, and that the schedule's Fit suits the call.
Problem checkedProblem(const Call& call, const Tensors& tensors, const Schedule& schedule);
/// Checks that no output overlaps itself or another tensor, unless the spec lets it work in place, and that
/// `scratch` overlaps no tensor at all.
void checkOverlaps(const Call& call, const Tensors& tensors, Scratch scratch);

/// For a call with an array of seeds: request i takes stream i % that of its seed's random numbers.
std::uint32_t streamsPerSeed(const Call& call, const Tensors& tensors);

/// The axis of an operation that takes one, counted from the front.
int axisOf(const Call& call, const ConstTensorView& lead);
/// Whether `lead` has a first dim, which is not reduced.
bool keepsFirstDim(const Call& call, const ConstTensorView& lead);
/// How many rows the call makes of `lead`.
std::int64_t rowCountOf(const Call& call, const ConstTensorView& lead);

}  // namespace xorlane
