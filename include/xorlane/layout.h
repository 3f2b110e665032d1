// A linear layout says which element of a tensor each register of each thread holds.
//
// A layout maps named "in dims", such as register and lane, to named "out dims", such as row and col. Every
// size is a power of two. The layout stores one output for each bit of each in dim, and that output is called
// a basis. Any other input gives the xor of the bases of its set bits. In mathematical terms the map is
// linear over F2, the field of bits in which addition is xor.
//
// For example, this warp holds a tile of 4 rows and 32 columns, with 4 neighbouring columns in each lane:
//
//   auto tile = identity1D(4, "register", "col") * identity1D(8, "lane", "col") *
//               identity1D(4, "lane", "row");
//
//   register=1 -> col 1     lane=1 -> col 4     lane=8  -> row 1
//   register=2 -> col 2     lane=2 -> col 8     lane=16 -> row 2
//                           lane=4 -> col 16
//
// Register 3 is 1 + 2, and lane 9 is 1 + 8. So register 3 of lane 9 holds col 1 ^ 2 ^ 4 = 7 of row 1. The
// comments below call this layout `tile`.
//
// A layout also has a "flat" form, in which all the dims of one side are packed into a 64-bit word with the
// first dim in the lowest bits. For `tile`, the flat input of register 3 of lane 9 is 3 + 4 * 9 = 39, and its
// flat output is 7 + 32 * 1 = 39. "Minor" means in the lower bits, and "major" in the higher bits.
//
// Names and semantics are those of Triton's LinearLayout. A function returns an empty `std::optional` when
// the question has no answer, and throws ArgumentError for a wrong argument. docs/layouts.md is a tutorial.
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
  DimName() = default;  ///< The name is unset. Assign to it before any other use.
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
  static constexpr int kMaxBits = 64;  ///< The limit for all in dims together, and for all out dims.
  static constexpr int kMaxDims = 32;  ///< The limit for the in dims, and for the out dims.

  /// The output for one input bit. It has one coordinate for each out dim.
  using Basis = std::vector<std::uint64_t>;
  /// For each in dim, minor first, the basis of each of its bits.
  using Bases = std::vector<std::pair<DimName, std::vector<Basis>>>;
  /// A list of dims, minor first. The number is the dim's size, or for `apply` a coordinate along it.
  using DimValues = std::vector<std::pair<DimName, std::uint64_t>>;

  struct Dim {
    DimName name;
    int bits;
    bool operator==(const Dim&) const = default;
  };
  using DimList = InlineVector<Dim, kMaxDims>;

  /// The layout with no dims. Multiplying by it changes nothing.
  LinearLayout() = default;
  /// Each out size is a power of two that exceeds every coordinate along that dim. Some outputs may be
  /// unreached.
  LinearLayout(const Bases& bases, const DimValues& outSizes);
  /// Gives each out dim the least size that fits. Throws unless the map reaches every output.
  static LinearLayout fromBases(const Bases& bases, const std::vector<DimName>& outNames);
  /// Takes one flat output for each bit of the flat input.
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

  /// Whether the layout reaches every output, so that every element has a holder.
  bool isSurjective() const;
  /// Whether different inputs give different outputs, so that no element is held twice.
  bool isInjective() const;
  bool isInvertible() const { return isSurjective() && isInjective(); }
  /// For each in dim, a mask of the bits whose basis is the xor of some earlier bases. An input with such a
  /// bit set holds a copy. For `tile * zeros1D(2, "warp", "row")`, the mask of "warp" is 1, and the others
  /// are 0.
  DimValues getFreeVariableMasks() const;
  /// The length of the longest aligned run of the first in dim that maps, in order, to an aligned run of the
  /// first out dim. For `tile` it is 4, because registers 0 to 3 hold 4 consecutive columns.
  std::uint64_t getNumConsecutiveInOut() const;
  bool sublayoutIsZero(const std::vector<DimName>& ins, const std::vector<DimName>& outs) const;
  /// Whether these dims map to themselves unchanged, and nothing crosses between them and the others.
  bool isTrivialOver(const std::vector<DimName>& dims) const;
  /// Removes these dims from both sides. The result is empty unless `isTrivialOver(dims)` holds.
  std::optional<LinearLayout> quotient(const std::vector<DimName>& dims) const;

  /// `input` names every in dim, in any order. Bits beyond a dim's size are ignored.
  DimValues apply(const DimValues& input) const;
  std::uint64_t applyFlat(std::uint64_t input) const;

  /// These two give the same map, with the dims of one side in the given order.
  LinearLayout transposeIns(const std::vector<DimName>& order) const;
  LinearLayout transposeOuts(const std::vector<DimName>& order) const;
  /// These two flatten one side, and then cut it into the given dims from the lowest bit up.
  LinearLayout reshapeIns(const DimValues& sizes) const;
  LinearLayout reshapeOuts(const DimValues& sizes) const;
  /// These two merge the dims of one side into one, which keeps the first dim's name.
  LinearLayout flattenIns() const;
  LinearLayout flattenOuts() const;
  /// Shrinks a dim. As in Triton, a coordinate that no longer fits becomes 0.
  LinearLayout resizeInDim(DimName name, std::uint64_t size) const;
  LinearLayout resizeOutDim(DimName name, std::uint64_t size) const;
  LinearLayout removeZeroBasesAlongDim(DimName in) const;
  /// Reorders the bases of `in`: the new bit i gets the basis of the old bit `order[i]`. Bases that `order`
  /// leaves out are dropped. Triton calls this a ColumnAction.
  LinearLayout permuteBases(DimName in, const std::vector<int>& order) const;
  /// Appends the dims of `other` on one side. The other side must be the same in both.
  LinearLayout concatIns(const LinearLayout& other) const;
  LinearLayout concatOuts(const LinearLayout& other) const;
  /// Removes a dim of size one.
  LinearLayout squeezeIn(DimName name) const;
  LinearLayout squeezeOut(DimName name) const;
  /// A renamed dim keeps its place in the order.
  LinearLayout renameInDim(DimName from, DimName to) const;
  LinearLayout renameOutDim(DimName from, DimName to) const;
  /// Keeps the named dims, in this layout's order.
  LinearLayout sublayout(const std::vector<DimName>& ins, const std::vector<DimName>& outs) const;

  /// Applies this layout and then `outer`: x -> outer(this(x)). This layout's out dims must have the names of
  /// `outer`'s in dims, and be no larger.
  LinearLayout compose(const LinearLayout& outer) const;
  /// Finds where `other` keeps each element that this layout holds: the C with other(C(x)) = this(x). If
  /// `memory` maps "offset" to a row-major 4 x 32 matrix, `tile.invertAndCompose(memory)` maps register 3 of
  /// lane 9 to offset 39.
  ///
  /// If `other` holds copies, there is a choice. When the out sizes are equal, an in dim with the same bases
  /// in both layouts maps to itself. Any other input maps to the smallest input of `other` that fits, where
  /// the bits of those common dims count as the highest.
  LinearLayout invertAndCompose(const LinearLayout& other) const;
  /// Maps each element to one of its holders: the P with this(P(y)) = y. The layout must be surjective.
  LinearLayout pseudoinvert() const;
  LinearLayout invert() const;

  /// Triton's printed form.
  std::string toString() const;

  /// Two layouts are equal if they have the same dims in the same order, with the same sizes and bases.
  bool operator==(const LinearLayout&) const = default;
  bool equalIgnoringOutDimSizes(const LinearLayout& other) const;
  /// A looser comparison, which ignores the order of the dims and any dims of size one.
  bool isSameMap(const LinearLayout& other) const;
  /// Layouts that are `==` have equal hashes within a process. A hash differs from one process to the next.
  std::size_t hash() const;

 private:
  friend struct LayoutBuilder;

  DimList ins_;
  DimList outs_;
  InlineVector<std::uint64_t, kMaxBits> flat_;
};

