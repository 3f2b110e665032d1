// The proof that kernels take everything from their layout: under any valid one, they match their references.
#include <rapidcheck.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "support/devices.h"
#include "support/few_cases.h"
#include "support/layouts.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

using Matrix = RowMajorMatrix<double>;
using Half = Eigen::bfloat16;

/// A random layout, a random cover of the row, and data to match, laid along either axis.
template <class T>
struct Draw {
  Schedule schedule;
  int axis = 1;
  Matrix rows;  // The exact input, one reduced row to a row.
  std::optional<DeviceBuffer> buffer;

  Draw(const Context& device, const TileLimits& limits, int mostSlices) {
    const LinearLayout layout = drawTileLayout(limits);
    const auto tileRows = static_cast<int>(layout.getOutDimSize("row"));
    const auto tileCols = static_cast<int>(layout.getOutDimSize("col"));
    const bool spansBlocks = layout.getInDimSize("block") > 1;
    schedule = {.layout = layout,
                .repeats = drawBetween(1, 2),
                .slices = spansBlocks && tileRows == 1 ? 1 : drawBetween(1, mostSlices)};
    axis = 1 - drawBetween(0, 2) / 2;
    const int multiple = drawBetween(0, 1) == 0 ? 1 : 8;
    rows.resize(roundUp(drawBetween(1, 2 * tileRows + 1), multiple),
                roundUp(drawBetween(1, 5 * tileCols), multiple));

    // Coarse values, so that ties are common.
    std::mt19937 random(drawBetween(0, 1000));
    std::uniform_int_distribution<int> steps(-128, 127);
    for (double& value : rows.reshaped()) value = steps(random) / 16.0;
    buffer.emplace(upload(device, along(rows).template cast<T>()));
    RC_LOG() << layout << "\nrepeats " << schedule.repeats << ", slices " << schedule.slices << ", "
             << rows.rows() << " x " << rows.cols() << ", axis " << axis << "\n";
  }

  const DeviceBuffer& input() const { return buffer.value(); }  // NOLINT(bugprone-unchecked-optional-access)
  Matrix along(const Matrix& matrix) const { return axis == 1 ? matrix : Matrix(matrix.transpose()); }
  Dims shapeWith(std::int64_t cols) const {
    return axis == 1 ? Dims{rows.rows(), cols} : Dims{cols, rows.rows()};
  }
  template <class Element>
  Matrix fetch(const DeviceBuffer& result) const {
    return along(download<Element>(result).template cast<double>());
  }

  /// Each row's columns, best first.
  Matrix ranking() const {
    Matrix order(rows.rows(), rows.cols());
    for (Eigen::Index r = 0; r < rows.rows(); ++r) {
      std::iota(order.row(r).begin(), order.row(r).end(), 0);
      std::ranges::sort(std::span(order.row(r).data(), order.cols()), {},
                        [&](double col) { return std::pair(-rows(r, std::lround(col)), col); });
    }
    return order;
  }
};

class RandomLayouts : public OnDevice {
 protected:
  TileLimits limits(int maxRowBits, bool clusters) const {
    const Target& target = device().target();
    return {target.warpSize, maxRowBits, clusters && target.maxCluster > 1 ? 2 : 0};
  }

  void checkTopK(Strategy strategy, const TileLimits& tileLimits, int mostK, int mostSlices) const {
    checkFewCases([&] {
      Draw<float> draw(device(), tileLimits, mostSlices);
      draw.schedule.strategy = strategy;
      const int k = drawBetween(1, std::min(mostK, static_cast<int>(draw.rows.cols())));
      const DeviceBuffer indices(device(), DType::i32, draw.shapeWith(k));
      topK(device(), draw.input(), std::nullopt, indices, {.axis = draw.axis, .schedule = draw.schedule});
      RC_ASSERT((draw.fetch<int>(indices) == draw.ranking().leftCols(k)));
    });
  }
};
RUN_ON_EVERY_DEVICE(RandomLayouts);

TEST_P(RandomLayouts, Softmax) {
  checkFewCases([&] {
    const Draw<Half> draw(device(), limits(4, true), 2);
    const DeviceBuffer output(device(), DType::f32, draw.input().shape());
    softmax(device(), draw.input(), output, {.axis = draw.axis, .schedule = draw.schedule});
    const Matrix powers = draw.rows.array().exp();
    const Matrix want = powers.array().colwise() / powers.array().rowwise().sum();
    RC_ASSERT((((draw.fetch<float>(output) - want).array().abs() <= 2e-5 * want.array()).all()));
  });
}

TEST_P(RandomLayouts, SumCountsEachElementOnce) {
  checkFewCases([&] {
    const Draw<float> draw(device(), limits(4, true), 3);
    const DeviceBuffer output(device(), DType::f32, draw.shapeWith(1));
    reduce(device(), Reduction::sum, draw.input(), output,
           {.axes = Axes{draw.axis}, .schedule = draw.schedule});
    RC_ASSERT((draw.fetch<float>(output) == draw.rows.rowwise().sum()));  // Sixteenths add up exactly.
  });
}

TEST_P(RandomLayouts, Argmax) {
  checkFewCases([&] {
    const Draw<Half> draw(device(), limits(4, true), 3);
    const DeviceBuffer output(device(), DType::i32, draw.shapeWith(1));
    reduce(device(), Reduction::argmax, draw.input(), output,
           {.axes = Axes{draw.axis}, .schedule = draw.schedule});
    RC_ASSERT((draw.fetch<int>(output) == draw.ranking().leftCols(1)));
  });
}

TEST_P(RandomLayouts, TopKByNetwork) { checkTopK(Strategy::network, limits(4, false), 9, 1); }
TEST_P(RandomLayouts, TopKByThreshold) { checkTopK(Strategy::threshold, limits(0, true), 160, 3); }
TEST_P(RandomLayouts, TopKByRadix) { checkTopK(Strategy::radix, limits(0, false), 160, 1); }

}  // namespace
}  // namespace xorlane::test
