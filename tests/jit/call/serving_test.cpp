// Tests warm-ups and any-length kernels, which keep a server from compiling while it runs.
#include "support/devices.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

const ReduceOptions& anyLength() {
  static const ReduceOptions kOptions{.schedule = {.fit = Fit::anyLength}};
  return kOptions;
}

class Serving : public OnDevice {
 protected:
  /// The number of kernels that were compiled or read from disk.
  std::int64_t loads() const { return device().cacheStats().compiles + device().cacheStats().diskHits; }

  template <class Sum>
  void expectSums(std::int64_t rows, std::int64_t cols, const Sum& sum) const {
    using Matrix = RowMajorMatrix<float>;
    const DeviceBuffer sums(device(), DType::f32, {rows});
    sum(upload(device(), Matrix::Ones(rows, cols)), sums);
    EXPECT_EQ(download<float>(sums), Matrix::Constant(rows, 1, static_cast<float>(cols)))
        << rows << " x " << cols;
  }
  void expectSums(std::int64_t rows, std::int64_t cols) const {
    expectSums(rows, cols, [&](const TensorView& x, const TensorView& sums) {
      reduce(device(), Reduction::sum, x, sums);
    });
  }
};
INSTANTIATE_TEST_SUITE_P(On, Serving, testing::Values("sm_90", "gpu"),
                         [](const auto& named) { return named.param; });

TEST_P(Serving, APlanTakesAnyLengthUpToItsOwn) {
  const Plan plan = planReduce(device(), Reduction::sum, {.cols = 100, .rows = 4}, anyLength());
  device().freeze();
  for (int cols = 0; cols <= 100; ++cols) expectSums(1 + cols % 7, cols, plan);
  EXPECT_REFUSED(expectSums(1, 101, plan), "4 x 100 f32 or shorter rows");
  const DeviceBuffer x(device(), DType::f32, {20});
  EXPECT_REFUSED(plan({x.data(), DType::f32, {1, 5}, {10, 2}}, {x.data(), DType::f32, {1}}),
                 "laid out otherwise");
}

TEST_P(Serving, WhatAWarmUpMakesCannotBeUsed) {
  const Rows rows{.cols = 100, .rows = 4};
  device().warmUp([&](const Context& rehearsal) {
    const Plan plan = planSoftmax(rehearsal, rows);
    EXPECT_REFUSED(plan(rows.view(), rows.view()), "inside a warm-up");
    EXPECT_REFUSED(plan.scratchBytes(rows.view()), "inside a warm-up");
    EXPECT_REFUSED(plan.explain(), "inside a warm-up");
    EXPECT_REFUSED(plan.source(), "inside a warm-up");
    const CustomKernel<int*> kernel(
        rehearsal, {.name = "f", .code = R"(extern "C" __global__ void f(int* p) { *p = 1; })"});
    EXPECT_REFUSED(kernel(1, nullptr, nullptr), "inside a warm-up");
  });
}

TEST_P(Serving, APlanRefusesAStreamOrScratchThatItWouldIgnore) {
  std::array<std::byte, 16> bytes{};
  EXPECT_REFUSED(planSoftmax(device(), {.cols = 8}, {.stream = &bytes}), "with each call");
  EXPECT_REFUSED(planSoftmax(device(), {.cols = 8}, {.scratch = bytes}), "with each call");
}

TEST_P(Serving, KernelsGrowWithTheLogarithmOfTheLengths) {
  for (int cols = 65; cols <= 256; ++cols) expectSums(2, cols);
  EXPECT_EQ(loads(), 2 * (4 + 1));
}

TEST_P(Serving, AWarmUpCoversEveryRowCountAndLength) {
  constexpr std::int64_t kRows = 512;
  constexpr std::int64_t kCols = 131072;
  device().warmUp([&](const Context& context) {
    reduce(context, Reduction::sum, Rows{DType::f32, kCols, kRows}.view(), {nullptr, DType::f32, {kRows}},
           anyLength());
  });
  const std::int64_t before = loads();
  device().freeze();
  for (std::int64_t cols = 1; cols <= kCols; cols += 1 + cols / 512) {
    for (const std::int64_t rows : {std::int64_t{1}, 1 + cols % kRows})
      planReduce(device(), Reduction::sum, {.cols = cols, .rows = rows});
  }
  for (std::int64_t rows = 1; rows <= kRows; rows += 1 + rows / 3)
    expectSums(rows, kCols / rows / rows + 1 - rows % 2);
  EXPECT_EQ(loads(), before);
}

TEST_P(Serving, AWarmUpLaunchesNothingAndReportsMistakes) {
  std::optional<Plan> inner;
  device().warmUp(
      [&](const Context& context) { inner = planReduce(context, Reduction::sum, {.cols = 5, .rows = 2}); });
  EXPECT_EQ(loads(), 1);
  EXPECT_REFUSED(expectSums(2, 5, inner.value()),
                 "inside a warm-up");  // NOLINT(bugprone-unchecked-optional-access)
  const auto mistaken = [](const Context& context) {
    reduce(context, {.combine = "oops", .identity = "0"}, Rows{.cols = 5}.view(),
           {nullptr, DType::f32, {4096}});
  };
  EXPECT_FAILS_WITH(CompileError, device().warmUp(mistaken), "oops");
}

TEST_P(Serving, ADependentLaunchWaitsForTheKernelBeforeIt) {
  const Eigen::Index rows = GetParam() == "gpu" ? 1 << 16 : 4;
  const DeviceBuffer x = upload(device(), RowMajorMatrix<float>::Ones(rows, 256));
  const Plan halve = planRmsNorm(device(), x, x, {.epsilon = 3, .schedule = {.dependentLaunch = true}});
  // Only a small call's prefetch, which reads no value, may come before the wait.
  const std::string early =
      rows > 4 ? "" : "  row::prefetchInputs<Spec>(arguments, Spec::Inputs{});\n  releaseNextKernel();\n";
  EXPECT_THAT(halve.source(), testing::HasSubstr("{\n" + early + "  awaitEarlierKernel();"));
  double want = 1;
  for (int i = 0; i < 20; ++i) {
    halve(x, x);
    want /= std::sqrt(want * want + 3);
  }
  EXPECT_LT((download<float>(x).cast<double>().array() / want - 1).abs().maxCoeff(), 1e-5);
}

}  // namespace
}  // namespace xorlane::test
