// Tests the row language's arithmetic on the host, and that the same bodies compile for GPUs.
#include <gmock/gmock.h>

#include <cmath>

#include "jit/system.h"
#include "support/devices.h"

namespace xorlane::test {
namespace {

using testing::ElementsAre;

Operation operationOf(const std::string& statements, int stages = 4) {
  return Operation(
      {.name = "values",
       .operands = {{.name = "x", .types = Types::any},
                    {.name = "y", .types = Types::any, .written = true},
                    {.name = "none", .types = Types::any, .optional = true}},
       .numbers = {{"half", 0.5}},
       .constants = {{"three", 3, 0, 3}},
       .code =
           "XL_FN f32 twice(f32 x) { return 2 * x; }\ntemplate <class Row> XL_FN void values(Row& row) {" +
           statements + "}",
       .stages = stages});
}

void compileForGpus(const Operation& operation, const TensorView& x, const TensorView& y) {
  for (const char* target : {"sm_90", "gfx942"}) {
    const auto compiler = openCompilerOrSkip(target);
    if (!compiler) continue;
    EXPECT_FALSE(operation.plan(*compiler, {{"x", x}, {"y", y}}).source().empty());
  }
}

template <class Out, class In>
std::vector<Out> evaluate(const std::string& statements, std::vector<In> input, int stages = 4) {
  std::vector<Out> output(input.size());
  const TensorView x(input.data(), {std::ssize(input)});
  const TensorView y(output.data(), {std::ssize(output)});
  const Operation operation = operationOf(statements, stages);
  operation(Context::host(), {{"x", x}, {"y", y}});
  if (environment("XORLANE_REQUIRE_COMPILERS")) compileForGpus(operation, x, y);
  return output;
}

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr int kLeastInt = std::numeric_limits<int>::min();

TEST(Values, MixWithPlainNumbers) {
  EXPECT_THAT(
      evaluate<float>(
          "row.y = row.x * rsqrt(row.cols) + pow(2, Row::three) + max(row.half, 0) + fmin(row.half, 1.0) + "
          "map([](auto v) { return max(v, 0) + isnan(v); }, row.x) + map(twice, +row.x);",
          std::vector<float>{-2, 0, 2, 4}),
      ElementsAre(4, 9, 16, 23));
  EXPECT_THAT(evaluate<float>("row.y = 0;", std::vector<float>{1}), ElementsAre(0));
}

TEST(Values, AreClassifiedAndClamped) {
  EXPECT_THAT(
      evaluate<float>(
          "row.y = where(isfinite(row.x), clamp(round(row.x), -2, 2), isnan(row.x) + 7 * isinf(row.x));",
          std::vector<float>{-5, 0.5, -kInf, std::nanf("")}),
      ElementsAre(-2, 1, 7, 1));
}

TEST(Values, SaturateOnTheirWayToIntegers) {
  EXPECT_THAT(evaluate<std::int8_t>("row.y = row.x;", std::vector<float>{-1.9F, 300, -kInf, std::nanf("")}),
              ElementsAre(-1, 127, -128, 0));
}

TEST(Values, ThatAreIntegersDivideByAnythingAndStayExact) {
  EXPECT_THAT(evaluate<int>("row.y = row.x / (row.col - 1) + row.x % (row.col - 1) + row.none;",
                            std::vector{kLeastInt, 5, 16777217}),
              ElementsAre(kLeastInt, 0, 16777217));
}

TEST(Values, ThatAreIntegersMeetByValueAndSaturate) {
  constexpr const char* kOneForEachColumn = R"(
    const auto u = cast<u64>(row.x);
    const auto pick = [&](int col, const auto& value) { return where(row.col == col, cast<i64>(value), 0); };
    row.y = pick(0, u > -1 && cast<u32>(row.x) != -1) + pick(1, max(u, -1)) + pick(2, min(u, -1)) +
            pick(3, where(u > 9, u, -2)) + pick(4, u / -2 + -7 % u) + pick(5, row.x >> 32) + pick(6, row.x << -1) +
            pick(7, row.x >> u64{40}) + pick(8, cast<i8>(row.x)) + pick(9, wrap<i8>(row.x)) + pick(10, u) +
            pick(11, abs(row.x) == -row.x) + pick(12, row.x);
  )";
  EXPECT_THAT(evaluate<std::int8_t>(kOneForEachColumn,
                                    std::vector{1, 3, 3, 3, 4, 256, 1, -8, 300, 300, -1, kLeastInt, -300}),
              ElementsAre(1, 3, -1, -2, -5, 0, 0, -1, 127, 44, 0, 1, -128));
}

/// `y0` is the input, and each later y is `step` with the one before it in the place of `@`.
std::string repeated(const std::string& step, int times) {
  std::string statements = "const auto y0 = row.x;";
  for (int i = 1; i <= times; ++i) {
    std::string own = step;
    while (own.find('@') != std::string::npos) own.replace(own.find('@'), 1, "y" + std::to_string(i - 1));
    statements += "const auto y" + std::to_string(i) + " = " + own + ";";
  }
  return statements;
}

TEST(Values, CompileForGpusHoweverDeeplyTheyNest) {
  const std::string polynomial = repeated("@ * row.x + 1", 30) + "row.y = y30;";
  EXPECT_THAT(evaluate<float>(polynomial, std::vector<float>{0, 1, -1}), ElementsAre(1, 31, -1));
  const TensorView rows = Rows{DType::f32, 64, 4}.view();
  if (!environment("XORLANE_REQUIRE_COMPILERS")) compileForGpus(operationOf(polynomial), rows, rows);
}

TEST(Values, MayHaveMoreStepsThanACompilerNests) {
  EXPECT_THAT(evaluate<float>(repeated("-@", 221) + "row.y = y221;", std::vector<float>{3}), ElementsAre(-3));
}

TEST(Values, ThatDoubleWithEachRoundAreRefusedWithTheWayOut) {
  const Operation hash =
      operationOf(repeated("(@ ^ @ >> 16) * 0x45d9f3bu", 20) + "row.y = y20 + sum(y19 & 1);");
  const TensorView rows = Rows{DType::u32, 64, 4}.view();
  const auto expectRefused = [&](const Context& context) {
    const auto plan = [&] { return hash.plan(context, {{"x", rows}, {"y", rows}}); };
    const auto lengthOf = [](const std::string& message) { return message.size(); };
    EXPECT_THAT(plan,
                testing::ThrowsMessage<CompileError>(testing::AllOf(
                    testing::HasSubstr("in one map()"), testing::ResultOf(lengthOf, testing::Lt(20000U)))));
  };
  expectRefused(Context::host());
  for (const char* target : {"sm_90", "gfx942"}) {
    if (const auto compiler = openCompilerOrSkip(target)) expectRefused(*compiler);
  }
}

TEST(Values, ThatDoubleWithEachRoundMayGoOnInAMap) {
  constexpr const char* kInOneMap = R"(
    const auto hashed = map([](u32 h) {
      for (int round = 9; round < 20; ++round) h = (h ^ h >> 16) * 0x45d9f3bu;
      return h;
    }, y9);
    row.y = hashed;
  )";
  std::uint32_t wanted = 7;
  for (int round = 0; round < 20; ++round) wanted = (wanted ^ wanted >> 16) * 0x45d9f3bU;
  std::array<std::uint32_t, 2> memory{7, 0};
  operationOf(repeated("(@ ^ @ >> 16) * 0x45d9f3bu", 9) + kInOneMap)(
      Context::host(), {{"x", TensorView(memory.data(), {1})}, {"y", TensorView(&memory[1], {1})}});
  EXPECT_EQ(memory[1], wanted);
}

