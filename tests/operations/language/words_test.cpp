// Tests partners, gathers, random numbers, the small floats, and sums over some of the rows, under random
// layouts and each way to cover a row.
#include "operations/language/covers.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

using Eigen::Index;

class Words : public UnderCovers {};
RUN_ON_EVERY_DEVICE(Words);

Matrix tabulate(Index rows, Index cols, auto valueAt) {
  return Matrix::NullaryExpr(rows, cols,
                             [&](Index r, Index c) { return static_cast<double>(valueAt(r, c)); });
}

Matrix integersIn(Rows16& draw, Index rows, Index cols, Index least, Index most) {
  std::uniform_int_distribution<Index> integers(least, most);
  return tabulate(rows, cols, [&](Index, Index) { return integers(draw.random); });
}

TEST_P(Words, TakePartners) {
  const Operation swaps = define({.name = "swaps",
                                  .operands = {{.name = "y", .written = true}},
                                  .constants = {{"width", 2, 2, 1024}, {"mask", 1, 1, 1023}},
                                  .partnerGroupSize = "width"},
                                 {"total"}, R"(
    const auto other = partner<Row::mask>(row.x + 1);
    const auto total = sum(other * (row.col % 3));
    row.total = total;
    row.y = partner<Row::width / 2>(other - row.x) + total;
  )");
  underEachCover([&](const Rows16& draw) {
    const Matrix& x = draw.rows;
    const int bits = draw.schedule.layout ? draw.schedule.layout->getOutDimSizeLog2("col") + 1 : 10;
    const int width = 1 << std::clamp(bits - drawBetween(0, 3), 1, 10);
    const int mask = drawBetween(1, width - 1);
    RC_LOG() << "mask " << mask << " of " << width << "\n";
    const auto partners = [&](const Matrix& of, int by) {
      return tabulate(x.rows(), x.cols(),
                      [&](Index r, Index c) { return (c ^ by) < x.cols() ? of(r, c ^ by) : 0; });
    };
    const Matrix other = partners(x.array() + 1, mask);
    const Eigen::VectorXd total = other * tabulate(x.cols(), 1, [](Index c, Index) { return c % 3; });
    expectOutputs(swaps, draw, {{"width", width}, {"mask", mask}},
                  {{"total", total}, {"y", partners(other - x, width / 2).colwise() + total}});
  });
}

TEST_P(Words, Gather) {
  const Operation takes =
      define({.name = "takes",
              .operands = {{.name = "table", .per = Per::table},
                           {.name = "lists", .per = Per::lookup},
                           {.name = "shared", .per = Per::lookup},
                           {.name = "absent", .per = Per::table, .optional = true, .fallback = 2},
                           {.name = "entry", .per = Per::row, .types = Types::indices},
                           {.name = "places", .types = Types::indices},
                           {.name = "y", .written = true}}},
             {"total", "own"}, R"(
    const auto taken = gather(row.table, row.entry) * gather(row.absent, row.entry);
    row.total = sum(taken + gather(row.lists, row.places));
    row.own = gather(row.lists, row.entry);
    row.y = taken - gather(row.shared, row.places);
  )");
  underEachCover([&](Rows16 draw) {
    const Index rows = draw.rows.rows();
    const Index cols = draw.rows.cols();
    const Matrix table = draw.noise(5, std::array<Index, 4>{cols, 8, 24, 3}.at(drawBetween(0, 3)));
    const Matrix lists = draw.noise(rows, 7);
    const Matrix shared = draw.noise(1, 4);
    const Matrix entry = integersIn(draw, rows, 1, -1, 7);
    const Matrix places = integersIn(draw, rows, cols, -1, 7);
    const auto at = [](const Matrix& from, auto row, auto col) {
      const auto r = static_cast<Index>(row);
      const auto c = static_cast<Index>(col);
      return r >= 0 && r < from.rows() && c >= 0 && c < from.cols() ? from(r, c) : 0;
    };
    const Matrix taken =
        2 * tabulate(rows, cols, [&](Index r, Index c) { return at(table, entry(r, 0), c % table.cols()); });
    const Matrix listed = tabulate(rows, cols, [&](Index r, Index c) { return at(lists, r, places(r, c)); });
    const DeviceBuffer halves = upload(device(), table.cast<Eigen::half>());
    const DeviceBuffer list = draw.put<float>(shared);
    expectOutputs(
        takes, draw,
        {{"table", TensorView(halves.data(), DType::f16, {table.rows(), table.cols()})},
         {"lists", draw.put<float>(lists)},
         {"shared", TensorView(list.data(), DType::f32, {4})},
         {"entry", draw.put<int>(entry)},
         {"places", draw.put<std::int64_t>(places)}},
        {{"total", (taken + listed).rowwise().sum()},
         {"own", tabulate(rows, 1, [&](Index r, Index) { return at(lists, r, entry(r, 0)); })},
         {"y", taken - tabulate(rows, cols, [&](Index r, Index c) { return at(shared, 0, places(r, c)); })}});
  });
}