/// The map x -> x. Here and in the next two functions, a size of 0 gives the layout with no dims.
LinearLayout identity1D(std::uint64_t size, DimName in, DimName out);
/// The map x -> stride * x, where the stride is a power of two.
LinearLayout strided1D(std::uint64_t size, std::uint64_t stride, DimName in, DimName out);
/// The map x -> 0, in which every input holds a copy of the same element.
LinearLayout zeros1D(std::uint64_t size, DimName in, DimName out, std::uint64_t outSize = 1);

/// The product repeats the tile `minor` in the pattern of `major`. In each dim that both have, `minor` takes
/// the low bits and `major` takes the bits above them. For example, in `identity1D(4, "register", "col") *
/// identity1D(8, "lane", "col")` the registers take columns 0 to 3, so each lane starts 4 columns after the
/// previous lane.
LinearLayout operator*(const LinearLayout& minor, const LinearLayout& major);

/// Undoes a product: returns the C with divisor * C = dividend, if there is one. C has exactly the dividend's
/// dims, including any that end up with size one.
///
/// Division tests whether an instruction fits a layout. `divideLeft(tile, identity1D(4, "register", "col"))`
/// succeeds, so each lane can load 4 elements at once, and the quotient lays out the 4 x 8 such vectors. With
/// 8 in place of 4, there is no quotient.
std::optional<LinearLayout> divideLeft(const LinearLayout& dividend, const LinearLayout& divisor);
/// Returns the C with C * divisor = dividend, if there is one. It too has exactly the dividend's dims.
std::optional<LinearLayout> divideRight(const LinearLayout& dividend, const LinearLayout& divisor);

/// Registers can be renumbered for free, which may make a division possible. This returns the order for
/// `permuteBases` that moves the register bases of `tile` to the front of `layout`'s, or to the back if
/// `left` is false. The result is empty if `layout` lacks one of those bases.
std::optional<std::vector<int>> registerOrderForDivide(const LinearLayout& layout, const LinearLayout& tile,
                                                       bool left = true);

std::ostream& operator<<(std::ostream& stream, const LinearLayout& layout);

}  // namespace xorlane

template <>
struct std::hash<xorlane::LinearLayout> {
  std::size_t operator()(const xorlane::LinearLayout& layout) const { return layout.hash(); }
};
