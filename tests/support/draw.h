// Random problems for kernels: a layout, a cover of the row, and data to match.
#pragma once

#include <rapidcheck.h>

#include <random>

#include "layout/analysis/tile.h"
#include "support/layouts.h"
#include "xorlane/eigen.h"
#include "xorlane/xorlane.h"

namespace xorlane::test {

using Matrix = RowMajorMatrix<double>;

/// Laid along either axis. Matrices have one reduced row to a row, and are transposed on their way.
template <class T>
struct Draw {
  Context device;
  Schedule schedule;
  int axis = 1 - drawBetween(0, 2) / 2;
  std::mt19937 random = std::mt19937(drawBetween(0, 1000));
  Matrix rows;
  DeviceBuffer input;

  /// Rows are from `leastCols` to `mostCols` long, or up to 7 longer where they are made a multiple of 8.
  Draw(Context on, Schedule given, int mostRows, int leastCols, int mostCols)
      : device(std::move(on)),
        schedule(std::move(given)),
        rows(drawRows(mostRows, leastCols, mostCols)),
        input(put<T>(rows)) {
    if (schedule.layout) RC_LOG() << *schedule.layout << "\n";
    RC_LOG() << "repeats " << schedule.repeats << ", slices " << schedule.slices << ", " << rows.rows()
             << " x " << rows.cols() << ", axis " << axis << "\n";
  }

  /// Sixteenths from -8 to 8, so that ties are common and sums are exact.
  Matrix noise(Eigen::Index height, Eigen::Index width) {
    std::uniform_int_distribution<int> steps(-128, 127);
    return Matrix::NullaryExpr(height, width, [&] { return steps(random) / 16.0; });
  }
  Matrix noise() { return noise(rows.rows(), rows.cols()); }

  Matrix along(const Matrix& matrix) const { return axis == 1 ? matrix : Matrix(matrix.transpose()); }
  Dims shapeWith(std::int64_t cols) const {
    return axis == 1 ? Dims{rows.rows(), cols} : Dims{cols, rows.rows()};
  }
  template <class Element>
  DeviceBuffer put(const Matrix& matrix) const {
    return upload(device, along(matrix).template cast<Element>());
  }
  template <class Element>
  Matrix fetch(const DeviceBuffer& result) const {
    return along(download<Element>(result).template cast<double>());
  }

 private:
  Matrix drawRows(int mostRows, int leastCols, int mostCols) {
    const int multiple = drawBetween(0, 1) == 0 ? 1 : 8;
    const std::int64_t height = roundUp(drawBetween(1, mostRows), multiple);
    return noise(height, roundUp(drawBetween(leastCols, mostCols), multiple));
  }
};

/// Under any layout within the limits, with rows of up to five tiles.
template <class T>
Draw<T> drawUnder(const Context& device, const TileLimits& limits, int mostSlices) {
  const Tile tile(drawTileLayout(limits), limits.warpSize);
  const Schedule schedule{.layout = tile.layout,
                          .repeats = drawBetween(1, 2),
                          .slices = tile.blocks() > 1 && tile.rows() == 1 ? 1 : drawBetween(1, mostSlices)};
  return {device, schedule, 2 * tile.rows() + 1, 1, 5 * tile.cols()};
}

inline Matrix softmaxOf(const Matrix& logits) {
  const Matrix powers = logits.unaryExpr([](double x) { return std::exp(x); });
  return powers.array().colwise() / powers.array().rowwise().sum();
}

/// Within `tolerance` of each wanted magnitude plus `slack`. NaN and infinities must match.
inline bool isNear(const Matrix& got, const Matrix& want, double tolerance, double slack = 0) {
  const auto a = got.array();
  const auto b = want.array();
  return (a == b || (a.isNaN() && b.isNaN()) ||
          (b.isFinite() && (a - b).abs() <= tolerance * (b.abs() + slack)))
      .all();
}

}  // namespace xorlane::test
