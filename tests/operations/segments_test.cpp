// Rows that are segments, through the C++ interface. tests/python/segments has most of their tests.
#include <gmock/gmock.h>

#include "support/devices.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

TEST(Segments, EachTypedFunctionTakesThem) {
  const Context context = Context::host();
  const std::array<float, 3> x{1, 2, 4};
  const std::array<std::int32_t, 4> offsets{0, 0, 2, 3};
  const Segments segments{{x.data(), {3}}, {offsets.data(), {4}}};
  std::array<float, 3> results{};
  const TensorView output(results.data(), {3});

  reduce(context, Reduction::sum, segments, output);
  EXPECT_THAT(results, ElementsAre(0, 3, 4));
  softmax(context, segments, output);
  EXPECT_THAT(results, Pointwise(FloatNear(1e-6F), {0.268941F, 0.731059F, 1.0F}));
  logSoftmax(context, segments, output);
  EXPECT_THAT(results, Pointwise(FloatNear(1e-6F), {-1.313262F, -0.313262F, 0.0F}));
  std::array<std::int32_t, 6> indices{};
  topK(context, segments, std::nullopt, {indices.data(), {3, 2}});
  EXPECT_THAT(indices, ElementsAre(-1, -1, 1, 0, 0, -1));
  EXPECT_REFUSED(ofSegments(builtInOperation("rmsNorm")), "rmsNorm does not take segments");
}

/// The emulator's sanitized build finds any access beyond the scratch memory of the split segment.
TEST(Segments, APlanTakesOtherNumbersOfElementsAndSegments) {
  const Context context = Context::host();
  const std::vector<float> ones(9000, 1);
  const std::array<std::int64_t, 4> offsets{0, 5, 8990, 9999};
  std::array<float, 3> sums{};
  const auto input = [&](int length) { return ConstTensorView(ones.data(), {length}); };
  const auto cuts = [&](int count) { return ConstTensorView(offsets.data(), {count + 1}); };
  const auto output = [&](int count) { return TensorView(sums.data(), {count}); };
  const Plan plan =
      ofSegments(builtInOperation("sum"))
          .plan(context, {{"input", input(7)}, {"segmentOffsets", cuts(2)}, {"output", output(2)}});

  plan.run({{"input", input(9000)}, {"segmentOffsets", cuts(3)}, {"output", output(3)}});
  EXPECT_THAT(sums, ElementsAre(5, 8985, 10));
}

}  // namespace
}  // namespace xorlane::test
