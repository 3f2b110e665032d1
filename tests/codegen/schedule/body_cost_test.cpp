// What the schedule makes of a spec's BodyCost.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "codegen/program.h"
#include "codegen/schedule/rows/design_rows.h"
#include "jit/call/call.h"
#include "support/layouts.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

struct CostlyCall {
  BodyCost cost;
  Dims shape;
  int stages = 1;
  int stateSize = 2;
  DType type = DType::bf16;
  bool batchInvariant = false;
  int groupSize = 0;
  std::vector<ExtraCost> costsIf{};

  Design designOn(const Target& target = Target::parse("sm_90")) const {
    const Operation operation({.name = "costly",
                               .operands = {{.name = "x"}, {.name = "y", .written = true}},
                               .constants = {{"width", groupSize, groupSize, groupSize}},
                               .code = "costly",
                               .stages = stages,
                               .stateSize = stateSize,
                               .groupSize = groupSize > 0 ? "width" : "",
                               .cost = cost,
                               .costsIf = costsIf});
    const TensorView x(nullptr, type, shape);
    Call call(operation.definition(), {.batchInvariant = batchInvariant});
    const Tensors tensors = call.take({{"x", x}, {"y", x}});
    return generate(describe(call, tensors), target, {}).designs.back();
  }
};

int elementsInThread(const Design& design) {
  return design.repeats * design.tile.colSlots() * design.tile.rowSlots();
}

TEST(BodyCosts, OfASoftmaxAreTheDefault) {
  for (const int cols : {128, 1024, 4096, 32768}) {
    const Dims shape{(1 << 26) / cols, cols};
    const Design stated = CostlyCall{{10, 40}, shape}.designOn();
    const Design unknown = CostlyCall{{}, shape}.designOn();
    EXPECT_EQ(stated.tile.layout, unknown.tile.layout) << cols;
    EXPECT_EQ(elementsInThread(stated), elementsInThread(unknown)) << cols;
  }
}

TEST(BodyCosts, GrowByThoseOfTheOptionsThatACallSets) {
  const auto elementsWith = [](BodyCost cost, const char* option) {
    return elementsInThread(
        CostlyCall{.cost = cost, .shape = {2048, 32768}, .costsIf = {{option, 90}}}.designOn());
  };
  EXPECT_EQ(elementsWith({10}, "x"), elementsWith({100}, "width"));
  EXPECT_LT(elementsWith({10}, "x"), elementsWith({10}, "width"));
}

TEST(BodyCosts, GiveAHeavyBodyFewerElementsAndNoRegisterLimit) {
  const Design light = CostlyCall{{}, {2048, 32768}}.designOn();
  const Design heavy = CostlyCall{{100}, {2048, 32768}}.designOn();
  EXPECT_GT(light.registers, 0);
  EXPECT_EQ(heavy.registers, 0);
  EXPECT_LT(elementsInThread(heavy), elementsInThread(light));
}

TEST(BodyCosts, SpreadMuchWorkByRowOverMoreElements) {
  EXPECT_GT(elementsInThread(CostlyCall{{12, 1500}, {65536, 1024}}.designOn()),
            elementsInThread(CostlyCall{{12, 15}, {65536, 1024}}.designOn()));
}

TEST(BodyCosts, ReadARowAgainIfItsLiveValuesDoNotFit) {
  const auto isHeld = [](int liveBytes) {
    const Design design = CostlyCall{{30, 15, liveBytes}, {512, 131072}}.designOn();
    return design.passes == 1 && design.slices == 1;
  };
  EXPECT_TRUE(isHeld(0));
  EXPECT_FALSE(isHeld(30));
}

TEST(BodyCosts, DoNotChangeTheOrderOfABatchInvariantSum) {
  CostlyCall call{.shape = {2048, 32768}, .batchInvariant = true};
  const Design plain = call.designOn();
  call.cost = {100, 400, 8};
  EXPECT_EQ(call.designOn().tile.layout, plain.tile.layout);
  EXPECT_EQ(call.designOn().repeats, plain.repeats);
}

TEST(BodyCosts, MayNotBeNegativeOrForAnUnknownOption) {
  EXPECT_REFUSED((CostlyCall{.shape = {2, 8}, .costsIf = {{"x", -1}}}.designOn()), "each count of `costsIf`");
  EXPECT_REFUSED((CostlyCall{.shape = {2, 8}, .costsIf = {{"mask", 3}}}.designOn()), "mask");
  EXPECT_REFUSED((CostlyCall{{-1}, {2, 8}}.designOn()), "each count of `cost`");
}

RC_GTEST_PROP(BodyCosts, AlwaysGiveADesignThatCoversTheRow, ()) {
  const auto upTo = [](int bits) { return drawBetween(1, 1 << drawBetween(0, bits)); };
  const CostlyCall call{.cost = {upTo(12), upTo(10), upTo(7) - 1},
                        .shape = {upTo(16), upTo(22) * (drawBetween(0, 1) == 0 ? 1 : 8)},
                        .stages = upTo(4) - 1,
                        .stateSize = upTo(6),
                        .type = *rc::gen::element(DType::bf16, DType::f32, DType::f64, DType::f8e4m3fn),
                        .groupSize = drawBetween(0, 1) << drawBetween(0, 10)};
  const Design design =
      call.designOn(Target::parse(*rc::gen::element("sm_75", "sm_90", "gfx942", "gfx1100")));
  RC_ASSERT(design.slices * design.sliceCols() + design.access.edgeCols >= call.shape[1]);
}

}  // namespace
}  // namespace xorlane::test
