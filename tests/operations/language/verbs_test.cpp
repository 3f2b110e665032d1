// Compares each verb of the row language with f64, under random layouts and each way to cover a row.
#include "operations/language/covers.h"

namespace xorlane::test {
namespace {

class Verbs : public UnderCovers {};
RUN_ON_EVERY_DEVICE(Verbs);

TEST_P(Verbs, Fold) {
  const Operation folds = define({.name = "folds", .operands = {{.name = "y"}}, .stages = 3},
                                 {"sum", "mean", "product", "count", "max", "min", "dot", "widest"}, R"(
    const auto signs = where(row.x < 0, -1.0, 1.0) * where(row.col < 8, 2, 1);
    const auto [total, average, multiplied, positive, most, least] =
        together(sumOf(row.x), meanOf(row.x + 1), productOf(signs), countOf(row.x > 0), maxOf(row.x), minOf(row.x - row.y));
    row.sum = total, row.mean = average, row.product = multiplied, row.count = positive, row.max = most, row.min = least;
    row.dot = dot(row.x - most, row.y);
    row.widest = fold(abs(row.y - least), 0, [](f32 a, f32 b) { return fmax(a, b); });
  )");
  underEachCover([&](Rows16 draw) {
    const Matrix y = draw.noise();
    const auto x = draw.rows.array();
    const Eigen::ArrayXd least = (x - y.array()).rowwise().minCoeff();
    const Eigen::ArrayXd signs = (1 - 2 * (x < 0).cast<double>()).rowwise().prod();
    expectOutputs(folds, draw, {{"y", draw.put<float>(y)}},
                  {{"sum", x.rowwise().sum()},
                   {"mean", x.rowwise().mean() + 1, 1e-6, 1e-3},
                   {"product", signs * std::exp2(std::min<Eigen::Index>(x.cols(), 8))},
                   {"count", (x > 0).cast<double>().rowwise().sum()},
                   {"max", x.rowwise().maxCoeff()},
                   {"min", least},
                   {"dot", ((x.colwise() - x.rowwise().maxCoeff()) * y.array()).rowwise().sum(), 1e-6,
                    8.0 * static_cast<double>(x.cols())},
                   {"widest", (y.array().colwise() - least).abs().rowwise().maxCoeff()}});
  });
}

TEST_P(Verbs, RunInALoopThatANumberBounds) {
  const Operation descent = define({.name = "descent", .numbers = {{"turns"}}, .stages = 4}, {"level"}, R"(
    auto level = max(row.x);
    for (int turn = 0; turn < row.turns; ++turn) level = max(where(row.x < level, row.x, -9));
    row.level = level;
  )");
  underEachCover([&](const Rows16& draw) {
    const int turns = drawBetween(0, 3);
    Eigen::VectorXd level = draw.rows.rowwise().maxCoeff();
    for (int turn = 0; turn < turns; ++turn)
      level = ((draw.rows.colwise() - level).array() < 0).select(draw.rows, -9).rowwise().maxCoeff().eval();
    expectOutputs(descent, draw, {{"turns", turns}}, {{"level", level}});
  });
}

TEST_P(Verbs, FindPositions) {
  const Operation positions =
      define({.name = "positions",
              .operands = {{.name = "index", .per = Per::row, .types = Types::indices}},
              .stages = 2,
              .stateSize = 12},
             {"argmax", "argmin", "at", "beside"}, R"(
    const auto [highest, lowest, chosen] = together(argmaxOf(row.x), argminOf(abs(row.x)), atOf(row.x, row.index));
    row.argmax = highest, row.argmin = lowest, row.at = chosen;
    row.beside = at(row.x * 2, highest + 1);
  )");
  underEachCover([&](Rows16 draw) {
    const Matrix& x = draw.rows;
    const auto at = [&](Eigen::Index r, Eigen::Index col) {
      return col >= 0 && col < x.cols() ? x(r, col) : 0;
    };
    Matrix found(x.rows(), 5);
    for (Eigen::Index r = 0; r < x.rows(); ++r) {
      const std::span row(x.row(r).data(), x.cols());
      const auto highest = std::ranges::max_element(row) - row.begin();
      const auto lowest =
          std::ranges::min_element(row, {}, [](double value) { return std::abs(value); }) - row.begin();
      const auto index = std::uniform_int_distribution<Eigen::Index>(-1, x.cols())(draw.random);
      found.row(r) << static_cast<double>(index), static_cast<double>(highest), static_cast<double>(lowest),
          at(r, index), 2 * at(r, highest + 1);
    }
    expectOutputs(
        positions, draw, {{"index", draw.put<std::int64_t>(found.col(0))}},
        {{"argmax", found.col(1)}, {"argmin", found.col(2)}, {"at", found.col(3)}, {"beside", found.col(4)}});
  });
}

TEST_P(Verbs, TakeMoments) {
  const Operation spread = define({.name = "spread",
                                   .operands = {{.name = "weights", .per = Per::column},
                                                {.name = "centred", .written = true},
                                                {.name = "above", .written = true}},
                                   .numbers = {{"shift"}},
                                   .stages = 2},
                                  {"mean", "variance", "greatest"}, R"(
    const auto all = moments(row.x + row.shift);
    row.mean = all.mean(), row.variance = all.variance();
    row.centred = all.centred() * row.weights;
    const auto greatest = max(all.centred());
    row.greatest = greatest;
    row.above = greatest - all.centred();
  )");
  underEachCover([&](Rows16 draw) {
    const Matrix weights = draw.noise(1, draw.rows.cols());
    const Eigen::ArrayXXd centred = draw.rows.colwise() - draw.rows.rowwise().mean();
    expectOutputs(spread, draw, {{"weights", draw.put<Eigen::half>(weights)}, {"shift", 50000}},
                  {{"mean", draw.rows.rowwise().mean().array() + 50000, 1e-7},
                   {"variance", centred.square().rowwise().mean(), 1e-5},
                   {"centred", centred.rowwise() * weights.array().row(0), 1e-5, 8},
                   {"greatest", centred.rowwise().maxCoeff(), 1e-5, 1},
                   {"above", (-centred).colwise() + centred.rowwise().maxCoeff(), 1e-5, 1}});
  });
}

TEST_P(Verbs, TakeExponentials) {
  const Operation powers = define({.name = "powers",
                                   .operands = {{.name = "y"},
                                                {.name = "length", .per = Per::row, .types = Types::indices},
                                                {.name = "p", .written = true},
                                                {.name = "logP", .written = true}}},
                                  {"logSumExp", "meanOfY", "meanOfX"}, R"(
    const auto logits = where(row.readUpTo(row.length), row.x, -kInfinity);
    const auto sums = exponentials(scaled(logits, 0.5), row.y, row.x);
    row.logSumExp = sums.logSumExp(), row.meanOfY = sums.mean(), row.meanOfX = sums.mean(1);
    store(into(row.p, sums.probabilities()), into(row.logP, sums.logProbabilities()));
  )");
  underEachCover([&](Rows16 draw) {
    const Matrix y = draw.noise();
    Matrix logits = draw.rows / 2;
    Matrix lengths(logits.rows(), 1);
    for (Eigen::Index r = 0; r < logits.rows(); ++r) {
      const auto length = std::uniform_int_distribution<Eigen::Index>(1, logits.cols())(draw.random);
      logits.row(r).tail(logits.cols() - length).fill(-std::numeric_limits<double>::infinity());
      lengths(r, 0) = static_cast<double>(length);
    }
    const Eigen::ArrayXXd p = softmaxOf(logits);
    expectOutputs(powers, draw, {{"y", draw.put<float>(y)}, {"length", draw.put<int>(lengths)}},
                  {{"logSumExp", logits.col(0).array() - p.col(0).log(), 1e-5, 1},
                   {"meanOfY", (p * y.array()).rowwise().sum(), 1e-5, 1},
                   {"meanOfX", (p * draw.rows.array()).rowwise().sum(), 1e-5, 1},
                   {"p", p, 1e-5},
                   {"logP", p.log(), 1e-5, 1e-9}});
  });
}

TEST_P(Verbs, FoldInGroups) {
  const Operation blocks = define({.name = "blocks",
                                   .operands = {{.name = "offsets", .per = Per::group},
                                                {.name = "widest", .per = Per::group, .written = true},
                                                {.name = "y", .written = true}},
                                   .constants = {{"width", 1, 1, 1024}},
                                   .groupSize = "width"},
                                  {"total"}, R"(
    const auto widest = onceInGroups(inGroups(maxOf(abs(row.x) * 2)) / 2);
    const auto total = sum(widest);
    row.total = total;
    store(into(row.widest, widest), into(row.y, row.x - inGroups(meanOf(row.x + row.offsets))));
  )");
  underEachCover([&](Rows16 draw) {
    const Matrix& x = draw.rows;
    const int width =
        1 << drawBetween(
            0, draw.schedule.layout ? std::min(draw.schedule.layout->getOutDimSizeLog2("col") + 1, 10) : 10);
    RC_LOG() << "groups of " << width << "\n";
    const Matrix offsets = draw.noise(x.rows(), ceilDiv(x.cols(), width));
    Matrix widest = offsets;
    Matrix y = x;
    Eigen::VectorXd total = Eigen::VectorXd::Zero(x.rows());
    for (Eigen::Index g = 0; g < offsets.cols(); ++g) {
      auto group = y.middleCols(g * width, std::min<Eigen::Index>(width, x.cols() - g * width));
      widest.col(g) = group.cwiseAbs().rowwise().maxCoeff();
      total += widest.col(g) * static_cast<double>(group.cols());
      group.colwise() -= Eigen::VectorXd(group.rowwise().mean() + offsets.col(g));
    }
    expectOutputs(blocks, draw, {{"offsets", draw.put<float>(offsets)}, {"width", width}},
                  {{"widest", widest}, {"total", total}, {"y", y, 1e-6, 16}});
  });
}

TEST_P(Verbs, SumOverRows) {
  const Operation columns = define({.name = "columns",
                                    .operands = {{.name = "y", .written = true},
                                                 {.name = "sums", .per = Per::column, .written = true},
                                                 {.name = "counts", .per = Per::column, .written = true}}},
                                   {}, R"(
    const auto below = max(row.x) - row.x;
    store(into(row.y, below), into(row.sums, sumOverRows(below)));
    row.counts = sumOverRows(row.x > 0);
  )");
  underEachCover([&](const Rows16& draw) {
    const Matrix below = (-draw.rows).colwise() + draw.rows.rowwise().maxCoeff();
    expectOutputs(columns, draw, {},
                  {{"y", below},
                   {"sums", below.colwise().sum()},
                   {"counts", (draw.rows.array() > 0).cast<double>().colwise().sum()}});
  });
}

}  // namespace
}  // namespace xorlane::test
