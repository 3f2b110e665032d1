// The sampler's C++ functions, and its layouts. tests/python/sampling has its rules and its frequencies.
#include <algorithm>
#include <numeric>

#include "support/devices.h"
#include "support/draw.h"
#include "support/few_cases.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

class Sampling : public OnDevice {
 protected:
  template <class T>
  DeviceBuffer put(const Matrix& values) const {
    return upload(device(), values.cast<T>());
  }

  /// Any that gives each chunk of 128 tokens to some lanes of one warp.
  LinearLayout drawLayout(std::mt19937& random) const {
    const int laneBits = ceilLog2(device().target().warpSize);
    const int registerBits = drawBetween(2, 5);
    const int warpBits = drawBetween(0, 1);
    const int blockBits = device().target().maxCluster > 1 ? drawBetween(0, 2) : 0;
    std::vector<int> bits(registerBits + laneBits + warpBits + blockBits);
    std::iota(bits.begin(), bits.end(), 0);
    std::shuffle(bits.begin() + drawBetween(0, 2), bits.begin() + 7, random);
    std::shuffle(bits.begin() + 7, bits.end(), random);
    std::shuffle(bits.begin() + registerBits, bits.begin() + registerBits + laneBits, random);

    const Word swizzle = drawBetween(0, 1) * bit(bits[registerBits - 1]);
    auto next = bits.begin();
    const auto take = [&](int count, Word mixed) {
      std::vector<std::vector<Word>> bases;
      while (std::ssize(bases) < count) bases.push_back({bit(*next++) ^ mixed});
      return bases;
    };
    return {{{"register", take(registerBits, 0)},
             {"lane", take(laneBits, swizzle)},
             {"warp", take(warpBits, 0)},
             {"block", take(blockBits, 0)}},
            {{"col", Word{1} << bits.size()}}};
  }
};
RUN_ON_EVERY_DEVICE(Sampling);

TEST_P(Sampling, AnyLayoutGivesTheSameTokens) {
  checkFewCases(
      [&] {
        Draw<Eigen::half> draw(device(), {}, 12, 1, 3000);
        const Eigen::Index rows = draw.rows.rows();
        const DeviceBuffer topK = put<int>(draw.noise(rows, 1) * 50);
        const DeviceBuffer topP = put<float>(draw.noise(rows, 1).array() / 16 + 0.6);
        const auto tokensUnder = [&](const Schedule& schedule) {
          const DeviceBuffer tokens(device(), DType::i32, {rows, 1});
          sample(device(), put<Eigen::half>(draw.rows), tokens,
                 {.seed = 9, .temperature = 3, .topK = topK, .topP = topP, .schedule = schedule});
          return download<int>(tokens);
        };
        RC_ASSERT((tokensUnder({.layout = drawLayout(draw.random), .repeats = drawBetween(1, 2)}) ==
                   tokensUnder({})));
      },
      fewCases() / 4 + 1);
}

TEST_P(Sampling, APlanTakesOtherSeedsAndPositionsWithAllTheirBits) {
  const DeviceBuffer logits = put<float>(Matrix::Zero(4, 1000));
  const DeviceBuffer tokens(device(), DType::i64, {4, 1});
  const DeviceBuffer valid(device(), DType::boolean, {4, 1});
  constexpr std::uint64_t kSeed = ~std::uint64_t{0} - 5;
  sample(device(), logits, tokens, {.seed = kSeed, .position = 3, .valid = valid});
  const auto want = download<std::int64_t>(tokens);
  EXPECT_TRUE(download<bool>(valid).all());

  const Plan plan = planSample(device(), logits, tokens, {.position = 3});
  plan.run({{"logits", logits}, {"tokens", tokens}, {"seed", kSeed}});
  EXPECT_EQ(download<std::int64_t>(tokens), want);
  plan.run({{"logits", logits}, {"tokens", tokens}, {"seed", kSeed + 1}});
  EXPECT_NE(download<std::int64_t>(tokens), want);
  EXPECT_REFUSED(plan.run({{"logits", logits}, {"tokens", tokens}, {"topP", 2}}), "from 0 to 1");
}

TEST_P(Sampling, GivesItsDistributionAndVerifiesDrafts) {
  const DeviceBuffer logits = put<float>(Matrix{{0.5, 0.3, 0.2}, {0.1, 0.1, 0.8}}.array().log());
  const DeviceBuffer probs(device(), DType::f32, {2, 3});
  samplingProbs(device(), logits, probs, {.topP = 0.7});
  EXPECT_TRUE(isNear(download<float>(probs).cast<double>(), Matrix{{0.625, 0.375, 0}, {0, 0, 1}}, 2e-5));

  // The draft was less likely to the drafter than it is to the target, so it always passes.
  const DeviceBuffer draft = put<int>(Matrix{{1}});
  const DeviceBuffer proposal = put<float>(Matrix{{0.7, 0.3, 0}});
  const DeviceBuffer tokens(device(), DType::i32, {2, 1});
  const DeviceBuffer accepted(device(), DType::i32, {1, 1});
  verifyDrafts(device(), logits, {.tokens = draft, .probs = proposal}, tokens, accepted, {.topP = 0.7});
  EXPECT_EQ(download<int>(tokens).cast<double>(), (Matrix{{1}, {2}}));
  EXPECT_EQ(download<int>(accepted)(0, 0), 1);
}

TEST_P(Sampling, APlanBySlotScoresItsTokensAtAnyBatchSize) {
  const DeviceBuffer logits = put<float>(Matrix{{0.5, 0.3, 0.2}, {0.1, 0.2, 0.7}}.array().log());
  const DeviceBuffer slots = put<int>(Matrix{{2}, {0}});
  const DeviceBuffer banned = put<int>(Matrix{{-1, -1}, {1, 2}, {0, -1}});
  const DeviceBuffer bans = put<float>(Matrix::Constant(3, 2, -std::numeric_limits<double>::infinity()));
  const DeviceBuffer tokens(device(), DType::i32, {2, 1});
  const DeviceBuffer ranks(device(), DType::i32, {2, 1});
  const DeviceBuffer logprobs(device(), DType::f32, {2, 1});
  const auto rowsOf = [](DType type, std::int64_t cols) { return TensorView(nullptr, type, {1, cols}); };
  const Plan plan = planSampleWithLogprobs(
      device(), rowsOf(DType::f32, 3), rowsOf(DType::i32, 1), {rowsOf(DType::f32, 1), rowsOf(DType::i32, 1)},
      {.temperature = 0, .slots = rowsOf(DType::i32, 1), .biasTokens = banned, .biasValues = bans});
  plan.run({{"logits", logits},
            {"tokens", tokens},
            {"slots", slots},
            {"biasTokens", banned},
            {"biasValues", bans},
            {"logprobs", logprobs},
            {"ranks", ranks}});
  EXPECT_EQ(download<int>(tokens).cast<double>(), (Matrix{{1}, {2}}));
  EXPECT_EQ(download<int>(ranks).cast<double>(), (Matrix{{2}, {1}}));
  EXPECT_TRUE(isNear(download<float>(logprobs).cast<double>(), Matrix{{0.3}, {0.7}}.array().log(), 2e-5));
}

}  // namespace
}  // namespace xorlane::test
