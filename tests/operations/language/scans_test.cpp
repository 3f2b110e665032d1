// Compares the row language's scans with serial loops in f64, under random layouts and each way to cover a
// row.
#include "operations/language/covers.h"

namespace xorlane::test {
namespace {

class Scans : public UnderCovers {};
RUN_ON_EVERY_DEVICE(Scans);

/// Replaces each element by `step(the last result, the element)`.
Matrix scannedBy(Matrix x, double first, bool reverse, auto step) {
  for (auto row : x.rowwise()) {
    double last = first;
    for (Eigen::Index i = 0; i < x.cols(); ++i) {
      double& own = row(reverse ? x.cols() - 1 - i : i);
      own = last = step(last, own);
    }
  }
  return x;
}
Matrix runningSum(const Matrix& x, bool reverse = false) { return scannedBy(x, 0, reverse, std::plus()); }

OperandSpec outputByElement(std::string name) { return {.name = std::move(name), .written = true}; }

TEST_P(Scans, RunBothWays) {
  const Operation scans =
      define({.name = "scans",
              .operands = {outputByElement("sums"), outputByElement("peaks"), outputByElement("logs")},
              .stages = 0,
              .stateSize = 2,
              .scans = {.forward = 1, .reverse = 2}},
             {}, R"(
    row.sums = cumsum<kExclusive>(row.x);
    row.peaks = cummax<kReverse>(row.x - row.col / 8);
    row.logs = logcumsumexp<kReverse>(row.x);
  )");
  underEachCover([&](const Rows16& draw) {
    const Matrix& x = draw.rows;
    const Matrix falling = Matrix::NullaryExpr(x.rows(), x.cols(), [&](Eigen::Index r, Eigen::Index c) {
      return x(r, c) - std::floor(static_cast<double>(c) / 8);
    });
    expectOutputs(
        scans, draw, {},
        {{"sums", runningSum(x) - x},
         {"peaks", scannedBy(falling, -1e9, true, [](double a, double b) { return std::max(a, b); })},
         {"logs", runningSum(x.array().exp(), true).array().log(), 2e-6, 1}});
  });
}

/// A polynomial hash changes if any two elements change places, or if one is left out.
TEST_P(Scans, KeepTheOrderOfAFunctionThatDoesNotCommute) {
  const Operation hashes = define({.name = "hashes",
                                   .operands = {outputByElement("ahead"), outputByElement("back")},
                                   .stages = 0,
                                   .stateSize = 2,
                                   .scans = {.forward = 1, .reverse = 1}},
                                  {}, R"(
    struct Line { u32 slope, offset; };
    const auto lines = map([](f32 x) { return Line{31, u32(x * 16 + 128)}; }, row.x);
    const auto then = [](Line a, Line b) { return Line{a.slope * b.slope, a.offset * b.slope + b.offset}; };
    const auto low = [](Line line) { return line.offset & 0xffff; };
    row.ahead = map(low, scan(lines, Line{1, 0}, then));
    row.back = map(low, scan<kReverse>(lines, Line{1, 0}, then));
  )");
  underEachCover([&](const Rows16& draw) {
    const auto step = [](double hash, double x) { return std::fmod(hash * 31 + x * 16 + 128, 65536); };
    expectOutputs(
        hashes, draw, {},
        {{"ahead", scannedBy(draw.rows, 0, false, step)}, {"back", scannedBy(draw.rows, 0, true, step)}});
  });
}

TEST_P(Scans, MixWithOtherVerbs) {
  const Operation mixed =
      define({.name = "mixed",
              .operands = {outputByElement("y"), {.name = "columns", .per = Per::column, .written = true}},
              .stages = 2,
              .stateSize = 1,
              .scans = {.forward = 2, .reverse = 1}},
             {"peak"}, R"(
    const auto sums = cumsum(row.x - max(row.x));
    const auto falls = cummin<kReverse>(sums + 8 * row.col);
    const auto peak = max(falls);
    row.peak = peak;
    store(into(row.y, cummax(falls - peak + row.x)), into(row.columns, sumOverRows(cast<f32>(sums < -9))));
  )");
  underEachCover([&](const Rows16& draw) {
    const Matrix& x = draw.rows;
    const Matrix sums = runningSum(x.colwise() - x.rowwise().maxCoeff());
    const Matrix falls =
        scannedBy(sums + 8 * (runningSum(Matrix::Ones(x.rows(), x.cols())).array() - 1).matrix(), 1e9, true,
                  [](double a, double b) { return std::min(a, b); });
    const Eigen::VectorXd peak = falls.rowwise().maxCoeff();
    expectOutputs(mixed, draw, {},
                  {{"peak", peak},
                   {"y", scannedBy((falls.colwise() - peak) + x, -1e9, false,
                                   [](double a, double b) { return std::max(a, b); })},
                   {"columns", (sums.array() < -9).cast<double>().colwise().sum()}});
  });
}

TEST_P(Scans, FeedResultsByRow) {
  const Operation drawdown =
      define({.name = "drawdown", .stateSize = 4, .scans = {.forward = 1, .reverse = 1}}, {"spread"},
             "row.spread = moments(cummax(row.x) - cummin<kReverse>(row.x)).variance();");
  underEachCover([&](const Rows16& draw) {
    const Matrix gaps = scannedBy(draw.rows, -9, false, [](double a, double b) { return std::max(a, b); }) -
                        scannedBy(draw.rows, 9, true, [](double a, double b) { return std::min(a, b); });
    const Matrix centred = gaps.colwise() - gaps.rowwise().mean();
    expectOutputs(drawdown, draw, {}, {{"spread", centred.array().square().rowwise().mean(), 1e-4, 1e-2}});
  });
}

}  // namespace
}  // namespace xorlane::test
