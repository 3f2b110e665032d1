// Linear layouts: linear maps over F2 (bits, with xor as addition) between named dims.
//
// A layout says which element of a tensor a piece of hardware holds. Each bit of each input has a
// basis, the output for that bit alone, and any other input gives the xor of its bits' bases:
//
//   auto tile = identity1D(4, "register", "col") * identity1D(8, "lane", "col") *
//               identity1D(4, "lane", "row");
//
//   register=1 -> col 1     lane=1 -> col 4     lane=8  -> row 1
//   register=2 -> col 2     lane=2 -> col 8     lane=16 -> row 2
//                           lane=4 -> col 16
//
// so register 3 of lane 9 holds (1 ^ 2 ^ 4, 1): col 7 of row 1. Questions about hardware become algebra.
// "May a lane load four elements at once?" is `divideLeft(tile, identity1D(4, "register", "col"))`.
//
// Names and semantics are those of Triton's LinearLayout. An empty `std::optional` means that the maths
// has no answer; a wrong argument throws ArgumentError.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "xorlane/inline_vector.h"

namespace xorlane {

/// The name of a dim. Names are interned, so that copying and comparing one costs a machine word.
class DimName {
 public:
  DimName() = default;  ///< Unset: assign to it before any other use.
  DimName(std::string_view name);
  DimName(const char* name) : DimName(std::string_view(name)) {}
  DimName(const std::string& name) : DimName(std::string_view(name)) {}

  const std::string& str() const { return *name_; }
  bool operator==(const DimName&) const = default;

 private:
  const std::string* name_;
};

class LinearLayout {
 public:
  static constexpr int kMaxBits = 64;  ///< On each side.
  static constexpr int kMaxDims = 32;  ///< On each side.

  /// One coordinate for each out dim.
  using Basis = std::vector<std::uint64_t>;
  /// For each in dim, minor first, the basis of each of its bits.
  using Bases = std::vector<std::pair<DimName, std::vector<Basis>>>;
  /// Dims, minor first, each with its size or with a coordinate along it.
  using DimValues = std::vector<std::pair<DimName, std::uint64_t>>;

  struct Dim {
    DimName name;
    int bits;
    bool operator==(const Dim&) const = default;
  };
  using DimList = InlineVector<Dim, kMaxDims>;

  /// The layout with no dims: the unit of `*`.
  LinearLayout() = default;
  /// Out sizes are powers of two, above every coordinate. The map need not be surjective.
  LinearLayout(const Bases& bases, const DimValues& outSizes);
  /// Gives each out dim the least size that fits, and requires that the map be surjective.
  static LinearLayout fromBases(const Bases& bases, const std::vector<DimName>& outNames);
  /// From the flat form, in which each side's dims are packed in a word, the first dim lowest.
  static LinearLayout fromFlatBases(const DimList& ins, const DimList& outs,
                                    std::span<const std::uint64_t> flatBases);

  const DimList& ins() const { return ins_; }
  const DimList& outs() const { return outs_; }
  std::span<const std::uint64_t> flatBases() const { return flat_; }
  std::span<const std::uint64_t> flatBases(DimName in) const;

  Bases getBases() const;
  DimValues getInDims() const;
  DimValues getOutDims() const;
  Basis getBasis(DimName in, int position) const;
  std::uint64_t getBasis(DimName in, int position, DimName out) const;
  std::vector<DimName> getInDimNames() const;
  std::vector<DimName> getOutDimNames() const;
  int getNumInDims() const { return static_cast<int>(ins_.size()); }
  int getNumOutDims() const { return static_cast<int>(outs_.size()); }
  int getOutDimIndex(DimName name) const;
  bool hasInDim(DimName name) const;
  bool hasOutDim(DimName name) const;
  int getInDimSizeLog2(DimName name) const;
  int getOutDimSizeLog2(DimName name) const;
  std::uint64_t getInDimSize(DimName name) const;
  std::uint64_t getOutDimSize(DimName name) const;
  int getTotalInDimSizeLog2() const { return static_cast<int>(flat_.size()); }
  int getTotalOutDimSizeLog2() const;
  std::uint64_t getTotalInDimSize() const;
  std::uint64_t getTotalOutDimSize() const;

  bool isSurjective() const;
  bool isInjective() const;
  bool isInvertible() const { return isSurjective() && isInjective(); }
  /// For each in dim, the bits whose basis is a sum of earlier ones.
  DimValues getFreeVariableMasks() const;
  /// The longest aligned run of the first in dim that goes, in order, to such a run of the first out dim.
  std::uint64_t getNumConsecutiveInOut() const;
  bool sublayoutIsZero(const std::vector<DimName>& ins, const std::vector<DimName>& outs) const;
  /// Whether these dims map to themselves unchanged, and nothing crosses between them and the others.
  bool isTrivialOver(const std::vector<DimName>& dims) const;
  /// The layout of the other dims, if it is trivial over these.
  std::optional<LinearLayout> quotient(const std::vector<DimName>& dims) const;

