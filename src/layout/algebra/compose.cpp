// Composition and inverses.
#include <functional>

#include "layout/algebra/dims.h"
#include "layout/fail.h"
#include "xorlane/subspace.h"

namespace xorlane {
namespace {

bool fitsWithin(const DimList& small, const DimList& large) {
  return haveSameNames(small, large) && std::ranges::all_of(small, [&](const Dim& dim) {
           return dim.bits <= fieldOrEmpty(large, dim.name).bits;
         });
}

LinearLayout identityOn(const DimList& dims) {
  LayoutBuilder identity(dims, dims);
  for (int i = 0, bits = totalBits(dims); i < bits; ++i) identity.add(bit(i));
  return identity.layout;
}

}  // namespace

LinearLayout LinearLayout::compose(const LinearLayout& outer) const {
  if (!fitsWithin(outs_, outer.ins_)) {
    fail("compose: the first layout's out dims {} must be the second's in dims {}, and no larger",
         describe(outs_), describe(outer.ins_));
  }
  const Repacker repack(outs_, outer.ins_);
  LayoutBuilder composed(ins_, outer.outs_);
  for (const Word basis : flat_) composed.add(outer.applyFlat(repack(basis)));
  return composed.layout;
}

LinearLayout LinearLayout::invertAndCompose(const LinearLayout& other) const {
  if (!fitsWithin(outs_, other.outs_)) {
    fail("invertAndCompose: the out dims {} must be the argument's out dims {}, and no larger",
         describe(outs_), describe(other.outs_));
  }
  const Repacker repack(outs_, other.outs_);
  const bool sameSizes = totalBits(outs_) == totalBits(other.outs_);
  const auto isShared = [&](DimName name) {
    return sameSizes && hasInDim(name) && other.hasInDim(name) &&
           std::ranges::equal(flatBases(name), other.flatBases(name), {}, std::cref(repack));
  };

  // A dim is shared if both layouts give it the same bases. Such dims are inserted last, so that a preimage
  // uses them only when it must.
  Subspace preimages;
  for (const bool shared : {false, true}) {
    for (const Dim& dim : other.ins_) {
      if (isShared(dim.name) != shared) continue;
      const int offset = fieldOrEmpty(other.ins_, dim.name).offset;
      for (int i = offset; i < offset + dim.bits; ++i) preimages.insert(other.flat_[i], bit(i));
    }
  }

  LayoutBuilder result(ins_, other.ins_);
  for (const Dim& dim : ins_) {
    const bool shared = isShared(dim.name);
    const auto bases = flatBases(dim.name);
    for (int i = 0; i < dim.bits; ++i) {
      const auto preimage =
          shared ? fieldOrEmpty(other.ins_, dim.name).put(bit(i)) : preimages.solve(repack(bases[i]));
      if (!preimage) {
        fail("invertAndCompose: the argument never reaches the image of {}={}", dim.name.str(), bit(i));
      }
      result.add(*preimage);
    }
  }
  return result.layout;
}

LinearLayout LinearLayout::pseudoinvert() const {
  if (!isSurjective()) fail("pseudoinvert: the layout does not reach all of {}", describe(outs_));
  return identityOn(outs_).invertAndCompose(*this);
}

LinearLayout LinearLayout::invert() const {
  const int rank = Subspace(flat_).dimension();
  if (rank != totalBits(ins_) || rank != totalBits(outs_)) {
    fail("invert: a layout of rank {} from {} bits to {} has no inverse; a surjective one has pseudoinvert",
         rank, totalBits(ins_), totalBits(outs_));
  }
  return identityOn(outs_).invertAndCompose(*this);
}

}  // namespace xorlane
