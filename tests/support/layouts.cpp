#include "support/layouts.h"

#include <rapidcheck.h>

#include "layout/algebra/dims.h"

namespace xorlane::test {
namespace {

template <class T>
void drawOrder(std::span<T> values) {
  for (int i = 0; i + 1 < std::ssize(values); ++i) {
    std::swap(values[i], values[drawBetween(i, static_cast<int>(values.size()) - 1)]);
  }
}

/// Adds bases to one another, which keeps their span. Only the first `sources` are added to others.
void drawSwizzle(std::vector<Word>& bases, int sources, int maxAdditions) {
  for (int left = sources > 0 ? drawBetween(0, maxAdditions) : 0; left > 0; --left) {
    const int from = drawBetween(0, sources - 1);
    const int to = drawBetween(0, static_cast<int>(bases.size()) - 1);
    if (from != to) bases[to] ^= bases[from];
  }
}

/// The unit vectors of `outBits` bits, and then zeros.
std::vector<Word> unitsThenZeros(int count, int outBits) {
  std::vector<Word> bases(count);
  for (int i = 0; i < outBits; ++i) bases[i] = bit(i);
  return bases;
}

}  // namespace

int drawBetween(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

DimList drawDims(std::vector<DimName> names, int maxBits) {
  drawOrder(std::span(names));
  names.resize(drawBetween(0, static_cast<int>(names.size())));
  DimList dims;
  for (const DimName name : names) dims.push_back({name, drawBetween(0, maxBits)});
  return dims;
}

LinearLayout drawLayout(const DimList& ins, const DimList& outs) {
  std::vector<Word> bases(totalBits(ins));
  for (Word& basis : bases) {
    basis = *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<Word>()) & lowMask(totalBits(outs));
  }
  return LinearLayout::fromFlatBases(ins, outs, bases);
}

DimList drawIns(int maxBits) { return drawDims({"register", "lane", "warp", "block"}, maxBits); }
DimList drawOuts(int maxBits) { return drawDims({"x", "y", "z", "lane"}, maxBits); }

LinearLayout drawAny(int maxBits) {
  const DimList ins = drawIns(maxBits);
  return drawLayout(ins, drawOuts(maxBits));
}

LinearLayout drawSurjection(const DimList& ins, const DimList& outs) {
  const int count = totalBits(ins);
  std::vector<Word> bases = unitsThenZeros(count, totalBits(outs));
  drawOrder(std::span(bases));
  drawSwizzle(bases, count, 3 * count);
  return LinearLayout::fromFlatBases(ins, outs, bases);
}

LinearLayout drawTileLayout(const TileLimits& limits) {
  const int registerBits = drawBetween(0, 4);
  const int blockBits = drawBetween(0, limits.maxBlockBits);
  const DimList ins{{"register", registerBits},
                    {"lane", ceilLog2(limits.warpSize)},
                    {"warp", drawBetween(0, 2)},
                    {"block", blockBits}};
  const int inBits = totalBits(ins);
  const int outBits = inBits - drawBetween(0, 2);
  const int rowBits = drawBetween(0, std::min(limits.maxRowBits, outBits));

  // The first few registers stay put, or wide accesses would hardly ever come up. Blocks get no copies.
  std::vector<Word> bases = unitsThenZeros(inBits, outBits);
  const int fixed = drawBetween(0, registerBits);
  drawOrder(std::span(bases).first(outBits).subspan(std::min(fixed, outBits)));
  std::rotate(bases.begin() + outBits - blockBits, bases.begin() + outBits, bases.end());
  drawOrder(std::span(bases).first(inBits - blockBits).subspan(fixed));
  drawSwizzle(bases, inBits - blockBits, 6);

  const Dim row{"row", rowBits};
  const Dim col{"col", outBits - rowBits};
  return LinearLayout::fromFlatBases(ins, drawBetween(0, 2) < 2 ? DimList{col, row} : DimList{row, col},
                                     bases);
}

LinearLayout drawRelated(const LinearLayout& source, int dims) {
  int mixed = 0;
  for (int i = 0; i < dims; ++i) mixed += source.ins()[i].bits;
  std::vector<Word> bases(source.flatBases().begin(), source.flatBases().end());
  for (int left = mixed > 0 ? drawBetween(0, 8) : 0; left > 0; --left) {
    const int from = drawBetween(0, mixed - 1);
    std::swap(bases[from], bases[drawBetween(0, mixed - 1)]);
    const int to = drawBetween(0, static_cast<int>(bases.size()) - 1);
    if (to != from && drawBetween(0, 3) == 3) bases[to] ^= bases[from];
  }
  DimList ins = source.ins();
  if (mixed > 0 && drawBetween(0, 3) == 3) {
    bases.insert(bases.begin(), bases[drawBetween(0, mixed - 1)]);
    ++ins[0].bits;
  }
  return LinearLayout::fromFlatBases(ins, source.outs(), bases);
}

}  // namespace xorlane::test