/// Philox4x32-10, as its paper gives it.
std::array<std::uint32_t, 4> philoxOf(std::array<std::uint32_t, 4> counter,
                                      std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t a = std::uint64_t{0xd2511f53} * counter[0];
    const std::uint64_t b = std::uint64_t{0xcd9e8d57} * counter[2];
    counter = {static_cast<std::uint32_t>(b >> 32) ^ counter[1] ^ key[0], static_cast<std::uint32_t>(b),
               static_cast<std::uint32_t>(a >> 32) ^ counter[3] ^ key[1], static_cast<std::uint32_t>(a)};
    key = {key[0] + 0x9e3779b9, key[1] + 0xbb67ae85};
  }
  return counter;
}

TEST_P(Words, DrawTheSameNumbersUnderEverySchedule) {
  ASSERT_EQ(philoxOf({}, {})[0], 0x6627e8d5);  // The published answer.
  const Operation draws = define({.name = "draws",
                                  .operands = {{.name = "y", .written = true}},
                                  .numbers = {{"seed", 0, Range::whole}},
                                  .usesRowIndex = true},
                                 {"greatest", "place"}, R"(
    const auto numbers = row.random(row.seed);
    row.greatest = max(numbers);
    row.place = row.index();
    row.y = numbers;
  )");
  underEachCover([&](const Rows16& draw) {
    const Matrix numbers = tabulate(draw.rows.rows(), draw.rows.cols(), [](Index r, Index c) {
      const auto words =
          philoxOf({static_cast<std::uint32_t>(c / 4), 0, static_cast<std::uint32_t>(r), 0}, {7, 0x80000001});
      return (words.at(c % 4) >> 9) * 0x1p-23;
    });
    expectOutputs(draws, draw, {{"seed", std::uint64_t{0x8000000100000007}}},
                  {{"y", numbers},
                   {"greatest", numbers.rowwise().maxCoeff()},
                   {"place", tabulate(numbers.rows(), 1, [](Index r, Index) { return r; })}});
  });
}

constexpr std::array kE2m1{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};

/// The nearest code, and of two the even one.
int e2m1Of(double x) {
  int code = 0;
  for (int next = 1; next < 8; ++next) {
    const double nearer = std::abs(std::abs(x) - kE2m1.at(code)) - std::abs(std::abs(x) - kE2m1.at(next));
    if (nearer > 0 || (nearer == 0 && next % 2 == 0)) code = next;
  }
  return code + (std::signbit(x) ? 8 : 0);
}

