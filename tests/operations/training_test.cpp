// The C++ functions of the losses, the norms and combining. tests/python has their rules and hard inputs.
#include "support/devices.h"
#include "support/draw.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

class Training : public OnDevice {
 protected:
  template <class T = float>
  DeviceBuffer put(const Matrix& values) const {
    return upload(device(), values.cast<T>());
  }
  DeviceBuffer room(const Dims& shape, DType type = DType::f32) const { return {device(), type, shape}; }
  static void expectNear(const DeviceBuffer& got, const Matrix& want) {
    const Matrix values = download<float>(got).cast<double>();
    EXPECT_LT((values - want).norm(), 1e-5) << values;
  }
};
INSTANTIATE_TEST_SUITE_P(On, Training, testing::Values("sm_90", "gpu"),
                         [](const auto& named) { return named.param; });

TEST_P(Training, LogProbabilitiesAndTheirGradient) {
  const DeviceBuffer logits = put(Matrix{{0, std::log(9)}});
  const DeviceBuffer logprobs = room({1, 2});
  const DeviceBuffer entropy = room({1, 1});
  const DeviceBuffer ranks = room({1, 2}, DType::i32);
  tokenLogprobs(device(), logits, put<int>(Matrix{{1, 0}}),
                {.logprobs = logprobs, .entropy = entropy, .ranks = ranks}, {.scale = 0.5});
  expectNear(logprobs, Matrix{{std::log(0.75), std::log(0.25)}});
  expectNear(entropy, Matrix{{0.562335}});
  EXPECT_EQ(download<int>(ranks).cast<double>(), (Matrix{{1, 2}}));

  const DeviceBuffer two = put(Matrix{{2}});
  tokenLogprobsBackward(device(), logits, put<int>(Matrix{{0}}), {.logprobs = two}, logits, {.scale = 0.5});
  expectNear(logits, Matrix{{0.75, -0.75}});
}

TEST_P(Training, APlanTakesOtherNumbersUnlessItsKernelLeavesThemOut) {
  const DeviceBuffer logits = put(Matrix{{0, std::log(3)}, {5, 5}});
  const DeviceBuffer targets = put<int>(Matrix{{1}, {7}});
  const DeviceBuffer losses = room({2, 1});
  const Plan plan = planCrossEntropyGrad(device(), logits, targets, losses, logits,
                                         {.ignoreIndex = 7, .labelSmoothing = 0.1});
  const auto run = [&](double smoothing) {
    plan.run({{"input", logits},
              {"targets", targets},
              {"losses", losses},
              {"output", logits},
              {"labelSmoothing", smoothing}});
  };
  run(1);
  expectNear(losses, Matrix{{-std::log(0.25 * 0.75) / 2}, {0}});
  expectNear(logits, Matrix{{-0.25, 0.25}, {0, 0}});
  EXPECT_REFUSED(run(0), "the Plan's kernel is for a `labelSmoothing` like 0.1");
}

TEST_P(Training, NormsAndTheirGradients) {
  const DeviceBuffer x = put(Matrix{{1, 0}, {3, 3}});
  const DeviceBuffer total = put(Matrix{{1, -2}, {0, 0}});
  const DeviceBuffer weights = put(Matrix{{0, 2}});
  const RmsNormOptions options{.weights = weights, .epsilon = 0, .weightOffset = 1};
  addRmsNorm(device(), x, total, x, total, options);
  expectNear(x, Matrix{{1, -3}, {1, 3}});

  const DeviceBuffer ones = put(Matrix::Ones(2, 2));
  const DeviceBuffer sums = room({1, 2});
  const TensorView vector(sums.data(), DType::f32, {2});
  rmsNormBackward(device(), ones, total, {.input = x, .weights = vector, .total = ones}, options);
  expectNear(x, Matrix{{2, 2}, {2.0 / 3, 4.0 / 3}});
  expectNear(sums, Matrix{{2, 0}});
  layerNormBackward(device(), ones, total, {.input = x, .bias = vector});
  expectNear(x, Matrix::Zero(2, 2));
  expectNear(sums, Matrix{{2, 2}});
}

TEST_P(Training, FloatsOf8Bits) {
  const DeviceBuffer x = put(Matrix{{1, -1}});
  const DeviceBuffer bytes = room({1, 2}, DType::u8);
  const TensorView values(bytes.data(), DType::f8e4m3fn, {1, 2});
  const DeviceBuffer scales = room({1, 2});
  rmsNormFp8(device(), x, values, scales, {.epsilon = 0, .group = 1, .powerOfTwo = true});
  expectNear(scales, Matrix{{1.0 / 256, 1.0 / 256}});
  rmsNormFp8(device(), x, values, room({1, 1}), {.epsilon = 0, .scale = 0.5});
  EXPECT_EQ(download<std::uint8_t>(bytes).cast<double>(), (Matrix{{0x40, 0xc0}}));
  EXPECT_REFUSED(rmsNormFp8(device(), x, values, scales, {.group = 1, .scale = 2}), "goes with neither");
}

TEST_P(Training, APlanGathersFromAnyNumberOfEntries) {
  const DeviceBuffer weights = put(Matrix{{1, 10}, {2, 20}});
  const DeviceBuffer index = put<int>(Matrix{{1, 0}, {-1, 2}});
  const DeviceBuffer output = room({2, 2});
  const Plan plan = planWeightedSum(device(), Rows{.cols = 2}.view(), weights, output, {.index = index});
  const Matrix entries{{1, 2}, {3, 4}, {5, 6}};
  for (const int count : {2, 3}) {
    plan.run(
        {{"input", put(entries.topRows(count))}, {"weights", weights}, {"output", output}, {"index", index}});
    expectNear(output, count == 2 ? Matrix{{13, 24}, {0, 0}} : Matrix{{13, 24}, {100, 120}});
  }
}

}  // namespace
}  // namespace xorlane::test
