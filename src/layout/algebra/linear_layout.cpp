// Making a layout, reading its parts and applying it.
#include <fmt/ranges.h>

#include <ostream>

#include "layout/algebra/dims.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

Word bitsToSize(int bits, DimName name) {
  if (bits == 64) fail("the size of dim '{}' is 2^64; ask for its log2", name.str());
  return bit(bits);
}

LinearLayout::DimValues sizesOf(const DimList& dims) {
  LinearLayout::DimValues sizes;
  for (const Dim& dim : dims) sizes.emplace_back(dim.name, bitsToSize(dim.bits, dim.name));
  return sizes;
}

Word flatten(const LinearLayout::Basis& basis, DimName in, const DimList& outs) {
  if (basis.size() != outs.size()) {
    fail("LinearLayout: a basis of '{}' has {} coordinates, but the out dims are {}", in.str(), basis.size(),
         describe(outs));
  }
  Word flat = 0;
  for (std::size_t i = 0; i < outs.size(); ++i) {
    if (bitWidth(basis[i]) > outs[i].bits) {
      fail("LinearLayout: basis ({}) of '{}' lies outside the out dims {}", fmt::join(basis, ", "), in.str(),
           describe(outs));
    }
    flat |= fieldOrEmpty(outs, outs[i].name).put(basis[i]);
  }
  return flat;
}

}  // namespace

LinearLayout fromBasesAndBits(const LinearLayout::Bases& bases, const DimList& outs) {
  DimList ins;
  for (const auto& [name, vectors] : bases) ins.push_back({name, static_cast<int>(vectors.size())});
  checkDims(ins, "LinearLayout");
  checkDims(outs, "LinearLayout");
  LayoutBuilder builder(ins, outs);
  for (const auto& [name, vectors] : bases) {
    for (const auto& basis : vectors) builder.add(flatten(basis, name, outs));
  }
  return builder.layout;
}

LinearLayout::LinearLayout(const Bases& bases, const DimValues& outSizes)
    : LinearLayout(fromBasesAndBits(bases, toDimList(outSizes, "LinearLayout"))) {}

LinearLayout LinearLayout::fromBases(const Bases& bases, const std::vector<DimName>& outNames) {
  DimList outs;
  for (const DimName name : outNames) outs.push_back({name, 0});
  for (const auto& [name, vectors] : bases) {
    for (const Basis& basis : vectors) {
      for (std::size_t i = 0; i < std::min(basis.size(), outs.size()); ++i) {
        outs[i].bits = std::max(outs[i].bits, bitWidth(basis[i]));
      }
    }
  }
  LinearLayout layout = fromBasesAndBits(bases, outs);
  if (!layout.isSurjective()) {
    fail("fromBases: the bases do not reach all of {}; give the out sizes if that is meant", describe(outs));
  }
  return layout;
}

LinearLayout LinearLayout::fromFlatBases(const DimList& ins, const DimList& outs,
                                         std::span<const Word> flatBases) {
  checkDims(ins, "fromFlatBases");
  checkDims(outs, "fromFlatBases");
  if (std::ssize(flatBases) != totalBits(ins)) {
    fail("fromFlatBases: {} need {} bases, not {}", describe(ins), totalBits(ins), flatBases.size());
  }
  LayoutBuilder builder(ins, outs);
  for (const Word basis : flatBases) {
    if (bitWidth(basis) > totalBits(outs)) fail("fromFlatBases: {} lies outside {}", basis, describe(outs));
    builder.add(basis);
  }
  return builder.layout;
}

LinearLayout identity1D(Word size, DimName in, DimName out) {
  if (size != 0) sizeToBits(size, in, "identity1D");
  return strided1D(size, 1, in, out);
}

LinearLayout strided1D(Word size, Word stride, DimName in, DimName out) {
  if (size == 0) return {};
  if (!std::has_single_bit(stride)) fail("strided1D: the stride {} is not a power of two", stride);
  const int bits = sizeToBits(size, in, "strided1D");
  const DimList outs{{out, bits + std::countr_zero(stride)}};
  checkDims(outs, "strided1D");
  LayoutBuilder builder({{in, bits}}, outs);
  for (int i = 0; i < bits; ++i) builder.add(stride << i);
  return builder.layout;
}

LinearLayout zeros1D(Word size, DimName in, DimName out, Word outSize) {
  if (size == 0) return {};
  const int bits = sizeToBits(size, in, "zeros1D");
  LayoutBuilder builder({{in, bits}}, {{out, sizeToBits(outSize, out, "zeros1D")}});
  for (int i = 0; i < bits; ++i) builder.add(0);
  return builder.layout;
}

