#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "layout/algebra/dims.h"
#include "support/layouts.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

LinearLayout::DimValues drawPoint(const DimList& dims) {
  LinearLayout::DimValues point;
  for (const Dim& dim : dims) point.emplace_back(dim.name, *rc::gen::arbitrary<Word>() & lowMask(dim.bits));
  return point;
}

/// Two dims that have `bits` bits between them.
DimList drawCut(int bits) {
  const int low = drawBetween(0, bits);
  return {{"low", low}, {"high", bits - low}};
}

bool hasDimsOf(const LinearLayout& a, const LinearLayout& b) {
  return std::ranges::equal(a.ins(), b.ins(), {}, &Dim::name, &Dim::name) &&
         std::ranges::equal(a.outs(), b.outs(), {}, &Dim::name, &Dim::name);
}

RC_GTEST_PROP(Laws, DivideLeftUndoesTheProduct, ()) {
  const LinearLayout b = drawAny();
  const LinearLayout product = b * drawAny();
  const LinearLayout quotient = divideLeft(product, b).value_or(LinearLayout());
  RC_ASSERT(hasDimsOf(quotient, product));
  RC_ASSERT((b * quotient).isSameMap(product));
}

RC_GTEST_PROP(Laws, DivideRightUndoesTheProduct, ()) {
  const LinearLayout b = drawAny();
  const LinearLayout product = drawAny() * b;
  const LinearLayout quotient = divideRight(product, b).value_or(LinearLayout());
  RC_ASSERT(hasDimsOf(quotient, product));
  RC_ASSERT((quotient * b).isSameMap(product));
}

RC_GTEST_PROP(Laws, AQuotientOfADisturbedProductIsRightOrAbsent, ()) {
  const LinearLayout b = drawAny();
  const LinearLayout c = drawAny();
  const bool left = *rc::gen::arbitrary<bool>();
  const LinearLayout product = left ? b * c : c * b;
  RC_PRE(product.getTotalInDimSizeLog2() > 0 && product.getTotalOutDimSizeLog2() > 0);
  std::vector<Word> bases(product.flatBases().begin(), product.flatBases().end());
  const int victim = drawBetween(0, product.getTotalInDimSizeLog2() - 1);
  bases[victim] ^= bit(drawBetween(0, product.getTotalOutDimSizeLog2() - 1));
  const LinearLayout a = LinearLayout::fromFlatBases(product.ins(), product.outs(), bases);
  if (const auto quotient = left ? divideLeft(a, b) : divideRight(a, b)) {
    RC_ASSERT((left ? b * *quotient : *quotient * b).isSameMap(a));
  }
}

RC_GTEST_PROP(Laws, TheProductIsAssociativeAndHasAUnit, ()) {
  const auto draw = [] {
    const DimList ins = drawIns(5);
    return drawLayout(ins, drawOuts(5));
  };
  const std::array factors{draw(), draw(), draw()};
  const auto& [a, b, c] = factors;
  RC_ASSERT(((a * b) * c).isSameMap(a * (b * c)));
  RC_ASSERT(a * LinearLayout() == a);
  RC_ASSERT(LinearLayout() * a == a);
}

RC_GTEST_PROP(Laws, ComposeAgreesWithApplyAndWithMatrices, ()) {
  const DimList ins = drawIns(16);
  const LinearLayout inner = drawLayout(ins, drawOuts(16));
  const LinearLayout outer = drawLayout(inner.outs(), drawIns(16));
  const LinearLayout composed = inner.compose(outer);
  const auto point = drawPoint(ins);
  RC_ASSERT(composed.apply(point) == outer.apply(inner.apply(point)));
  const Eigen::MatrixXi product = toMatrix(outer) * toMatrix(inner);
  RC_ASSERT(toMatrix(composed) == product.unaryExpr([](int x) { return x % 2; }).eval());
  RC_ASSERT(fromMatrix(toMatrix(composed), composed.ins(), composed.outs()) == composed);
}

