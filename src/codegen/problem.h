// A call reduced to what its kernel depends on: rows, columns, and each tensor's strides along them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "codegen/device/platform/arguments.cuh"
#include "xorlane/reduction.h"
#include "xorlane/scores.h"
#include "xorlane/tensor.h"

namespace xorlane {

using xl::Role;
template <class T>
using ByRole = std::array<T, xl::kRoles>;

/// The widest access, in bytes.
inline constexpr int kVectorBytes = 16;
inline constexpr int kMaxNetworkK = 32;

enum class Kind : std::uint8_t { softmax, softmaxBackward, rmsNorm, reduce, topK };

/// What to compute, whatever the tensors.
struct Operation {
  Kind kind;
  Reduction reduction = Reduction::sum;
  Scores scores = Scores::raw;
  bool log = false;
  bool zeroesMaskedRows = false;
  bool largest = true;
  bool renormalizes = false;
  bool batchInvariant = false;
  const CustomReduction* custom = nullptr;

  /// Gives a row for a row.
  bool maps() const { return kind < Kind::reduce; }
  bool findsIndex() const {
    return kind == Kind::reduce && custom == nullptr && reduction >= Reduction::argmax;
  }
  bool needsFloats() const {
    return maps() || (kind == Kind::reduce && custom == nullptr && reduction >= Reduction::mean &&
                      reduction < Reduction::max);
  }
  bool routes() const { return scores >= Scores::softmax; }
  std::string_view name() const;
};

struct Axis {
  std::int64_t extent;
  ByRole<std::int64_t> strides;
  bool operator==(const Axis&) const = default;
};
/// Outermost first, never empty.
using AxisList = InlineVector<Axis, kMaxRank>;

struct Problem {
  Operation operation;
  std::int64_t k = 0;
  /// Empty for a tensor that the call does not have.
  ByRole<std::optional<DType>> types{};
  /// Each tensor's distance from a 16-byte boundary, in elements.
  ByRole<int> phases{};
  /// The extent of `rows[0]` guides the schedule, but is not part of the kernel.
  AxisList rows;
  AxisList cols;
  /// This is the sample for a kernel that takes any length up to its own: see bounded.h.
  bool isBounded = false;

  bool has(Role role) const { return types[role].has_value(); }
  DType type(Role role) const { return types[role].value_or(DType::u8); }
  std::int64_t rowCount() const;
  std::int64_t colCount() const;
  /// The type in which floats are computed.
  DType realType() const;
  /// Whether the tensor has an element for each of the input's.
  bool isElementwise(Role role) const;
  /// "softmax of 4096 x 1024 bf16"
  std::string describe() const;
};

/// Throws if the accumulator is too narrow or an expression is missing.
void checkCustomReduction(const CustomReduction& reduction);

/// As in the public API: "input", "logSumExp".
std::string_view nameOf(Role role);

}  // namespace xorlane
