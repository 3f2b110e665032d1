// The product of layouts, and the two divisions that undo it.
#include <functional>
#include <numeric>

#include "layout/algebra/dims.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// The dims of a product, in an order that respects both lists. Of the dims that precede a common dim, those
/// of `minor` come first.
DimList mergeDims(const DimList& minor, const DimList& major) {
  DimList merged;
  const auto emit = [&](const Dim& dim) {
    if (findField(merged, dim.name)) return;
    merged.push_back({dim.name, fieldOrEmpty(minor, dim.name).bits + fieldOrEmpty(major, dim.name).bits});
  };
  for (const Dim& dim : minor) {
    if (findField(major, dim.name)) {
      for (const Dim* before = major.begin(); before->name != dim.name; ++before) emit(*before);
    }
    emit(dim);
  }
  for (const Dim& dim : major) emit(dim);
  if (totalBits(merged) > LinearLayout::kMaxBits) checkDims(merged, "product");
  return merged;
}

enum class Side { minor, major };

/// The bits of a product's dim that belong to the factor on `side`, which has `bits` of them.
Field fieldOfFactor(Field whole, int bits, Side side) {
  return {side == Side::minor ? whole.offset : whole.offset + whole.bits - bits, bits};
}

/// `embed` moves a factor's flat coordinates to their bits in the product, and `extract` moves them back.
struct Embedding {
  Embedding(const DimList& factor, const DimList& product, Side side) {
    for (const Dim& dim : factor) {
      const Field own = fieldOrEmpty(factor, dim.name);
      const Field placed = fieldOfFactor(fieldOrEmpty(product, dim.name), dim.bits, side);
      embed.move(own, placed);
      extract.move(placed, own);
    }
  }

  Repacker embed;
  Repacker extract;
};

std::span<const Word> basesIn(const LinearLayout& layout, Field field) {
  return layout.flatBases().subspan(field.offset, field.bits);
}

std::optional<DimList> subtractDims(const DimList& dividend, const DimList& divisor) {
  DimList rest = dividend;
  for (const Dim& dim : divisor) {
    Dim* const match = std::ranges::find(rest, dim.name, &Dim::name);
    if (match == rest.end() || match->bits < dim.bits) return std::nullopt;
    match->bits -= dim.bits;
  }
  return rest;
}

/// As a matrix of bits, a product is block diagonal. The division succeeds if the block on `side` equals the
/// divisor and both off-diagonal blocks are zero. The other diagonal block is then the quotient.
std::optional<LinearLayout> divide(const LinearLayout& dividend, const LinearLayout& divisor, Side side) {
  const auto ins = subtractDims(dividend.ins(), divisor.ins());
  const auto outs = subtractDims(dividend.outs(), divisor.outs());
  if (!ins || !outs) return std::nullopt;

  const Side otherSide = side == Side::minor ? Side::major : Side::minor;
  const Embedding known(divisor.outs(), dividend.outs(), side);
  const Embedding sought(*outs, dividend.outs(), otherSide);
  const Word divisorBits = known.embed(~Word{0});
  LayoutBuilder quotient(*ins, *outs);
  for (const Dim& dim : *ins) {
    const Field whole = fieldOrEmpty(dividend.ins(), dim.name);
    const Field given = fieldOrEmpty(divisor.ins(), dim.name);
    if (!std::ranges::equal(basesIn(dividend, fieldOfFactor(whole, given.bits, side)),
                            basesIn(divisor, given), {}, {}, std::cref(known.embed))) {
      return std::nullopt;
    }
    for (const Word basis : basesIn(dividend, fieldOfFactor(whole, dim.bits, otherSide))) {
      if ((basis & divisorBits) != 0) return std::nullopt;
      quotient.add(sought.extract(basis));
    }
  }
  return quotient.layout;
}

}  // namespace

LinearLayout operator*(const LinearLayout& minor, const LinearLayout& major) {
  const DimList ins = mergeDims(minor.ins(), major.ins());
  const DimList outs = mergeDims(minor.outs(), major.outs());
  const Embedding low(minor.outs(), outs, Side::minor);
  const Embedding high(major.outs(), outs, Side::major);
  LayoutBuilder product(ins, outs);
  for (const Dim& dim : ins) {
    for (const Word basis : basesIn(minor, fieldOrEmpty(minor.ins(), dim.name)))
      product.add(low.embed(basis));
    for (const Word basis : basesIn(major, fieldOrEmpty(major.ins(), dim.name)))
      product.add(high.embed(basis));
  }
  return product.layout;
}

std::optional<LinearLayout> divideLeft(const LinearLayout& dividend, const LinearLayout& divisor) {
  return divide(dividend, divisor, Side::minor);
}

std::optional<LinearLayout> divideRight(const LinearLayout& dividend, const LinearLayout& divisor) {
  return divide(dividend, divisor, Side::major);
}

std::optional<std::vector<int>> registerOrderForDivide(const LinearLayout& layout, const LinearLayout& tile,
                                                       bool left) {
  if (!layout.hasInDim("register"))
    fail("registerOrderForDivide: the layout needs an in dim 'register', but has {}", describe(layout.ins()));
  if (!subtractDims(layout.outs(), tile.outs())) return std::nullopt;
  const Embedding placed(tile.outs(), layout.outs(), left ? Side::minor : Side::major);
  const auto bases = layout.flatBases("register");
  std::vector<int> rest(bases.size());
  std::iota(rest.begin(), rest.end(), 0);
  std::vector<int> order;
  for (const Word wanted : basesIn(tile, fieldOrEmpty(tile.ins(), "register"))) {
    const auto found = std::ranges::find(rest, placed.embed(wanted), [&](int i) { return bases[i]; });
    if (found == rest.end()) return std::nullopt;
    order.push_back(*found);
    rest.erase(found);
  }
  order.insert(left ? order.end() : order.begin(), rest.begin(), rest.end());
  return order;
}

}  // namespace xorlane
