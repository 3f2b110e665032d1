#include "xorlane/subspace.h"

#include "layout/algebra/span.h"

namespace xorlane {

Subspace::Subspace(std::span<const Word> vectors) {
  int position = 0;
  for (const Word vector : vectors) insert(vector, bit(position++));
}

std::vector<Word> Subspace::reducedBasis() const {
  std::vector<Word> basis;
  for (int leading = 0; leading < 64; ++leading) {
    if ((pivots_ & bit(leading)) != 0)
      basis.push_back(bit(leading) | reduce(rows_[leading].vector ^ bit(leading)));
  }
  return basis;
}

Subspace operator+(const Subspace& a, const Subspace& b) {
  Subspace sum(a.reducedBasis());
  for (const Word vector : b.reducedBasis()) sum.insert(vector, bit(sum.dimension()));
  return sum;
}

/// Each label records the part of its vector that comes from `a`. When a vector of `b` is already in the
/// span, its part from `a` lies in both subspaces.
Subspace intersection(const Subspace& a, const Subspace& b) {
  Subspace sum;
  for (const Word vector : a.reducedBasis()) sum.insert(vector, vector);
  std::vector<Word> common;
  for (const Word vector : b.reducedBasis()) {
    if (const auto partInA = sum.solve(vector)) common.push_back(*partInA);
    sum.insert(vector, 0);
  }
  return Subspace(common);
}

Subspace kernel(const LinearLayout& layout) { return Subspace(kernelOf(layout.flatBases())); }
Subspace image(const LinearLayout& layout) { return Subspace(layout.flatBases()); }

}  // namespace xorlane
