// An OperationSpec that has been checked, with its names resolved to indices.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "xorlane/operation_spec.h"

namespace xorlane {

struct KernelSet;
struct Problem;
struct Schedule;
struct Target;

/// The operand whose shape the others follow, and whose strides the layout suits.
inline constexpr int kLead = 0;
/// In the order of the spec. The same goes for its numbers and its constants.
template <class T>
using ByOperand = std::array<T, kMaxOperands>;
/// A bit for each.
using OperandSet = std::uint32_t;

constexpr OperandSet only(int operand) { return OperandSet{1} << operand; }

/// Shapes that only the operands of top-k and the sampler have. Each refines a public `Per`.
enum class SpecialShape : std::uint8_t {
  none,
  /// Refines `Per::group`: one bit for each column, packed into 32-bit words.
  bitmask,
  /// Refines `Per::row`: one value for all the steps of a sequence. The steps are the dim before the axis.
  sequence,
  /// Refines `Per::row`: a lookup table of any extents, with one row for all or with several rows. The next
  /// operand of the spec says which of the table's rows each row of the call uses.
  table,
};

/// An operand's spec, together with the facts that are private to top-k and the sampler.
struct Operand : OperandSpec {
  SpecialShape special = SpecialShape::none;
  /// The operand is one shorter than the lead along the dim before the axis, as draft tokens are.
  bool lacksLastStep = false;

  /// Whether the operand has one value for all the columns of a row.
  bool spansRow() const {
    return (per == Per::row && special != SpecialShape::table) || per == Per::diagonal;
  }
};

/// What an operation that has kernels of its own gives in place of a body.
struct OwnKernels {
  KernelSet (*generate)(const Problem& problem, const Target& target, const Schedule& schedule);
  /// Throws if operands, numbers and constants that are each right do not go together.
  void (*check)(const Problem& problem, const ByOperand<double>& numbers);
  /// The operand by row at whose values rows end, where the call has it.
  std::string_view lengths;
  /// Likewise, for those at which they start.
  std::string_view starts;
  /// The flag without which the results by place come in an order that the schedule decides.
  std::string_view sorted;
  /// Whether its vectors must start at the same columns of every row.
  bool pinsColumns = false;
  /// The operands that key and count each row's random numbers.
  std::string_view seeds;
  std::string_view positions;
  /// The operands that have a SpecialShape, and those that lack the last step.
  std::vector<std::pair<std::string, SpecialShape>> specialShapes;
  std::vector<std::string> lackLastStep;
};

namespace detail {

/// One of a spec's operands, numbers or constants.
struct SpecMember {
  enum Kind : std::uint8_t { operand, number, constant };
  std::string name;
  Kind kind;
  int index;
};

struct Definition {
  explicit Definition(OperationSpec given, std::optional<OwnKernels> own = std::nullopt);

  const std::string& name() const { return spec.name; }
  int operandCount() const { return static_cast<int>(spec.operands.size()); }
  const Operand& operand(int index) const { return operands[index]; }
  /// -1 if there is none of that name.
  int operandNamed(std::string_view name) const;
  int numberNamed(std::string_view name) const;
  int constantNamed(std::string_view name) const;
  /// An operand that has a SpecialShape is in that shape's set, and is not in the set of its `Per`.
  OperandSet operandsPer(Per per) const { return byPer_.at(static_cast<std::size_t>(per)); }
  OperandSet operandsWith(SpecialShape shape) const { return byShape_.at(static_cast<std::size_t>(shape)); }

  /// With its defaults filled in.
  OperationSpec spec;
  std::optional<OwnKernels> kernels;
  std::vector<Operand> operands;
  /// The operands, then the numbers, then the constants.
  std::vector<SpecMember> members;
  /// No other Definition of this process has it, so it stands for the whole spec in a key.
  std::uint64_t id;

  OperandSet written = 0;
  OperandSet required = 0;
  /// Those that may have fewer elements than their kind calls for.
  OperandSet broadcasting = 0;
  /// For each output, the inputs whose memory it may take.
  ByOperand<OperandSet> inPlaceOf{};
  /// Indices, or -1.
  int groupSize = -1;
  int lengths = -1;
  int starts = -1;
  int gather = -1;
  int seeds = -1;
  int positions = -1;
  /// Each number that has a flag, and that constant.
  std::vector<std::pair<int, int>> flags;

 private:
  void resolveOperand(int index);

  std::array<OperandSet, static_cast<std::size_t>(Per::place) + 1> byPer_{};
  std::array<OperandSet, static_cast<std::size_t>(SpecialShape::table) + 1> byShape_{};
};

}  // namespace detail

using detail::Definition;
using detail::SpecMember;

}  // namespace xorlane
