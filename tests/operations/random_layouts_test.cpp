// The proof that kernels take everything from their layout: under any valid one, they match their references.
#include <algorithm>
#include <numeric>

#include "support/devices.h"
#include "support/draw.h"
#include "support/few_cases.h"

namespace xorlane::test {
namespace {

using Half = Eigen::bfloat16;

/// Each row's columns, best first.
Matrix rankingOf(const Matrix& rows) {
  Matrix order(rows.rows(), rows.cols());
  for (Eigen::Index r = 0; r < rows.rows(); ++r) {
    std::iota(order.row(r).begin(), order.row(r).end(), 0);
    std::ranges::sort(std::span(order.row(r).data(), order.cols()), {},
                      [&](double col) { return std::pair(-rows(r, std::lround(col)), col); });
  }
  return order;
}

class RandomLayouts : public OnDevice {
 protected:
  TileLimits limits(int maxRowBits, bool clusters) const {
    const Target& target = device().target();
    return {target.warpSize, maxRowBits, clusters && target.maxCluster > 1 ? 2 : 0};
  }

  void checkTopK(Strategy strategy, const TileLimits& tileLimits, int mostK, int mostSlices) const {
    checkFewCases([&] {
      auto draw = drawUnder<float>(device(), tileLimits, mostSlices);
      draw.schedule.strategy = strategy;
      const int k = drawBetween(1, std::min(mostK, static_cast<int>(draw.rows.cols())));
      const DeviceBuffer indices(device(), DType::i32, draw.shapeWith(k));
      topK(device(), draw.input, std::nullopt, indices, {.axis = draw.axis, .schedule = draw.schedule});
      RC_ASSERT((draw.fetch<int>(indices) == rankingOf(draw.rows).leftCols(k)));
    });
  }
};
RUN_ON_EVERY_DEVICE(RandomLayouts);

TEST_P(RandomLayouts, Softmax) {
  checkFewCases([&] {
    const auto draw = drawUnder<Half>(device(), limits(4, true), 2);
    const DeviceBuffer output(device(), DType::f32, draw.input.shape());
    softmax(device(), draw.input, output, {.axis = draw.axis, .schedule = draw.schedule});
    RC_ASSERT(isNear(draw.fetch<float>(output), softmaxOf(draw.rows), 2e-5));
  });
}

TEST_P(RandomLayouts, CausalSoftmaxWithLengthsAndScales) {
  checkFewCases(
      [&] {
        auto draw = drawUnder<Half>(device(), limits(4, true), 2);
        draw.axis = 1;
        const Matrix scales = draw.noise(draw.rows.rows(), 1).array() / 8 + 1.5;
        const Matrix lengths =
            (draw.noise(draw.rows.rows(), 1).array() / 8 * static_cast<double>(draw.rows.cols()))
                .abs()
                .ceil();
        Matrix logits = scales.col(0).asDiagonal() * draw.rows / 2;
        for (Eigen::Index r = 0; r < logits.rows(); ++r) {
          const Eigen::Index edge = logits.cols() - (logits.rows() - 1 - r);
          const Eigen::Index visible = std::clamp<Eigen::Index>(edge, 0, std::lround(lengths(r, 0)));
          logits.row(r).tail(logits.cols() - visible).fill(-std::numeric_limits<double>::infinity());
        }
        const DeviceBuffer output(device(), DType::f32, draw.shapeWith(logits.cols()));
        softmax(device(), draw.put<Half>(draw.rows), output,
                {.scale = 0.5,
                 .scales = draw.put<float>(scales),
                 .lengths = draw.put<int>(lengths),
                 .causal = true,
                 .maskedRows = MaskedRows::zero,
                 .schedule = draw.schedule});
        const Matrix want = softmaxOf(logits);
        RC_ASSERT(isNear(draw.fetch<float>(output), want.array().isNaN().select(0, want), 2e-5));
      },
      fewCases() / 2 + 1);
}

TEST_P(RandomLayouts, SoftmaxBackward) {
  checkFewCases(
      [&] {
        auto draw = drawUnder<Half>(device(), limits(4, true), 2);
        const bool log = drawBetween(0, 1) == 1;
        const Eigen::ArrayXXd p = softmaxOf(draw.noise());
        const Eigen::ArrayXXd gradient = draw.rows;
        const Matrix want = 3 * (log ? (gradient - p.colwise() * gradient.rowwise().sum()).eval()
                                     : p * (gradient.colwise() - (p * gradient).rowwise().sum()));
        const DeviceBuffer result = draw.put<float>(log ? p.log() : p);
        softmaxBackward(device(), result, draw.input, result,
                        {.axis = draw.axis, .log = log, .scale = 3, .schedule = draw.schedule});
        RC_ASSERT(isNear(draw.fetch<float>(result), want, 1e-5, log ? 8 : 8 * p.maxCoeff()));
      },
      fewCases() / 2 + 1);
}

TEST_P(RandomLayouts, RoutingChoosesWithTheBiasAndWeighsWithout) {
  checkFewCases(
      [&] {
        auto draw = drawUnder<float>(device(), limits(4, false), 1);
        const bool isSigmoid = drawBetween(0, 1) == 1;
        const bool renormalize = drawBetween(0, 1) == 1;
        const int k = drawBetween(1, std::min(6, static_cast<int>(draw.rows.cols())));
        const Matrix bias = draw.noise(1, draw.rows.cols()) / 64;
        const DeviceBuffer weights(device(), DType::f32, draw.shapeWith(k));
        const DeviceBuffer experts(device(), DType::i32, draw.shapeWith(k));
        topK(device(), draw.input, weights, experts,
             {.axis = draw.axis,
              .scores = isSigmoid ? Scores::sigmoid : Scores::softmax,
              .renormalize = renormalize,
              .bias = draw.put<float>(bias),
              .schedule = draw.schedule});

        const Matrix scores = isSigmoid ? Matrix(draw.rows.array().logistic()) : softmaxOf(draw.rows);
        const Matrix biased = scores.rowwise() + bias.row(0);
        const auto gather = [](const Matrix& from, const Matrix& cols) {
          return Matrix(Matrix::NullaryExpr(cols.rows(), cols.cols(), [&](Eigen::Index r, Eigen::Index i) {
            return from(r, std::lround(cols(r, i)));
          }));
        };
        // Experts whose biased scores are within rounding of each other may change places.
        const Matrix chosen = draw.fetch<int>(experts);
        RC_ASSERT(isNear(gather(biased, chosen), gather(biased, rankingOf(biased).leftCols(k)), 1e-6, 1));
        Matrix want = gather(scores, chosen);
        if (renormalize) want.array().colwise() /= Eigen::ArrayXd(want.rowwise().sum());
        RC_ASSERT(isNear(draw.fetch<float>(weights), want, 2e-5));
      },
      fewCases() / 2 + 1);
}

TEST_P(RandomLayouts, SumCountsEachElementOnce) {
  checkFewCases([&] {
    const auto draw = drawUnder<float>(device(), limits(4, true), 3);
    const DeviceBuffer output(device(), DType::f32, draw.shapeWith(1));
    reduce(device(), Reduction::sum, draw.input, output,
           {.axes = Axes{draw.axis}, .schedule = draw.schedule});
    RC_ASSERT((draw.fetch<float>(output) == draw.rows.rowwise().sum()));  // Sixteenths add up exactly.
  });
}

TEST_P(RandomLayouts, Argmax) {
  checkFewCases([&] {
    const auto draw = drawUnder<Half>(device(), limits(4, true), 3);
    const DeviceBuffer output(device(), DType::i32, draw.shapeWith(1));
    reduce(device(), Reduction::argmax, draw.input, output,
           {.axes = Axes{draw.axis}, .schedule = draw.schedule});
    RC_ASSERT((draw.fetch<int>(output) == rankingOf(draw.rows).leftCols(1)));
  });
}

TEST_P(RandomLayouts, TopKByNetwork) { checkTopK(Strategy::network, limits(4, false), 9, 1); }
TEST_P(RandomLayouts, TopKByThreshold) { checkTopK(Strategy::threshold, limits(0, true), 160, 3); }
TEST_P(RandomLayouts, TopKByRadix) { checkTopK(Strategy::radix, limits(0, false), 160, 1); }
TEST_P(RandomLayouts, TopKBySieve) { checkTopK(Strategy::sieve, limits(0, false), 600, 3); }
TEST_P(RandomLayouts, TopKByGrid) { checkTopK(Strategy::grid, limits(0, false), 3000, 3); }

}  // namespace
}  // namespace xorlane::test
