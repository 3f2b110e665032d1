// A frozen Context runs any kernel that it has and that can serve.
#include "support/cache.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

using Rowwise = RowMajorMatrix<float>;

void warmUpSoftmax(const Context& context, Fit fit) {
  context.warmUp([&](const Context& rehearsal) {
    planSoftmax(rehearsal, {.cols = 40, .rows = 8}, {.schedule = {.fit = fit}});
  });
}

/// Of a slice of a matrix of 8 x 40, into a new result.
void expectSoftmax(const Context& context, int first, int cols, int step = 1, Fit fit = Fit::adaptive) {
  const Rowwise whole = Rowwise::Random(8, 40);
  const DeviceBuffer x = upload(context, whole);
  const DeviceBuffer y(context, DType::f32, {8, cols});
  softmax(context, {x.as<float>() + first, {8, cols}, {40, step}}, y, {.schedule = {.fit = fit}});
  const Rowwise powers = whole(Eigen::all, Eigen::seqN(first, cols, step)).array().exp();
  EXPECT_TRUE(download<float>(y).isApprox(Rowwise(powers.array().colwise() / powers.array().rowwise().sum())))
      << first << ", " << cols << ", " << step;
}

using Frozen = OnDevice;
INSTANTIATE_TEST_SUITE_P(On, Frozen, testing::Values("sm_90", "gpu"),
                         [](const auto& named) { return named.param; });

TEST_P(Frozen, ServesEverySliceOfWhatItWasWarmedUpFor) {
  warmUpSoftmax(device(), Fit::anyLength);
  device().freeze();
  for (int cols = 1; cols <= 40; ++cols) {
    expectSoftmax(device(), 0, cols);
    expectSoftmax(device(), 40 - cols, cols, 1, Fit::anyLength);
    expectSoftmax(device(), 1, (cols + 1) / 2, 2);
  }
  expectSoftmax(device(), 39, 40, -1);
  const DeviceBuffer x(device(), DType::f32, {3, 65});
  const TensorView slice(x.data(), DType::f32, {3, 7}, {65, 1});
  planSoftmax(device(), slice, DeviceBuffer(device(), DType::f32, {3, 7}),
              {.schedule = {.fit = Fit::anyLength}});
  EXPECT_FAILS_WITH(FrozenError, softmax(device(), x, x), "add this call to the warm-up");
  EXPECT_FAILS_WITH(FrozenError, logSoftmax(device(), slice, slice), "logSoftmax");
  EXPECT_FAILS_WITH(FrozenError, softmax(device(), slice, slice, {.batchInvariant = true}), "softmax");
  EXPECT_FAILS_WITH(FrozenError, expectSoftmax(device(), 0, 9, 1, Fit::exact), "softmax");
}

TEST_P(Frozen, AnExactKernelServesAnyRowCountUntilTheThaw) {
  const Context context =
      GetParam() == "gpu" ? Context({.cacheDir = ""}) : Context::host({}, {.cacheDir = ""});
  warmUpSoftmax(context, Fit::exact);
  context.freeze();
  const DeviceBuffer x = upload(context, Rowwise::Zero(20000, 40));
  softmax(context, x, x);
  EXPECT_TRUE(download<float>(x).isConstant(1.0F / 40));
  EXPECT_FAILS_WITH(FrozenError, expectSoftmax(context, 0, 39), "frozen");
  context.freeze(false);
  softmax(context, x, x);
  EXPECT_EQ(context.cacheStats().compiles, 2);
}

using FrozenCache = WithCache;

TEST_F(FrozenCache, ServesSlicesWithNoWarmUpOfItsOwn) {
  warmUpSoftmax(Context::host({}, {.cacheDir = folder()}), Fit::anyLength);
  const Context fresh = Context::host({}, {.cacheDir = folder()});
  fresh.freeze();
  expectSoftmax(fresh, 3, 30);
  expectSoftmax(fresh, 0, 5, 3);
}

TEST(Adapting, NeverTurnsACallThatWorkedIntoAnError) {
  const Context host = Context::host(Target::parse("sm_75"));
  for (int cols = 3000; cols <= 3004; ++cols) {
    const Plan plan = planTopK(host, {.dtype = DType::f16, .cols = cols, .k = 2048, .rows = 1},
                               {.schedule = {.strategy = Strategy::threshold}});
    EXPECT_EQ(plan.schedule().strategy, Strategy::threshold);
  }
}

}  // namespace
}  // namespace xorlane::test
