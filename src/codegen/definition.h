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
};

namespace detail {

/// One of a spec's operands, numbers or constants.
struct Member {
  enum Kind : std::uint8_t { operand, number, constant };
  std::string name;
  Kind kind;
  int index;
};

struct Definition {
  explicit Definition(OperationSpec given, std::optional<OwnKernels> own = std::nullopt);

  const std::string& name() const { return spec.name; }
  int operandCount() const { return static_cast<int>(spec.operands.size()); }
  const OperandSpec& operand(int index) const { return spec.operands[index]; }
  /// -1 if there is none of that name.
  int operandNamed(std::string_view name) const;
  int numberNamed(std::string_view name) const;
  int constantNamed(std::string_view name) const;
  OperandSet operandsPer(Per per) const { return byPer_.at(static_cast<std::size_t>(per)); }

  /// With its defaults filled in.
  OperationSpec spec;
  std::optional<OwnKernels> kernels;
  /// The operands, then the numbers, then the constants.
  std::vector<Member> members;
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

  std::array<OperandSet, static_cast<std::size_t>(Per::table) + 1> byPer_{};
};

}  // namespace detail

using detail::Definition;
using detail::Member;

}  // namespace xorlane
