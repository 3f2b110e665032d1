// A call reduced to what its kernel depends on: rows, columns, and each operand's strides along them.
#pragma once

#include <bit>
#include <string>

#include "codegen/definition.h"
#include "xorlane/tensor.h"

namespace xorlane {

/// The widest access, in bytes.
inline constexpr int kVectorBytes = 16;

/// The members of an OperandSet, for a loop.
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

struct Axis {
  std::int64_t extent;
  ByOperand<std::int64_t> strides;
  bool operator==(const Axis&) const = default;
};
/// Outermost first, never empty.
using AxisList = InlineVector<Axis, kMaxRank>;

/// An operand's extent along a reduced axis on which the lead has `extent`.
std::int64_t extentAlong(const Operand& operand, std::int64_t extent, std::int64_t k, int groupSize);

inline constexpr std::int64_t kMostK = (1 << 30) - 1;

/// All of a Problem but its axes.
struct ProblemTraits {
  std::int64_t k = 0;  ///< The extent of the operands by place.
  ByOperand<int> constants{};
  ByOperand<DType> types{};
  /// Each tensor's distance from a 16-byte boundary, in elements.
  ByOperand<std::uint8_t> misalignments{};
  OperandSet given = 0;
  bool batchInvariant = false;
  /// This is the sample for a kernel that takes any length up to its own: see any_length.h.
  bool isAnyLength = false;
  /// And any k up to its own.
  bool isAnyK = false;
};

struct Problem : ProblemTraits {
  const Definition* definition = nullptr;
  /// The extent of `rows[0]` guides the schedule, but is not part of the kernel.
  AxisList rows;
  AxisList cols;

  const std::string& name() const { return definition->name(); }
  bool has(int operand) const { return operand >= 0 && (given & only(operand)) != 0; }
  bool has(std::string_view operand) const { return has(definition->operandNamed(operand)); }
  DType type(int operand) const { return types[operand]; }
  int constant(std::string_view name) const { return constants.at(definition->constantNamed(name)); }
  OperandSet per(Per kind) const { return given & definition->operandsPer(kind); }
  OperandSet with(SpecialShape shape) const { return given & definition->operandsWith(shape); }
  OperandSet inputs(Per kind) const { return per(kind) & ~definition->written; }
  OperandSet outputs(Per kind) const { return per(kind) & definition->written; }
  /// Those that move in the layout's vectors.
  OperandSet tiled() const { return per(Per::element) | inputs(Per::column) | per(Per::group); }
  /// Whether the kernel stores while it sweeps the row.
  bool storesElements() const {
    return (outputs(Per::element) | outputs(Per::group) | outputs(Per::column)) != 0;
  }
  /// Whether the row is swept more than once, and so is best held in registers.
  bool revisits() const { return storesElements() || definition->spec.stages > 1; }
  /// Whether rows have columns of their own, such as a length or a target.
  bool hasPositions() const;
  /// Whether the body keeps a Real for each element.
  bool keeps() const;
  bool gathers() const { return has(definition->gather); }
  /// Whether all operations that share their order get the same layout for rows like these.
  bool sharesOrder() const { return batchInvariant && definition->spec.sharesOrder; }
  /// The places that a body can count ranks for: all, if it has an output of integers for them.
  std::int64_t rankedPlaces() const;
  bool hasStarts() const { return has(definition->starts); }
  bool endsAtLength() const { return has(definition->lengths) || hasStarts(); }
  /// Whether its results by place may come in any order.
  bool isUnordered() const {
    return definition->kernels && !definition->kernels->sorted.empty() &&
           constant(definition->kernels->sorted) == 0;
  }
  /// The columns in a group, or 0.
  int groupSize() const { return definition->groupSize < 0 ? 0 : constants[definition->groupSize]; }
  /// Whether a thread must hold the same columns of every row. For sums over evenly spaced rows, it is enough
  /// that a band takes rows that are aligned alike.
  bool pinsColumns() const {
    return groupSize() > 0 || (outputs(Per::column) != 0 && rows.size() > 1) || gathers() ||
           (definition->kernels && definition->kernels->pinsColumns);
  }

  /// The operands whose outermost row stride comes with each launch, and is not compiled in.
  OperandSet launchStrides() const;
  /// Of one element of each.
  int bytesOf(OperandSet operands) const;
  std::int64_t rowCount() const;
  std::int64_t colCount() const;
  std::int64_t extentAlong(int operand, std::int64_t extent) const;
  /// Whether the call writes nothing.
  bool isEmpty() const;
  /// The type in which floats are computed.
  DType realType() const;
  /// "softmax of 4096 x 1024 bf16"
  std::string describe() const;
};

}  // namespace xorlane