RC_GTEST_PROP(Laws, AnInverseUndoesFromBothSides, ()) {
  const DimList ins = drawIns(16);
  const LinearLayout layout = drawSurjection(ins, drawCut(totalBits(ins)));
  const auto input = drawPoint(ins);
  const auto output = drawPoint(layout.outs());
  RC_ASSERT(layout.invert().apply(layout.apply(input)) == input);
  RC_ASSERT(layout.apply(layout.invert().apply(output)) == output);
}

RC_GTEST_PROP(Laws, APseudoinverseIsARightInverse, ()) {
  const DimList ins = drawIns(16);
  const LinearLayout layout = drawSurjection(ins, drawCut(drawBetween(0, totalBits(ins))));
  const auto output = drawPoint(layout.outs());
  RC_ASSERT(layout.apply(layout.pseudoinvert().apply(output)) == output);
}

RC_GTEST_PROP(Laws, InvertAndComposeSolvesForTheInnerMap, ()) {
  const LinearLayout outer = drawAny();
  const LinearLayout target = drawLayout(drawIns(), outer.ins()).compose(outer);
  RC_ASSERT(target.invertAndCompose(outer).compose(outer) == target);
}

TEST(Layout, SolvesWithASharedDimWhenNothingElseWill) {
  const LinearLayout a({{"r", {{3}}}, {"l", {{1}}}}, {{"x", 4}});
  const LinearLayout b({{"r", {{2}}}, {"l", {{1}}}}, {{"x", 4}});
  EXPECT_EQ(a.invertAndCompose(b), LinearLayout({{"r", {{1, 1}}}, {"l", {{0, 1}}}}, {{"r", 2}, {"l", 2}}));
}

TEST(Layout, IsRightBeyondThirtyBits) {
  const LinearLayout half = identity1D(bit(32), "i", "o");
  EXPECT_EQ((half * half).invert().applyFlat(~Word{0}), ~Word{0});
  EXPECT_FALSE((identity1D(4, "i", "o") * zeros1D(bit(32), "i", "o")).isInvertible());
  EXPECT_REFUSED(half * half * identity1D(2, "j", "o"), "65 bits");
}

TEST(Layout, NamesTheOperationAndTheSizesInAnError) {
  const LinearLayout line = identity1D(512, "i", "o");
  EXPECT_REFUSED(line.reshapeIns({{"j", 1024}}), "reshapeIns: [i (size 512)] cannot become [j (size 1024)]");
  EXPECT_REFUSED(identity1D(33, "i", "o"), "identity1D: dim 'i' has size 33");
  EXPECT_REFUSED(line.compose(line), "compose: the first layout's out dims [o (size 512)]");
  EXPECT_REFUSED(line.apply({{"j", 1}}), "no dim named 'j'");
  EXPECT_REFUSED(fromMatrix(Eigen::Matrix2i::Constant(2), {{"i", 2}}, {{"o", 2}}), "neither 0 nor 1");
  EXPECT_REFUSED(fromMatrix(Eigen::Matrix2i::Zero(), {{"i", 2}}, {{"o", 3}}), "has 2 rows");
  EXPECT_REFUSED(line.apply({}), "must name each of [i (size 512)]");
  EXPECT_REFUSED(zeros1D(2, "i", "o").invert(), "rank 0 from 1 bits to 0");
  EXPECT_REFUSED(LinearLayout({{"i", {{4}}}}, {{"o", 4}}), "basis (4) of 'i' lies outside");
  EXPECT_REFUSED(LinearLayout({{"i", {}}, {"i", {}}}, {}), "'i' is named twice");
  EXPECT_REFUSED(LinearLayout::fromBases({{"i", {{2}}}}, {"o"}), "do not reach all");
  EXPECT_REFUSED(line.invertAndCompose(zeros1D(2, "j", "o", 512)), "never reaches the image of i=1");
}

}  // namespace
}  // namespace xorlane::test
