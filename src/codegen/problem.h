// A Problem is a call, reduced to what its kernel depends on: rows, columns, and each operand's type,
// alignment and strides. Neighbouring dims are merged where every operand's strides allow it.
//
// For example, a softmax along the last axis of a packed 2 x 3 x 40 tensor has `cols` = {extent 40, stride
// 1}. Its `rows` are the two other dims merged into {extent 6, stride 40}.
#pragma once

#include <algorithm>
#include <bit>
#include <string>

#include "codegen/definition.h"
#include "xorlane/tensor.h"

namespace xorlane {

/// The widest load or store of one thread, in bytes.
inline constexpr int kVectorBytes = 16;

/// Loops over the operands in an OperandSet, the lowest first: `for (int operand : Members(set))`.
class Members {
 public:
  explicit Members(OperandSet set) : rest_(set) {}
  Members begin() const { return *this; }
  static Members end() { return Members(0); }
  int operator*() const { return std::countr_zero(rest_); }
  void operator++() { rest_ &= rest_ - 1; }
  bool operator==(const Members&) const = default;

 private:
  OperandSet rest_;
};

/// One merged dim, with each operand's stride along it in elements. An operand that broadcasts has stride 0.
struct Axis {
  std::int64_t extent;
  ByOperand<std::int64_t> strides;
  bool operator==(const Axis&) const = default;
};
/// The outermost axis comes first. The list is never empty.
using AxisList = InlineVector<Axis, kMaxRank>;

/// An operand's extent along a reduced axis on which the lead has `extent`.
std::int64_t extentAlong(const Operand& operand, std::int64_t extent, std::int64_t k, int groupSize);

inline constexpr std::int64_t kMostK = (1 << 30) - 1;

/// The fields of a Problem other than its axes. They are apart so that ProblemKey can list them all.
struct ProblemTraits {
  std::int64_t k = 0;  ///< The extent along the axis of the operands by place.
  ByOperand<int> constants{};
  ByOperand<DType> types{};
  /// Each tensor's distance from a 16-byte boundary, in elements. For an operand with `Per::table`, this is 0
  /// if all its rows are whole aligned vectors, and otherwise 1.
  ByOperand<std::uint8_t> misalignments{};
  /// The operands that the call has.
  OperandSet given = 0;
  bool batchInvariant = false;
  /// This is the representative Problem of an any-length kernel: see schedule/any_length.h.
  bool isAnyLength = false;
  /// The kernel also takes any k up to this Problem's.
  bool isAnyK = false;
};

struct Problem : ProblemTraits {
  const Definition* definition = nullptr;
  /// The extent of `rows[0]` guides the choice of schedule but is not compiled in, so a kernel takes any.
  AxisList rows;
  AxisList cols;
  /// If the rows are segments of `cols`: their number, and the strides between their values in the offsets
  /// and in the operands by row and by place. `rows` then has only the other dims.
  Axis segments{};
  /// The first dim is usually in `rows[0]`, so that a kernel takes any batch size. If the lead's elements are
  /// nearest to each other along that dim, it is the innermost of the rows instead, as coalescing needs.
  bool hasFirstDimInside = false;

