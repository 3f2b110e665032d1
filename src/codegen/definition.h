// A Definition is an OperationSpec that has been checked, with its names resolved to indices. It also holds
// what top-k and the sampler need beyond a public spec.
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

/// The index of the lead, which is the first operand. The other operands' shapes follow from the lead's, and
/// the schedule picks a layout that suits the lead's strides.
inline constexpr int kLead = 0;
/// An array with one item for each operand, in the order of the spec. Numbers and constants use it too.
template <class T>
using ByOperand = std::array<T, kMaxOperands>;
/// A set of operands, in which bit i stands for operand i.
using OperandSet = std::uint32_t;

constexpr OperandSet only(int operand) { return OperandSet{1} << operand; }

/// Shapes that only the operands of operations with kernels of their own have. Each refines a public `Per`.
enum class SpecialShape : std::uint8_t {
  none,
  /// Refines `Per::group`: one bit for each column, packed into 32-bit words.
  bitmask,
  /// Refines `Per::row`: one value for all the steps of a sequence. The steps are the dim before the axis.
  sequence,
  /// Refines `Per::column`: the keys of products, or their bias. See product_operands.h.
  byKey,
  /// Refines `Per::column`: the offsets that cut the axis into segments. See jit/call/segment_shapes.h.
  offsets,
  /// Refines `Per::row`: a lookup table of any extents, with one row for all or with several rows. The next
  /// operand of the spec says which of the table's rows each row of the call uses.
  table,
  /// Refines `Per::group` for an input and `Per::place` for an output: a short list for each row. Its length
  /// and its stride come with the launch, so one kernel serves all lists up to the operand's `mostItems`.
  list,
  /// Refines `Per::column`: an output vector for the whole call, whose length `OwnKernels::vectorLength`
  /// gives. The call writes it even if it has no rows.
  vector,
};

/// An operand's spec, together with the facts that are private to top-k and the sampler.
struct Operand : OperandSpec {
  SpecialShape special = SpecialShape::none;
  /// The operand is one shorter than the lead along the dim before the axis, as draft tokens are.
  bool lacksLastStep = false;
  /// The greatest length of a list.
  int mostItems = 0;

  /// Whether the operand is the same for all the columns of a row, and so has no stride along them.
  bool spansRow() const {
    return (per == Per::row && special != SpecialShape::table) || per == Per::diagonal || per == Per::table ||
           per == Per::lookup;
  }
  bool isPacked() const { return types == Types::e2m1x2; }
};

/// Top-k, the sampler and `groupByExpert` have kernels of their own, and no body in the row language. Each
/// gives its Definition one of these. A field that names an operand or a constant is empty if the operation
/// has none.
struct OwnKernels {
  KernelSet (*generate)(const Problem& problem, const Target& target, const Schedule& schedule);
  /// Throws ArgumentError if arguments that are each valid do not go together.
  void (*check)(const Problem& problem, const ByOperand<double>& numbers);
  /// The operands by row that hold the columns at which each row ends and starts.
  std::string_view lengths;
  std::string_view starts;
  /// The flag that asks for sorted results. Without it, the schedule decides the order of the places.
  std::string_view sorted;
  /// The first of the operands that give each request its own value of a number. There is one for each of
  /// the spec's first `settingCount` numbers, in the same order.
  std::string_view settings;
  int settingCount = 0;
  /// The operands that hold each request's random seed, and its position in the random stream.
  std::string_view seeds;
  std::string_view positions;
  /// Whether k may exceed the length of a row even without `lengths`.
  bool padsShortRows = false;
  /// The operands that have a SpecialShape, and those that lack the last step.
  std::vector<std::pair<std::string, SpecialShape>> specialShapes;
  std::vector<std::string> lackLastStep;
  /// The operands that are lists, each with its greatest length.
  std::vector<std::pair<std::string, int>> lists;
  /// The operand that names each request's row in the operands `bySlot`. See jit/call/sampler_views.h.
  std::string_view slots;
  std::vector<std::string> bySlot;
  /// The operand that says where each request's steps start in the operands `ragged`.
  std::string_view segments;
  std::vector<std::string> ragged;
  /// The length of an operand that is a `SpecialShape::vector`, if the lead has that many `elements`.
  std::int64_t (*vectorLength)(int operand, std::int64_t elements, const ByOperand<int>& constants) = nullptr;
};

namespace detail {

/// An operand, a number or a constant of a spec. A call's arguments are matched with these by name.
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
  /// These three return an index, or -1 if the spec has no such name.
  int operandNamed(std::string_view name) const;
  int numberNamed(std::string_view name) const;
  int constantNamed(std::string_view name) const;
  /// An operand that has a SpecialShape is in that shape's set, and is not in the set of its `Per`.
  OperandSet operandsPer(Per per) const { return byPer_.at(static_cast<std::size_t>(per)); }
  OperandSet operandsWith(SpecialShape shape) const { return byShape_.at(static_cast<std::size_t>(shape)); }

  /// The spec, with the defaults of `function` and `fileName` filled in.
  OperationSpec spec;
  std::optional<OwnKernels> kernels;
  std::vector<Operand> operands;
  /// The operands, then the numbers, then the constants.
  std::vector<SpecMember> members;
  /// A number that is unique in this process. A ProblemKey holds it in place of the whole spec.
  std::uint64_t id;

  OperandSet written = 0;
  OperandSet required = 0;
  /// The inputs that may broadcast, by lacking leading dims or having extents of 1.
  OperandSet broadcasting = 0;
  /// The operands that hold two columns in each element.
  OperandSet packed = 0;
  /// See `OwnKernels`.
  OperandSet bySlot = 0;
  OperandSet ragged = 0;
  int settingCount = 0;
  decltype(OwnKernels::vectorLength) vectorLength = nullptr;
  /// For each output, the inputs whose memory it may overwrite.
  ByOperand<OperandSet> inPlaceOf{};
  /// The indices of the constants `groupSize`, `partnerGroupSize` and `scans.reversedIf`, and those of the
  /// operands with special roles. Each is -1 if the spec has none.
  int groupSize = -1;
  int partnerGroupSize = -1;
  int scansReversedIf = -1;
  int lengths = -1;
  int starts = -1;
  int gather = -1;
  int settings = -1;
  int seeds = -1;
  int positions = -1;
  int slots = -1;
  int segments = -1;
  /// If the rows are products: the operands of the keys and their bias, and the first of the constants that
  /// hold the depth and its strides.
  int productKeys = -1;
  int productBias = -1;
  int productDepth = -1;
  int segmentOffsets = -1;  ///< If the rows are segments: the operand of their offsets.
  /// Pairs of a number that has a `flag`, and the constant that is its flag.
  std::vector<std::pair<int, int>> flags;

 private:
  void resolveOperand(int index);

  std::array<OperandSet, static_cast<std::size_t>(Per::lookup) + 1> byPer_{};
  std::array<OperandSet, static_cast<std::size_t>(SpecialShape::vector) + 1> byShape_{};
};

}  // namespace detail

using detail::Definition;
using detail::SpecMember;

}  // namespace xorlane