TEST_P(Words, PackAndUnpackE2m1) {
  const Operation repacks({.name = "repacks",
                           .operands = {{.name = "codes", .types = Types::e2m1x2},
                                        {.name = "x"},
                                        {.name = "y", .written = true},
                                        {.name = "packed", .types = Types::e2m1x2, .written = true},
                                        {.name = "least", .per = Per::row, .written = true}},
                           .code = R"(
    template <class Row>
    XL_FN void repacks(Row& row) {
      row.least = min(row.codes) + pick(row.codes, 1);
      store(into(row.y, row.codes + cast<f4e2m1fn>(row.x)), into(row.packed, row.x));
    })"});
  underEachCover([&](Rows16 draw) {
    const Matrix x = draw.noise(draw.rows.rows(), roundUp(draw.rows.cols(), 2));
    const Matrix bytes = integersIn(draw, x.rows(), x.cols() / 2, 0, 255);
    const auto valueOf = [](int code) { return (code < 8 ? 1 : -1) * kE2m1.at(code % 8); };
    const Matrix given = tabulate(x.rows(), x.cols(), [&](Index r, Index c) {
      return valueOf(static_cast<int>(bytes(r, c / 2)) >> c % 2 * 4 & 15);
    });
    const auto view = [&](const DeviceBuffer& buffer, Index cols) {
      return TensorView(buffer.data(), buffer.dtype(), draw.shapeWith(cols));
    };
    const DeviceBuffer y = draw.put<float>(x);
    const DeviceBuffer packed = draw.put<std::uint8_t>(bytes);
    const DeviceBuffer least = draw.put<float>(x.col(0));
    repacks(device(),
            {{"codes", view(draw.put<std::uint8_t>(bytes), bytes.cols())},
             {"x", view(draw.put<Eigen::bfloat16>(x), x.cols())},
             {"y", view(y, x.cols())},
             {"packed", view(packed, bytes.cols())},
             {"least", least}},
            {.axes = Axes{draw.axis}, .schedule = draw.schedule});
    RC_ASSERT(isNear(draw.fetch<float>(y),
                     given + x.unaryExpr([&](double each) { return valueOf(e2m1Of(each)); }), 0));
    RC_ASSERT(isNear(draw.fetch<float>(least), given.rowwise().minCoeff() + given.col(1), 0));
    RC_ASSERT(
        isNear(draw.fetch<std::uint8_t>(packed),
               tabulate(x.rows(), bytes.cols(),
                        [&](Index r, Index c) { return e2m1Of(x(r, 2 * c)) + 16 * e2m1Of(x(r, 2 * c + 1)); }),
               0));
  });
}

TEST_P(Words, ReduceFloatsThatHaveNoInfinityOrNoZero) {
  const Operation reads = define({.name = "reads", .operands = {{.name = "small"}, {.name = "scales"}}},
                                 {"greatest", "total", "bits"}, R"(
    const auto [greatest, total, bits] = together(maxOf(row.small), sumOf(row.scales), sumOf(bitcast<u8, f8e4m3fn>(row.small)));
    row.greatest = greatest, row.total = total * 0x1p127, row.bits = bits;
  )");
  underEachCover([&](Rows16 draw) {
    // The codes from 0xb8 on are -1, -1.125 and so on, and the e8m0 codes from 0 on are 2^-127, 2^-126 and so
    // on.
    const Matrix steps = integersIn(draw, draw.rows.rows(), draw.rows.cols(), 0, 7);
    const DeviceBuffer small = draw.put<std::uint8_t>(steps.array() + 0xb8);
    const DeviceBuffer scales = draw.put<std::uint8_t>(steps);
    const Dims shape = draw.shapeWith(steps.cols());
    expectOutputs(reads, draw,
                  {{"small", TensorView(small.data(), DType::f8e4m3fn, shape)},
                   {"scales", TensorView(scales.data(), DType::f8e8m0fnu, shape)}},
                  {{"greatest", -1 - steps.rowwise().minCoeff().array() / 8},
                   {"total", Eigen::pow(2.0, steps.array()).rowwise().sum()},
                   {"bits", (steps.array() + 0xb8).rowwise().sum()}});
  });
}

Operation sumsInSets() {
  return define({.name = "sets",
                 .operands = {{.name = "some", .per = Per::column, .written = true},
                              {.name = "all", .per = Per::column, .written = true, .optional = true}}},
                {}, R"(
    const auto below = max(row.x) - row.x;
    store(into(row.some, sumOverRows(below)), into(row.all, sumOverRows(row.x)));
  )");
}

TEST_P(Words, SumOverSomeOfTheRows) {
  const Operation sums = sumsInSets();
  underEachCover([&](Rows16 draw) {
    if (draw.schedule.fit == Fit::anyLength) draw.schedule.fit = Fit::exact;
    const Index cols = draw.rows.cols();
    const Index outer = drawBetween(1, 5);
    const Index inner = draw.rows.rows();
    const bool keepsOuter = drawBetween(0, 2) > 0;
    const Matrix x = draw.noise(outer * inner, cols);
    Matrix wanted = Matrix::Zero(keepsOuter ? outer : inner, cols);
    for (Index r = 0; r < x.rows(); ++r)
      wanted.row(keepsOuter ? r / inner : r % inner).array() += x.row(r).maxCoeff() - x.row(r).array();
    const auto view = [&](const DeviceBuffer& buffer, Index first, Index second) {
      return TensorView(buffer.data(), buffer.dtype(),
                        draw.axis == 1 ? Dims{first, second, cols} : Dims{cols, first, second});
    };
    const DeviceBuffer some = draw.put<float>(wanted.array() - 777);
    const DeviceBuffer all = draw.put<float>(x.row(0));
    sums(device(),
         {{"x", view(draw.put<Eigen::bfloat16>(x), outer, inner)},
          {"some", view(some, keepsOuter ? outer : 1, keepsOuter ? 1 : inner)},
          {"all", TensorView(all.data(), DType::f32, {cols})}},
         {.axes = Axes{2 * draw.axis}, .schedule = draw.schedule});
    RC_ASSERT(isNear(draw.fetch<float>(some), wanted, 0));
    RC_ASSERT(isNear(draw.fetch<float>(all), x.colwise().sum(), 0));
  });
}

TEST_P(Words, SumOverNoRowsOfEachSet) {
  const DeviceBuffer some = upload(device(), Matrix::Ones(3, 5).cast<float>());
  sumsInSets()(device(), {{"x", TensorView(nullptr, DType::f32, {3, 0, 5})},
                          {"some", TensorView(some.data(), DType::f32, {3, 1, 5})}});
  EXPECT_TRUE(download<float>(some).isZero());
  sumsInSets()(device(), {{"x", TensorView(nullptr, DType::f32, {0, 3, 5})},
                          {"some", TensorView(nullptr, DType::f32, {0, 1, 5})}});
}

TEST(WordsRefuse, ShapesThatMakeNoSense) {
  const Context context = Context::host();
  const auto view = [](DType type, const Dims& shape) { return TensorView(nullptr, type, shape); };
  const TensorView x = view(DType::f32, {2, 3, 5});
  const auto planWith = [&](OperandSpec operand, const TensorView& tensor) {
    operand.name = "other";
    define({.name = "any", .operands = {operand}}, {"y"}, "")
        .plan(context, {{"x", x}, {"other", tensor}, {"y", view(DType::f32, {2, 3})}});
  };
  EXPECT_REFUSED(planWith({.per = Per::table}, x), "must have 2 dims");
  EXPECT_REFUSED(planWith({.per = Per::lookup}, view(DType::f32, {3, 3, 9})), "the lookup `other` has shape");
  EXPECT_REFUSED(planWith({.per = Per::table, .written = true}, x), "cannot be written");
  EXPECT_REFUSED(planWith({.types = Types::e2m1x2}, view(DType::u8, {2, 3, 2})), "needs an even extent");
  EXPECT_REFUSED(planWith({.types = Types::e2m1x2}, x), "two e2m1 in each byte");
  EXPECT_REFUSED(planWith({.per = Per::column, .written = true}, view(DType::f32, {2, 1, 1})),
                 "must have shape");
  EXPECT_REFUSED(
      sumsInSets().plan(
          context, {{"x", x}, {"some", view(DType::f32, {2, 1, 5})}, {"all", view(DType::f32, {1, 3, 5})}}),
      "must keep the same dims");
  EXPECT_REFUSED(planSoftmax(context, x, view(DType::f8e8m0fnu, x.shape())), "does not take");
}

}  // namespace
}  // namespace xorlane::test