TEST(Values, ThatAreDeepMixWithAllOthers) {
  const std::string deep =
      "const auto most = max(row.x);" +
      repeated("where(row.col > 0, i64{1} + cast<i32>(most - @), row.half)", 6) +
      "row.y = map([k = row.half](f32 a, f32 b) { return a + k * b; }, y6, y5) + sum(y6 > 1);";
  EXPECT_THAT(evaluate<float>(deep, std::vector<float>{1, 2, 5}), ElementsAre(2.75, 6, 7.5));
}

TEST(Values, AreFoldedInTheTypeThatIsCombined) {
  EXPECT_THAT(evaluate<float>("row.y = fold(row.x > 0, 0, [](int a, int b) { return a + b; }) + "
                              "10 * fold(row.x, 0, [](f64 a, f64 b) { return a + b; });",
                              std::vector<float>{1e8, 1, -1e8, 1}),
              testing::Each(23));
}

TEST(Values, OutsideTheRowCountForNoVerbInAnyOrder) {
  EXPECT_THAT(evaluate<float>(R"(
    const auto [most, total, least, squares] = together(maxOf(row.x), sumOf(row.x), argminOf(row.x), dotOf(row.x, row.x));
    const auto again = max(row.x);
    row.y = most + total + least + squares + again + mean(row.x);
  )",
                              std::vector<float>{-1, -3, -2}),
              testing::Each(-1 - 6 + 1 + 14 - 1 - 2));
}

TEST(Values, MayBeStructs) {
  EXPECT_THAT(evaluate<float>(R"(
    struct Span { f32 low, high; };
    const auto span = fold(map([](f32 x) { return Span{x, x}; }, row.x), Span{kInfinity, -kInfinity},
                           [](Span a, Span b) { return Span{fmin(a.low, b.low), fmax(a.high, b.high)}; });
    row.y = map([](Span all) { return all.high - all.low; }, span);
  )",
                              std::vector<float>{3, 9, 2}),
              testing::Each(7));
}

constexpr const char* kBisection = R"(
  auto low = min(row.x), width = max(row.x) - low;
  for (int i = 0; i < 32; ++i) {
    width /= 2;
    low += where(count(row.x >= low + width) >= 3, width, 0);
  }
  row.y = row.x >= low;
)";

TEST(Values, ByRowMayChangeInALoopOfStages) {
  EXPECT_THAT(evaluate<int>(kBisection, std::vector<float>{5, 1, 9, 7, 2}, 34), ElementsAre(1, 0, 1, 1, 0));
}

TEST(Values, CompilesHoweverLittleIsUnrolledOrInlined) {
  const TensorView longRows = Rows{DType::bf16, 200003, 4}.view();
  compileForGpus(operationOf(kBisection, 34), longRows, longRows);
  const TensorView wide = Rows{DType::f64, 9001, 3}.view();
  compileForGpus(operationOf("row.y = tanh(row.x) * tanh(row.x + 1) * tanh(row.x + 2);"), wide, wide);
}

}  // namespace
}  // namespace xorlane::test