  /// `input` names every in dim, in any order. Bits beyond a dim's size are ignored.
  DimValues apply(const DimValues& input) const;
  std::uint64_t applyFlat(std::uint64_t input) const;

  /// The same map with its dims in the given order.
  LinearLayout transposeIns(const std::vector<DimName>& order) const;
  LinearLayout transposeOuts(const std::vector<DimName>& order) const;
  /// Flattens one side and cuts it again from the low bits.
  LinearLayout reshapeIns(const DimValues& sizes) const;
  LinearLayout reshapeOuts(const DimValues& sizes) const;
  /// Into one dim, which takes the first one's name.
  LinearLayout flattenIns() const;
  LinearLayout flattenOuts() const;
  /// Shrinks a dim. As in Triton, a coordinate that no longer fits becomes 0.
  LinearLayout resizeInDim(DimName name, std::uint64_t size) const;
  LinearLayout resizeOutDim(DimName name, std::uint64_t size) const;
  LinearLayout removeZeroBasesAlongDim(DimName in) const;
  /// Gives `in` its bases at the positions in `order`, which may leave some out: Triton's ColumnAction.
  LinearLayout permuteBases(DimName in, const std::vector<int>& order) const;
  /// Appends the dims of `other` on one side. The other side must be the same in both.
  LinearLayout concatIns(const LinearLayout& other) const;
  LinearLayout concatOuts(const LinearLayout& other) const;
  /// Removes a dim of size one.
  LinearLayout squeezeIn(DimName name) const;
  LinearLayout squeezeOut(DimName name) const;
  /// The dim keeps its place.
  LinearLayout renameInDim(DimName from, DimName to) const;
  LinearLayout renameOutDim(DimName from, DimName to) const;
  /// Keeps the named dims, in this layout's order.
  LinearLayout sublayout(const std::vector<DimName>& ins, const std::vector<DimName>& outs) const;

  /// x -> outer(this(x)). This layout's out dims are `outer`'s in dims, and no larger.
  LinearLayout compose(const LinearLayout& outer) const;
  /// The C with other(C(x)) = this(x): where `other` keeps what this layout holds. If the out sizes are
  /// equal, an in dim that is the same in both maps to itself. Any other choice goes to the smallest
  /// preimage, with such dims counted highest.
  LinearLayout invertAndCompose(const LinearLayout& other) const;
  /// A right inverse, of a surjective layout: this(P(y)) = y.
  LinearLayout pseudoinvert() const;
  LinearLayout invert() const;

  /// Triton's printed form.
  std::string toString() const;

  /// Strict: the same dims in the same order, with the same sizes and bases.
  bool operator==(const LinearLayout&) const = default;
  bool equalIgnoringOutDimSizes(const LinearLayout& other) const;
  /// Equality as maps: the order of the dims and those of size one do not count.
  bool isSameMap(const LinearLayout& other) const;
  /// Follows `==`, and differs from one process to the next.
  std::size_t hash() const;

 private:
  friend struct LayoutBuilder;

  DimList ins_;
  DimList outs_;
  InlineVector<std::uint64_t, kMaxBits> flat_;
};

/// x -> x. As for the next two, a size of 0 gives the layout with no dims.
LinearLayout identity1D(std::uint64_t size, DimName in, DimName out);
/// x -> stride * x, for a power-of-two stride.
LinearLayout strided1D(std::uint64_t size, std::uint64_t stride, DimName in, DimName out);
/// x -> 0: every input holds a copy.
LinearLayout zeros1D(std::uint64_t size, DimName in, DimName out, std::uint64_t outSize = 1);

/// The direct sum: in each dim that both have, `minor` takes the low bits and `major` those above.
LinearLayout operator*(const LinearLayout& minor, const LinearLayout& major);

/// The C with divisor * C = dividend. It has exactly the dividend's dims, those of size one included.
std::optional<LinearLayout> divideLeft(const LinearLayout& dividend, const LinearLayout& divisor);
/// The C with C * divisor = dividend, likewise.
std::optional<LinearLayout> divideRight(const LinearLayout& dividend, const LinearLayout& divisor);

/// The order of `layout`'s register bases that puts those of `tile` first, or last, so that `tile` may divide
/// it on that side. Empty if it lacks one.
std::optional<std::vector<int>> registerOrderForDivide(const LinearLayout& layout, const LinearLayout& tile,
                                                       bool left = true);

std::ostream& operator<<(std::ostream& stream, const LinearLayout& layout);

}  // namespace xorlane

template <>
struct std::hash<xorlane::LinearLayout> {
  std::size_t operator()(const xorlane::LinearLayout& layout) const { return layout.hash(); }
};