std::span<const Word> LinearLayout::flatBases(DimName in) const {
  const Field field = requireField(ins_, in, "flatBases");
  return flatBases().subspan(field.offset, field.bits);
}

LinearLayout::Bases LinearLayout::getBases() const {
  Bases bases;
  for (const Dim& dim : ins_) {
    auto& vectors = bases.emplace_back(dim.name, std::vector<Basis>{}).second;
    for (const Word basis : flatBases(dim.name)) vectors.push_back(unflatten(basis, outs_));
  }
  return bases;
}

LinearLayout::DimValues LinearLayout::getInDims() const { return sizesOf(ins_); }
LinearLayout::DimValues LinearLayout::getOutDims() const { return sizesOf(outs_); }
std::vector<DimName> LinearLayout::getInDimNames() const { return namesOf(ins_); }
std::vector<DimName> LinearLayout::getOutDimNames() const { return namesOf(outs_); }

LinearLayout::Basis LinearLayout::getBasis(DimName in, int position) const {
  const auto bases = flatBases(in);
  if (position < 0 || position >= std::ssize(bases))
    fail("getBasis: '{}' has {} bases, and none at {}", in.str(), bases.size(), position);
  return unflatten(bases[position], outs_);
}

Word LinearLayout::getBasis(DimName in, int position, DimName out) const {
  return getBasis(in, position)[getOutDimIndex(out)];
}

int LinearLayout::getOutDimIndex(DimName name) const {
  requireField(outs_, name, "out dims");
  return static_cast<int>(std::ranges::find(outs_, name, &Dim::name) - outs_.begin());
}

Word LinearLayout::getTotalInDimSize() const { return bitsToSize(totalBits(ins_), "all ins"); }
Word LinearLayout::getTotalOutDimSize() const { return bitsToSize(totalBits(outs_), "all outs"); }
bool LinearLayout::hasInDim(DimName name) const { return findField(ins_, name).has_value(); }
bool LinearLayout::hasOutDim(DimName name) const { return findField(outs_, name).has_value(); }
int LinearLayout::getInDimSizeLog2(DimName name) const { return requireField(ins_, name, "in dims").bits; }
int LinearLayout::getOutDimSizeLog2(DimName name) const { return requireField(outs_, name, "out dims").bits; }
Word LinearLayout::getInDimSize(DimName name) const { return bitsToSize(getInDimSizeLog2(name), name); }
Word LinearLayout::getOutDimSize(DimName name) const { return bitsToSize(getOutDimSizeLog2(name), name); }
int LinearLayout::getTotalOutDimSizeLog2() const { return totalBits(outs_); }

Word LinearLayout::applyFlat(Word input) const {
  Word output = 0;
  for (Word rest = input & lowMask(getTotalInDimSizeLog2()); rest != 0; rest &= rest - 1) {
    output ^= flat_[std::countr_zero(rest)];
  }
  return output;
}

LinearLayout::DimValues LinearLayout::apply(const DimValues& input) const {
  DimList named;
  Word flat = 0;
  for (const auto& [name, value] : input) {
    flat |= requireField(ins_, name, "apply").put(value);
    named.push_back({name, 0});
  }
  if (!haveSameNames(ins_, named)) fail("apply: the input must name each of {} once", describe(ins_));
  const Word image = applyFlat(flat);
  DimValues output;
  for (const Dim& dim : outs_) output.emplace_back(dim.name, fieldOrEmpty(outs_, dim.name).get(image));
  return output;
}

std::string LinearLayout::toString() const {
  if (ins_.empty()) {
    return outs_.empty() ? "\n(empty layout)"
                         : fmt::format("\n(empty layout with out-dims {})", describe(outs_));
  }
  std::string text;
  for (const auto& [name, vectors] : getBases()) {
    if (vectors.empty()) text += fmt::format("\n - {} is a size 1 dimension", name.str());
    for (int i = 0; i < std::ssize(vectors); ++i) {
      text += fmt::format("\n {} {}={} -> ({})", i == 0 ? '-' : ' ', name.str(), bit(i),
                          fmt::join(vectors[i], ", "));
    }
  }
  return text + "\nwhere out dims are: " + describe(outs_);
}

std::ostream& operator<<(std::ostream& stream, const LinearLayout& layout) {
  return stream << layout.toString();
}

}  // namespace xorlane
