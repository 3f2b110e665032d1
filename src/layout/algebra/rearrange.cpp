// Reordering, recutting and dropping a layout's dims.
#include <fmt/ranges.h>

#include <numeric>

#include "layout/algebra/dims.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

DimList pick(const DimList& dims, const std::vector<DimName>& names, std::string_view operation) {
  DimList picked;
  for (const DimName name : names) picked.push_back({name, requireField(dims, name, operation).bits});
  checkDims(picked, operation);
  return picked;
}

DimList permute(const DimList& dims, const std::vector<DimName>& order, std::string_view operation) {
  if (order.size() != dims.size()) fail("{}: the order must name each of {} once", operation, describe(dims));
  return pick(dims, order, operation);
}

DimList keep(const DimList& dims, const std::vector<DimName>& names) {
  const DimList picked = pick(dims, names, "sublayout");
  DimList kept;
  for (const Dim& dim : dims) {
    if (findField(picked, dim.name)) kept.push_back(dim);
  }
  return kept;
}

DimList recut(const DimList& dims, const LinearLayout::DimValues& sizes, std::string_view operation) {
  const DimList cut = toDimList(sizes, operation);
  if (totalBits(cut) != totalBits(dims)) {
    fail("{}: {} cannot become {}, as the total sizes differ", operation, describe(dims), describe(cut));
  }
  return cut;
}

Dim& dimNamed(DimList& dims, DimName name, std::string_view operation) {
  requireField(dims, name, operation);
  return *std::ranges::find(dims, name, &Dim::name);
}

DimList flattened(const DimList& dims) {
  return dims.empty() ? dims : DimList{{dims[0].name, totalBits(dims)}};
}

DimList shrunk(DimList dims, DimName name, Word size, std::string_view operation) {
  Dim& dim = dimNamed(dims, name, operation);
  const int bits = sizeToBits(size, name, operation);
  if (bits > dim.bits) fail("{}: '{}' cannot grow to {} in {}", operation, name.str(), size, describe(dims));
  dim.bits = bits;
  return dims;
}

DimList squeezed(const DimList& dims, DimName name, std::string_view operation) {
  if (requireField(dims, name, operation).bits != 0)
    fail("{}: '{}' does not have size 1 in {}", operation, name.str(), describe(dims));
  DimList rest;
  std::ranges::copy_if(dims, std::back_inserter(rest), [&](const Dim& dim) { return dim.name != name; });
  return rest;
}

DimList renamed(DimList dims, DimName from, DimName to, std::string_view operation) {
  dimNamed(dims, from, operation).name = to;
  checkDims(dims, operation);
  return dims;
}

DimList appended(DimList dims, const DimList& more, const DimList& kept, const DimList& alsoKept,
                 std::string_view operation) {
  if (kept != alsoKept)
    fail("{}: the other side must be the same, but is {} and {}", operation, describe(kept),
         describe(alsoKept));
  for (const Dim& dim : more) dims.push_back(dim);
  checkDims(dims, operation);
  return dims;
}

/// Keeps only the given in dims and out dims of `layout`, in the given order.
LinearLayout restrictTo(const LinearLayout& layout, const DimList& ins, const DimList& outs) {
  const Repacker repack(layout.outs(), outs);
  LayoutBuilder builder(ins, outs);
  for (const Dim& dim : ins) {
    for (const Word basis : layout.flatBases(dim.name)) builder.add(repack(basis));
  }
  return builder.layout;
}

}  // namespace

LinearLayout LinearLayout::transposeIns(const std::vector<DimName>& order) const {
  return restrictTo(*this, permute(ins_, order, "transposeIns"), outs_);
}

LinearLayout LinearLayout::transposeOuts(const std::vector<DimName>& order) const {
  return restrictTo(*this, ins_, permute(outs_, order, "transposeOuts"));
}

LinearLayout LinearLayout::sublayout(const std::vector<DimName>& ins,
                                     const std::vector<DimName>& outs) const {
  return restrictTo(*this, keep(ins_, ins), keep(outs_, outs));
}

