#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "codegen/program.h"
#include "support/layouts.h"
#include "support/problems.h"
#include "support/throws.h"
#include "xorlane/scores.h"

namespace xorlane::test {
namespace {

using testing::HasSubstr;

Program generateSoftmax(const TensorView& x, const Schedule& schedule = {},
                        std::string_view target = "sm_90") {
  return generate(problemOf("softmax", {{"input", x}, {"output", x}}), Target::parse(target), schedule);
}

const TensorView& packed() {
  static const TensorView kView(nullptr, DType::bf16, {4096, 1024});
  return kView;
}

TEST(Generate, TakesTheVectorWidthFromTheLayout) {
  const LinearLayout lanes = identity1D(32, "lane", "col");
  const LinearLayout registers = identity1D(4, "register", "col");
  EXPECT_THAT(generateSoftmax(packed(), {.layout = registers * lanes}).explanation,
              HasSubstr("input 4, output 4"));
  EXPECT_THAT(generateSoftmax(packed(), {.layout = lanes * registers}).explanation,
              HasSubstr("input 1, output 1"));
}

TEST(Generate, KeepsWideAccessesOnOddRows) {
  const Program program = generateSoftmax({nullptr, DType::bf16, {4096, 50257}});
  EXPECT_THAT(program.explanation, HasSubstr("input 8, output 8; up to 14 single elements"));
}

TEST(Generate, PutsTheLayoutOnTopAndLeavesTheRowCountOut) {
  const std::string source = generateSoftmax(packed()).source;
  EXPECT_THAT(source.substr(0, source.find("namespace")), HasSubstr("//  - register=1 -> (1, 0)"));
  EXPECT_EQ(generateSoftmax({nullptr, DType::bf16, {1 << 20, 1024}}).source,
            generateSoftmax({nullptr, DType::bf16, {777777, 1024}}).source);
}

TEST(Generate, RefusesSchedulesThatCannotRun) {
  const LinearLayout warp = identity1D(32, "lane", "col");
  EXPECT_REFUSED(generateSoftmax(packed(), {.layout = warp * identity1D(64, "warp", "col")}), "2048 threads");
  EXPECT_REFUSED(generateSoftmax(packed(), {.layout = warp * identity1D(2, "block", "col")}, "sm_80"),
                 "at most 1");
  EXPECT_REFUSED(generateSoftmax(packed(), {.repeats = 1000}), "elements at once");
  EXPECT_REFUSED(generateSoftmax(packed(), {.slices = -1}), "negative");
  EXPECT_REFUSED(generateSoftmax(packed(), {.strategy = Strategy::radix}), "softmax: only top-k");
}

TEST(Generate, FitsTheWidestNetworksInLittleSharedMemory) {
  for (const char* name : {"sm_75", "sm_120", "gfx942", "gfx1100"}) {
    const Target target = Target::parse(name);
    for (const int axis : {0, 1}) {
      for (const Dims& shape : {Dims{100000, 100}, Dims{100, 100000}, Dims{8193, 400}}) {
        Dims best = shape;
        best[axis] = kMaxNetworkK;
        const TensorView x(nullptr, DType::f64, shape);
        const TensorView indices(nullptr, DType::i64, best);
        const Problem problem = problemOf("topK",
                                          {{"input", x},
                                           {"output", TensorView(nullptr, DType::f64, best)},
                                           {"indices", indices},
                                           {"scores", static_cast<int>(Scores::softmax)},
                                           {"renormalize", true}},
                                          axis);
        EXPECT_LE(generate(problem, target, {}).kernels[0].sharedBytes, target.sharedBytes);
      }
    }
  }
}

RC_GTEST_PROP(Generate, FindsAScheduleForAnyShapeOnAnyTarget, ()) {
  for (const char* name : {"sm_75", "sm_90", "sm_120", "gfx942"}) {
    const auto extent = [](int mostBits) { return drawBetween(1, 1 << drawBetween(0, mostBits)); };
    const Dims shape{extent(28), extent(24)};
    const int axis = drawBetween(0, 1);
    const auto type = static_cast<DType>(drawBetween(0, 3));
    Dims fewer = shape;
    fewer[axis] = std::min<std::int64_t>(extent(14), shape[axis]);
    const TensorView x(nullptr, type, shape);
    const TensorView indices(nullptr, DType::i64, fewer);
    const TensorView totals(nullptr, type, {shape[1 - axis]});
    const Target target = Target::parse(name);
    for (const Problem& problem :
         {problemOf("softmax", {{"input", x}, {"output", x}}, axis),
          problemOf("layerNorm", {{"input", x}, {"output", x}, {"weights", x}}, axis),
          problemOf("variance", {{"input", x}, {"output", totals}}, axis),
          problemOf("topK", {{"input", x}, {"indices", indices}}, axis)}) {
      RC_LOG() << problem.describe() << " on " << name << "\n";
      for (const Kernel& kernel : generate(problem, target, {}).kernels) {
        RC_ASSERT(kernel.sharedBytes <= target.sharedBytes);
        RC_ASSERT(kernel.cluster <= target.maxCluster);
        RC_ASSERT(kernel.threads % target.warpSize == 0);
      }
    }
  }
}

}  // namespace
}  // namespace xorlane::test
