// Queries and rearrangements, against enumeration on small layouts and by their laws on wide ones.
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "layout/algebra/dims.h"
#include "support/layouts.h"
#include "support/throws.h"
#include "xorlane/encodings.h"
#include "xorlane/subspace.h"

namespace xorlane::test {
namespace {

std::set<Word> outputsOf(const LinearLayout& layout, Word inputs) {
  std::set<Word> outputs;
  for (Word input = 0; input < inputs; ++input) outputs.insert(layout.applyFlat(input));
  return outputs;
}

RC_GTEST_PROP(Queries, MatchEnumeration, ()) {
  const LinearLayout layout = drawAny(2);
  const Word inputs = layout.getTotalInDimSize();
  const std::set<Word> outputs = outputsOf(layout, inputs);
  RC_ASSERT(layout.isSurjective() == (outputs.size() == layout.getTotalOutDimSize()));
  RC_ASSERT(layout.isInjective() == (outputs.size() == inputs));
  RC_ASSERT(layout.sublayoutIsZero(layout.getInDimNames(), layout.getOutDimNames()) == (outputs.size() == 1));
  for (Word x = 0; x < inputs; ++x) RC_ASSERT(kernel(layout).contains(x) == (layout.applyFlat(x) == 0));
  for (Word y = 0; y < layout.getTotalOutDimSize(); ++y)
    RC_ASSERT(image(layout).contains(y) == outputs.contains(y));
  for (const auto& [name, mask] : layout.getFreeVariableMasks()) {
    const Field field = fieldOrEmpty(layout.ins(), name);
    for (int i = 0; i < field.bits; ++i) {
      const Word input = bit(field.offset + i);
      RC_ASSERT(((mask & bit(i)) != 0) == outputsOf(layout, input).contains(layout.applyFlat(input)));
    }
  }
}

RC_GTEST_PROP(Queries, SolvingMatchesEnumeration, ()) {
  const LinearLayout layout = drawAny(2);
  std::set<Word> seen;
  for (Word x = 0; x < layout.getTotalInDimSize(); ++x) {
    const Word y = layout.applyFlat(x);
    if (seen.insert(y).second) RC_ASSERT(image(layout).solve(y) == std::optional(x));  // The least preimage.
  }
}

RC_GTEST_PROP(Queries, TheProductActsOnEachFactorApart, ()) {
  const LinearLayout a = drawAny(1);
  const LinearLayout b = drawAny(1);
  const LinearLayout product = a * b;
  // Each of a product's dims has a's coordinate below b's.
  const auto join = [](const DimList& whole, const DimList& low, Word x, const DimList& high, Word y) {
    Word joined = 0;
    for (const Dim& dim : whole) {
      const Field first = fieldOrEmpty(low, dim.name);
      joined |=
          fieldOrEmpty(whole, dim.name).put(first.get(x) | fieldOrEmpty(high, dim.name).get(y) << first.bits);
    }
    return joined;
  };
  for (Word x = 0; x < a.getTotalInDimSize(); ++x) {
    for (Word y = 0; y < b.getTotalInDimSize(); ++y) {
      RC_ASSERT(product.applyFlat(join(product.ins(), a.ins(), x, b.ins(), y)) ==
                join(product.outs(), a.outs(), a.applyFlat(x), b.outs(), b.applyFlat(y)));
    }
  }
}

RC_GTEST_PROP(Subspaces, SumAndIntersectionMatchEnumeration, ()) {
  const auto draw = [] { return drawLayout({{"i", drawBetween(0, 5)}}, {{"o", 6}}); };
  const LinearLayout a = draw();
  const LinearLayout b = draw();
  const LinearLayout both = a.concatIns(b.renameInDim("i", "j"));
  const std::set<Word> sums = outputsOf(both, both.getTotalInDimSize());
  for (Word y = 0; y < 64; ++y) {
    RC_ASSERT((image(a) + image(b)).contains(y) == sums.contains(y));
    RC_ASSERT(intersection(image(a), image(b)).contains(y) == (image(a).contains(y) && image(b).contains(y)));
  }
}

RC_GTEST_PROP(Subspaces, DimensionsAddUpInSixtyFourBits, ()) {
  const auto draw = [] { return drawLayout({{"i", drawBetween(0, 64)}}, {{"o", 64}}); };
  const LinearLayout layout = draw();
  const Subspace a = image(layout);
  const Subspace b = image(draw());
  RC_ASSERT(a.dimension() + kernel(layout).dimension() == layout.getTotalInDimSizeLog2());
  RC_ASSERT((a + b).dimension() + intersection(a, b).dimension() == a.dimension() + b.dimension());
  RC_ASSERT((a + intersection(a, b) == a));
}

RC_GTEST_PROP(Rearranging, KeepsTheMap, ()) {
  const LinearLayout layout = drawAny(16);
  std::vector<DimName> ins = layout.getInDimNames();
  std::vector<DimName> outs = layout.getOutDimNames();
  std::ranges::reverse(ins);
  std::ranges::reverse(outs);
  const LinearLayout other = layout.transposeIns(ins).transposeOuts(outs) * identity1D(1, "unit", "one");
  RC_ASSERT(other.isSameMap(layout));
  RC_ASSERT(layout.isSameMap(other));
  const LinearLayout back = other.squeezeIn("unit")
                                .squeezeOut("one")
                                .transposeIns(layout.getInDimNames())
                                .transposeOuts(layout.getOutDimNames());
  RC_ASSERT(back == layout);
  RC_ASSERT(std::hash<LinearLayout>()(back) == layout.hash());
  RC_ASSERT(
      layout.flattenIns().flattenOuts().reshapeIns(layout.getInDims()).reshapeOuts(layout.getOutDims()) ==
      layout);
}

RC_GTEST_PROP(Rearranging, ConcatenationUndoesSublayouts, ()) {
  const LinearLayout layout =
      drawLayout({{"a", drawBetween(0, 32)}, {"b", 32}}, {{"x", 32}, {"y", drawBetween(0, 32)}});
  RC_ASSERT(layout.sublayout({"a"}, {"x", "y"}).concatIns(layout.sublayout({"b"}, {"x", "y"})) == layout);
  RC_ASSERT(layout.sublayout({"a", "b"}, {"x"}).concatOuts(layout.sublayout({"a", "b"}, {"y"})) == layout);
  RC_ASSERT((layout.sublayout({"b"}, {"x"}) * identity1D(1 << 20, "t", "t")).quotient({"t"}) ==
            std::optional(layout.sublayout({"b"}, {"x"})));
}

RC_GTEST_PROP(Rearranging, OneFlippedBitIsAnotherMap, ()) {
  const LinearLayout layout = drawLayout({{"a", 20}, {"b", 44}}, {{"x", 64}});
  std::vector<Word> bases(layout.flatBases().begin(), layout.flatBases().end());
  const int victim = drawBetween(0, 63);
  bases[victim] ^= bit(drawBetween(0, 63));
  const LinearLayout other = LinearLayout::fromFlatBases(layout.ins(), layout.outs(), bases);
  RC_ASSERT(!other.isSameMap(layout));
  RC_ASSERT(other.hash() != layout.hash());
}

TEST(Rearranging, FollowsTritonWhereItHasNoVectors) {
  const LinearLayout layout({{"register", {{5, 1}, {1, 0}, {2, 0}}}}, {{"x", 8}, {"y", 2}});
  EXPECT_EQ(layout.resizeOutDim("x", 4),
            LinearLayout({{"register", {{0, 1}, {1, 0}, {2, 0}}}}, {{"x", 4}, {"y", 2}}));
  EXPECT_EQ(layout.getBasis("register", 0, "x"), 5);
  EXPECT_EQ(layout.renameOutDim("y", "z").getOutDimIndex("z"), 1);
  EXPECT_TRUE(layout.equalIgnoringOutDimSizes(layout * zeros1D(1, "register", "y", 4)));
  EXPECT_EQ(registerOrderForDivide(layout, identity1D(4, "register", "x")), (std::vector{1, 2, 0}));
  EXPECT_EQ(registerOrderForDivide(identity1D(8, "register", "x").permuteBases("register", {2, 0, 1}),
                                   identity1D(2, "register", "x"), false),
            (std::vector{1, 2, 0}));
  EXPECT_EQ(registerOrderForDivide(layout, identity1D(8, "register", "x")), std::nullopt);
}

TEST(Queries, TrivialityGoesByNameAndNotByPosition) {
  const LinearLayout identity = (identity1D(2, "a", "a") * identity1D(2, "b", "b")).transposeOuts({"b", "a"});
  EXPECT_TRUE(identity.isTrivialOver({"a", "b"}));
  EXPECT_FALSE((identity1D(2, "a", "b") * identity1D(2, "b", "a")).isTrivialOver({"a", "b"}));
  EXPECT_FALSE(identity1D(2, "a", "b").isTrivialOver({"a"}));
}

TEST(Rearranging, RefusesWrongArguments) {
  const LinearLayout line = identity1D(4, "i", "o");
  EXPECT_REFUSED(line.resizeInDim("i", 8), "cannot grow");
  EXPECT_REFUSED(line.squeezeOut("o"), "does not have size 1");
  EXPECT_REFUSED(line.permuteBases("i", {0, 0}), "not distinct");
  EXPECT_REFUSED(line.concatIns(line), "named twice");
  EXPECT_REFUSED(line.concatOuts(identity1D(2, "i", "p")), "other side must be the same");
  EXPECT_REFUSED(registerOrderForDivide(line, line), "needs an in dim 'register'");
  EXPECT_REFUSED(line.getBasis("i", 2), "none at 2");
}

TEST(Encodings, RefuseWrongParameters) {
  const Blocked blocked{{1, 4}, {4, 8}, {4, 1}, {1, 0}};
  EXPECT_REFUSED(toLinearLayout(blocked, {16}), "sizePerThread is [1, 4], but the shape has 1 dims");
  EXPECT_REFUSED(toLinearLayout(blocked, {16, 48}), "shape is [16, 48], but must be powers of two");
  EXPECT_REFUSED(toLinearLayout(Blocked{{1, 4}, {4, 8}, {4, 1}, {1, 1}}, {16, 16}), "the order [1, 1]");
  EXPECT_REFUSED(toLinearLayout(Slice(2, blocked), {16}), "dim 2 is out of range");
  EXPECT_REFUSED(toLinearLayout(Slice(0, SwizzledShared{.order = {1, 0}}), {16}), "must be a distributed");
  EXPECT_REFUSED(toLinearLayout(NvidiaMma{1, {1, 1}}, {16, 16}), "version is 2 or 3");
  EXPECT_REFUSED(toLinearLayout(NvidiaMma{2, {1, 1}, {64, 64}}, {16, 16}), "version 2 has the instrShape");
  EXPECT_REFUSED(toLinearLayout(NvidiaMma{3, {4, 1}, {32, 16, 16}}, {64, 16}), "instrShape {16, n, k}");
  EXPECT_REFUSED(toLinearLayout(NvidiaMma{.warpsPerCTA = {1, 1}, .cgaLayout = {{0, 2}}}, {16, 16}),
                 "skip no block");
  EXPECT_REFUSED(toLinearLayout(AmdMfma{{1, 1}, {8, 8}}, {16, 16}), "instrShape starts with");
  EXPECT_REFUSED(toLinearLayout(DotOperand{2, NvidiaMma{2, {1, 1}}}, {16, 16}), "opIdx is 0 or 1");
  EXPECT_REFUSED(toLinearLayout(NvmmaShared{}, {8, 16}), "as wide as the swizzle");
}

}  // namespace
}  // namespace xorlane::test
