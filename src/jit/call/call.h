// Checks a call's arguments against the spec, and turns them into a Problem. This is the path of every warm
// call, so nothing here allocates unless it throws.
#pragma once

#include "codegen/problem.h"
#include "xorlane/operation.h"

namespace xorlane {

/// A call's tensors, by operand. It points to the caller's views and owns nothing.
class Tensors {
 public:
  /// With `= default`, `Tensors{}` would spend time clearing `views_`, which `given_` makes needless.
  Tensors() {}  // NOLINT(modernize-use-equals-default)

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

/// Everything that a call was given, except its tensors.
struct Call {
  /// Starts with the spec's fallback for each number and constant.
  Call(const Definition& called, const CallOptions& options);

  /// Matches the arguments with the spec by name, and checks each by itself. Stores the numbers, constants
  /// and flags, and returns the tensors.
  Tensors take(Arguments arguments);
  const std::string& name() const { return definition->name(); }
  const std::string& nameOf(int operand) const { return definition->operand(operand).name; }

  const Definition* definition;
  std::optional<Axes> axes;
  bool batchInvariant;
  OperandSet diagonal = 0;  ///< The diagonal operand if its flag is set, and otherwise 0.
  ByOperand<double> numbers{};
  /// The exact values of the numbers with `Range::whole`, which a double may not hold.
  ByOperand<std::int64_t> wholes{};
  ByOperand<int> constants{};
};

/// Whether the operation is one of the library's.
bool isBuiltIn(const Definition& definition);
/// The results of `ofProducts` for the built-in operations. `builtInOperation` finds them too.
const std::vector<Operation>& builtInsOfProducts();
/// The same for `ofSegments`.
const std::vector<Operation>& builtInsOfSegments();
/// Finds the one of those whose name is that of `base` with `suffix`, or returns null.
const Operation* findDerived(const std::vector<Operation>& all, const Definition& base,
                             std::string_view suffix);

/// If `type` is not one of `types`, returns words for what is expected, such as "a float type". `lead` is the
/// type of the first operand.
std::optional<std::string_view> expectedTypeIfWrong(DType type, Types types, DType lead);
/// Checks that the call has every required operand, and that each tensor has an allowed type.
void checkTypes(const Call& call, const Tensors& tensors);
/// Checks the call's shapes, and merges its dims into as few rows and columns as their strides allow.
Problem describe(const Call& call, const Tensors& tensors);
/// Calls `checkTypes` and `describe`, and checks that the schedule's Fit suits the call.
Problem checkedProblem(const Call& call, const Tensors& tensors, const Schedule& schedule);
/// Checks that no output overlaps itself or another tensor, unless the spec lets it work in place, and that
/// `scratch` overlaps no tensor at all.
void checkOverlaps(const Call& call, const Tensors& tensors, Scratch scratch);

/// For a call that draws: request i draws from stream `i % streamsPerSeed` of its seed. See
/// random_streams.cpp.
std::uint32_t streamsPerSeed(const Call& call, const Tensors& tensors);

/// The call's axis as an index from 0, for an operation that works along one axis.
int axisOf(const Call& call, const ConstTensorView& lead);
/// Whether `lead` has a first dim, which is not reduced.
bool keepsFirstDim(const Call& call, const ConstTensorView& lead);
/// How many rows the call makes of `lead`.
std::int64_t rowCountOf(const Call& call, const ConstTensorView& lead);

}  // namespace xorlane
