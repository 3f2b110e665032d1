// Tests what follows from a spec alone: fallbacks, Plans, warm-ups and the cache's key.
#include "support/devices.h"
#include "support/draw.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

Operation affine(const std::string& result = "row.x * row.gain + row.offset") {
  return Operation({.name = "affine",
                    .operands = {{.name = "x"},
                                 {.name = "offset", .per = Per::row, .optional = true, .fallback = 100},
                                 {.name = "y", .written = true, .inPlaceOf = {"x"}}},
                    .numbers = {{"gain", 2}},
                    .code = "template <class Row> XL_FN void affine(Row& row) { row.y = " + result + "; }",
                    .stages = 0});
}

Matrix counting(Eigen::Index rows, Eigen::Index cols) {
  return Matrix::NullaryExpr(
      rows, cols, [](Eigen::Index r, Eigen::Index c) { return static_cast<double>((7 * r + c) % 31); });
}

class OwnOperation : public OnDevice {
 protected:
  DeviceBuffer put(const Matrix& matrix) const { return upload(device(), matrix.cast<float>()); }
  static Matrix fetch(const DeviceBuffer& buffer) { return download<float>(buffer).cast<double>(); }
};
INSTANTIATE_TEST_SUITE_P(On, OwnOperation, testing::Values("sm_90", "gpu"),
                         [](const auto& named) { return named.param; });

TEST_P(OwnOperation, FallsBackOnWhatItsSpecSays) {
  const DeviceBuffer x = put(counting(3, 5));
  affine()(device(), {{"x", x}, {"y", x}});
  EXPECT_EQ(fetch(x), Matrix(counting(3, 5).array() * 2 + 100));
}

TEST_P(OwnOperation, IsNotTakenForAnotherOfItsName) {
  const DeviceBuffer x = put(counting(3, 5));
  affine("row.x + 1")(device(), {{"x", x}, {"y", x}});
  affine("row.x * 3")(device(), {{"x", x}, {"y", x}});
  EXPECT_EQ(fetch(x), Matrix(counting(3, 5).array() * 3 + 3));
}

TEST_P(OwnOperation, HasAPlanForAnyLengthThatTakesNewNumbers) {
  const TensorView longest = Rows{.cols = 40}.view();
  const Plan plan =
      affine().plan(device(), {{"x", longest}, {"y", longest}}, {.schedule = {.fit = Fit::anyLength}});
  for (const int cols : {1, 17, 40}) {
    const DeviceBuffer x = put(counting(4, cols));
    plan.run({{"y", x}, {"x", x}, {"gain", cols}});
    EXPECT_EQ(fetch(x), Matrix(counting(4, cols).array() * cols + 100));
  }
}

TEST_P(OwnOperation, RunsFrozenAfterAWarmUp) {
  const Operation operation = affine("row.x + row.col");
  const DeviceBuffer x = put(Matrix::Zero(1, 6));
  device().warmUp([&](const Context& context) { operation(context, {{"x", x}, {"y", x}}); });
  device().freeze();
  operation(device(), {{"x", x}, {"y", x}});
  EXPECT_EQ(fetch(x), counting(1, 6));
}

TEST_P(OwnOperation, SumsOverManyRowsOrNone) {
  const Operation columns({.name = "columns",
                           .operands = {{.name = "x"}, {.name = "sums", .per = Per::column, .written = true}},
                           .code = "template <class Row> XL_FN void columns(Row& row) { row.sums = "
                                   "sumOverRows(row.x - min(row.x)); }"});
  for (const Schedule& schedule : {Schedule{}, Schedule{.repeats = 1}}) {
    const DeviceBuffer sums(device(), DType::f32, {70});
    const Plan plan = columns.plan(device(), {{"x", Rows{.cols = 70, .rows = 40}.view()}, {"sums", sums}},
                                   {.schedule = schedule});
    for (const int rows : {999, 3, 0}) {
      plan.run({{"x", put(counting(rows, 70).array() + 5)}, {"sums", sums}});
      EXPECT_EQ(fetch(sums), rows == 0 ? Matrix(Matrix::Zero(70, 1))
                                       : Matrix(counting(rows, 70).colwise().sum().transpose()));
    }
  }
}

TEST_P(OwnOperation, AndEachBuiltInGiveBackTheirSchedule) {
  const auto expectRoundTrip = [](auto planWith) {
    const Plan chosen = planWith(Schedule{});
    ASSERT_TRUE(chosen.schedule().layout);
    EXPECT_EQ(planWith(chosen.schedule()).source(), chosen.source());
  };
  const TensorView x = Rows{DType::bf16, 50257}.view();
  expectRoundTrip(
      [&](const Schedule& s) { return affine().plan(device(), {{"x", x}, {"y", x}}, {.schedule = s}); });
  expectRoundTrip([&](const Schedule& s) { return planSoftmax(device(), x, x, {.schedule = s}); });
  expectRoundTrip([&](const Schedule& s) {
    return planReduce(device(), Reduction::sum, {.cols = 1 << 24, .rows = 1}, {.schedule = s});
  });
  for (const TopKRows& rows : {TopKRows{.cols = 256, .k = 8}, TopKRows{.cols = 128256, .k = 50, .rows = 4},
                               TopKRows{.cols = 300, .k = 200}})
    expectRoundTrip([&](const Schedule& s) { return planTopK(device(), rows, {.schedule = s}); });
}

}  // namespace
}  // namespace xorlane::test