  const std::string& name() const { return definition->name(); }
  bool has(int operand) const { return operand >= 0 && (given & only(operand)) != 0; }
  bool has(std::string_view operand) const { return has(definition->operandNamed(operand)); }
  DType type(int operand) const { return types[operand]; }
  int constant(std::string_view name) const { return constants.at(definition->constantNamed(name)); }
  /// These four return the call's operands of one kind.
  OperandSet per(Per kind) const { return given & definition->operandsPer(kind); }
  OperandSet with(SpecialShape shape) const { return given & definition->operandsWith(shape); }
  OperandSet inputs(Per kind) const { return per(kind) & ~definition->written; }
  OperandSet outputs(Per kind) const { return per(kind) & definition->written; }
  /// The operands that are loaded or stored in the layout's vectors.
  OperandSet tiled() const { return per(Per::element) | inputs(Per::column) | per(Per::group); }
  /// The operands that have extents of their own, which come with each launch.
  OperandSet tables() const { return with(SpecialShape::table) | per(Per::table) | per(Per::lookup); }
  OperandSet packed() const { return given & definition->packed; }
  /// Whether the kernel stores while it sweeps the row.
  bool storesElements() const {
    return (outputs(Per::element) | outputs(Per::group) | outputs(Per::column)) != 0;
  }
  /// Whether the row is swept more than once, and so is best held in registers.
  bool revisits() const { return storesElements() || definition->spec.stages > 1 || hasScans(); }
  /// The most scans that the body makes in one direction.
  int scans(bool reverse) const {
    const bool swaps = definition->scansReversedIf >= 0 && constants[definition->scansReversedIf] != 0;
    return reverse != swaps ? definition->spec.scans.reverse : definition->spec.scans.forward;
  }
  bool hasScans() const { return scans(false) + scans(true) > 0; }
  /// Whether any input names a column for each row, as a length, a target or the causal diagonal does.
  bool hasPositions() const;
  /// Whether the call gives the operand of that name, or sets the constant.
  bool hasOrSets(const std::string& name) const;
  /// Whether the body keeps a Real for each element.
  bool keeps() const;
  /// The body's cost in this call. It is a softmax's if the spec has none.
  BodyCost cost() const;
  /// The same, but a softmax's if the call is batch invariant. A cost depends on the results' types, and the
  /// order of such a sum must not.
  BodyCost costForRules() const { return batchInvariant ? kSoftmaxCost : cost(); }
  static constexpr BodyCost kSoftmaxCost{.perElement = 10, .perRow = 40};
  bool gathers() const { return has(definition->gather); }
  /// Whether the rows are products (product_operands.h), and the type of their queries and keys.
  bool hasProducts() const { return definition->productKeys >= 0; }
  DType productType() const { return type(definition->productKeys); }
  bool hasSegments() const { return definition->segmentOffsets >= 0; }
  /// Whether the call must get the layout that all operations with `sharesOrder` get for such rows.
  bool sharesOrder() const { return batchInvariant && definition->spec.sharesOrder; }
  /// The number of places for which the body may call `ranks`: k if the call has an output of integers by
  /// place, and otherwise 0. Products also keep the elements at their places.
  std::int64_t rankedPlaces() const;
  bool hasStarts() const { return has(definition->starts); }
  bool endsAtLength() const { return has(definition->lengths) || hasStarts(); }
  /// Whether the results by place may come in any order.
  bool isUnordered() const {
    return definition->kernels && !definition->kernels->sorted.empty() &&
           constant(definition->kernels->sorted) == 0;
  }
  /// The number of columns in a group, or 0 if the operation has no groups.
  int groupSize() const { return definition->groupSize < 0 ? 0 : constants[definition->groupSize]; }
  /// The number of columns within which elements have partners, or 0 if they have none.
  int partnerGroupSize() const {
    return definition->partnerGroupSize < 0 ? 0 : constants[definition->partnerGroupSize];
  }
  /// The most neighbouring columns that belong together: a group, the elements that may be partners, or the
  /// two of a packed byte. It is 0 if there are none.
  int widestGroup() const { return std::max({groupSize(), partnerGroupSize(), packed() != 0 ? 2 : 0}); }
  /// The number of sums that an output by column has for each column. Row i adds to the sum i %
  /// setsOf(output).
  std::int64_t setsOf(int output) const;
  /// The most sets of any output by column. Each of the others has as many, or 1, or 0 if it is empty.
  std::int64_t sets() const;
  /// Whether a thread must hold the same columns of every row, so that a row's vectors cannot shift with its
  /// misalignment. A sum over evenly spaced rows does not need this, because each persistent tile can take
  /// rows that have the same misalignment.
  bool pinsColumns() const {
    return widestGroup() > 0 || (outputs(Per::column) != 0 && rows.size() > 1) || gathers();
  }
  /// Whether the operation is one of the sampler's. Their kernels are the slowest to compile, so each serves
  /// as many calls as it can.
  bool samples() const { return definition->settings >= 0; }
  /// Whether the kernel finds some tensors' rows through the sampler's `slots` or `segments`. It may then
  /// address any of their rows, however few the call has.
  bool looksUpRows() const { return has(definition->slots) || has(definition->segments); }
  /// Whether an operand may be read at another row than the lead, so that equal strides do not align them.
  bool isOutOfStep(int operand) const {
    return looksUpRows() && operand != kLead && !definition->operand(operand).written;
  }

  /// The operands whose outermost row stride comes with each launch, and is not compiled in.
  OperandSet launchStrides() const;
  /// The sampler's arrays of settings that the kernel takes or does without, as each launch says. These are
  /// the ones that the call lacks, and those of the usual type that vary only along the outermost row axis.
  OperandSet launchSettings() const;
  /// The type that a kernel expects of the array for the spec's number `index`, if the call has none.
  DType usualSettingType(int index) const;
  /// The sum of the operands' element sizes, in bytes.
  int bytesOf(OperandSet operands) const;
  std::int64_t rowCount() const;
  std::int64_t colCount() const;
  std::int64_t extentAlong(int operand, std::int64_t extent) const;
  /// Whether the call writes nothing.
  bool isEmpty() const;
  /// The type in which floats are computed.
  DType realType() const;
  /// A short text for messages, such as "softmax of 4096 x 1024 bf16".
  std::string describe() const;
};

}  // namespace xorlane