LinearLayout LinearLayout::reshapeIns(const DimValues& sizes) const {
  return fromFlatBases(recut(ins_, sizes, "reshapeIns"), outs_, flat_);
}

LinearLayout LinearLayout::reshapeOuts(const DimValues& sizes) const {
  return fromFlatBases(ins_, recut(outs_, sizes, "reshapeOuts"), flat_);
}

LinearLayout LinearLayout::flattenIns() const { return fromFlatBases(flattened(ins_), outs_, flat_); }
LinearLayout LinearLayout::flattenOuts() const { return fromFlatBases(ins_, flattened(outs_), flat_); }

LinearLayout LinearLayout::squeezeIn(DimName name) const {
  return fromFlatBases(squeezed(ins_, name, "squeezeIn"), outs_, flat_);
}
LinearLayout LinearLayout::squeezeOut(DimName name) const {
  return fromFlatBases(ins_, squeezed(outs_, name, "squeezeOut"), flat_);
}

LinearLayout LinearLayout::renameInDim(DimName from, DimName to) const {
  return fromFlatBases(renamed(ins_, from, to, "renameInDim"), outs_, flat_);
}
LinearLayout LinearLayout::renameOutDim(DimName from, DimName to) const {
  return fromFlatBases(ins_, renamed(outs_, from, to, "renameOutDim"), flat_);
}

LinearLayout LinearLayout::permuteBases(DimName in, const std::vector<int>& order) const {
  DimList ins = ins_;
  Dim& permuted = dimNamed(ins, in, "permuteBases");
  for (const int position : order) {
    if (position < 0 || position >= permuted.bits || std::ranges::count(order, position) > 1) {
      fail("permuteBases: [{}] are not distinct positions among the {} bases of '{}'", fmt::join(order, ", "),
           permuted.bits, in.str());
    }
  }
  permuted.bits = static_cast<int>(order.size());
  LayoutBuilder builder(ins, outs_);
  for (const Dim& dim : ins) {
    for (int i = 0; i < dim.bits; ++i) builder.add(flatBases(dim.name)[dim.name == in ? order[i] : i]);
  }
  return builder.layout;
}

LinearLayout LinearLayout::resizeInDim(DimName name, Word size) const {
  std::vector<int> first(fieldOrEmpty(shrunk(ins_, name, size, "resizeInDim"), name).bits);
  std::iota(first.begin(), first.end(), 0);
  return permuteBases(name, first);
}

LinearLayout LinearLayout::resizeOutDim(DimName name, Word size) const {
  const DimList outs = shrunk(outs_, name, size, "resizeOutDim");
  const Field field = fieldOrEmpty(outs_, name);
  const Repacker repack(outs_, outs);
  LayoutBuilder builder(ins_, outs);
  for (const Word basis : flat_)
    builder.add(repack(field.get(basis) < size ? basis : basis & ~field.put(~Word{0})));
  return builder.layout;
}

LinearLayout LinearLayout::removeZeroBasesAlongDim(DimName in) const {
  std::vector<int> kept;
  for (int i = 0; i < getInDimSizeLog2(in); ++i) {
    if (flatBases(in)[i] != 0) kept.push_back(i);
  }
  return permuteBases(in, kept);
}

LinearLayout LinearLayout::concatIns(const LinearLayout& other) const {
  LayoutBuilder builder(appended(ins_, other.ins_, outs_, other.outs_, "concatIns"), outs_);
  for (const Word basis : flat_) builder.add(basis);
  for (const Word basis : other.flat_) builder.add(basis);
  return builder.layout;
}

LinearLayout LinearLayout::concatOuts(const LinearLayout& other) const {
  LayoutBuilder builder(ins_, appended(outs_, other.outs_, ins_, other.ins_, "concatOuts"));
  for (std::size_t i = 0; i < flat_.size(); ++i)
    builder.add(flat_[i] | shiftUp(other.flat_[i], totalBits(outs_)));
  return builder.layout;
}

}  // namespace xorlane
