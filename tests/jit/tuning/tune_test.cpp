// The tuner and its table. No test depends on which schedule is faster.
#include <cmath>
#include <ctime>

#include "codegen/schedule/neighbours.h"
#include "jit/call/summary.h"
#include "jit/json/text.h"
#include "jit/tuning/elements.h"
#include "jit/tuning/timing_harness.h"
#include "support/cache.h"
#include "support/scoped_variable.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

class Tables : public WithCache {
 protected:
  static constexpr const char* kStored = XORLANE_TEST_DATA "/stored/format-1.tuning.json";
  static Context tunedBy(const std::filesystem::path& table) { return Context::host({}, {.tuning = table}); }
  static bool isTuned(const Plan& plan) {
    return plan.explain().find("from the tuning table") != std::string::npos;
  }
  static Plan plan(const Context& context, const SoftmaxOptions& options = {}, std::int64_t rows = 7) {
    return planSoftmax(context, {.cols = 40, .rows = rows}, options);
  }
  std::filesystem::path table() const { return root() / "table.json"; }
  Context edited(std::string_view from, std::string_view to, ContextOptions options = {}) const {
    std::string text = readFile(kStored);
    writeFile(table(), text.replace(text.find(from), from.size(), to));
    options.tuning = table();
    return Context::host({}, options);
  }
};

TEST_F(Tables, ChooseTheScheduleOfCallsThatLeaveItOpen) {
  const Context context = tunedBy(kStored);
  EXPECT_TRUE(isTuned(plan(context)));
  EXPECT_EQ(plan(context).schedule().repeats, 5);
  EXPECT_TRUE(isTuned(plan(context, {}, 8)));
  const DeviceBuffer x = upload(context, RowMajorMatrix<float>::Zero(7, 40));
  softmax(context, x, x);
  EXPECT_TRUE(download<float>(x).isConstant(1.0F / 40));
  EXPECT_FALSE(isTuned(plan(context, {}, 9)));
  EXPECT_FALSE(isTuned(plan(context, {.schedule = {.repeats = 1}})));
}

TEST_F(Tables, NeverReachABatchInvariantCall) {
  const SoftmaxOptions invariant{.batchInvariant = true};
  // A batch-invariant call is scheduled for this row count.
  const Context context = edited("rows=8", "rows=262144");
  EXPECT_TRUE(isTuned(plan(context, {}, 262144)));
  EXPECT_EQ(plan(context, invariant, 262144).source(), plan(tunedBy(""), invariant).source());
}

TEST_F(Tables, ComeFromTheEnvironmentForTheirOwnArchitecture) {
  const ScopedVariable named("XORLANE_TUNING", kStored);
  EXPECT_TRUE(isTuned(plan(Context::host())));
  EXPECT_FALSE(isTuned(plan(tunedBy(""))));
  EXPECT_FALSE(isTuned(plan(Context::host(Target::parse("sm_80")))));
  EXPECT_REFUSED(Context::host(Target::parse("sm_80"), {.tuning = kStored}),
                 R"(for "sm_90", but this is sm_80)");
}

TEST_F(Tables, TravelInABundle) {
  tunedBy(kStored).writeBundle(root() / "bundle", [](const Context& rehearsal) { plan(rehearsal); });
  EXPECT_TRUE(isTuned(plan(Context::host({}, {.bundle = root() / "bundle"}))));
}

TEST_F(Tables, GiveWayWhereTheirScheduleDoesNotFit) {
  EXPECT_FALSE(isTuned(plan(edited(R"("repeats": 5)", R"("repeats": 5000)"))));
}

TEST_F(Tables, NameTheirMistakes) {
  EXPECT_TRUE(isTuned(plan(edited("{\n", "\xEF\xBB\xBF{\r\n"))));
  EXPECT_REFUSED(tunedBy(table() / "none"), "cannot read");
  EXPECT_REFUSED(edited("repeats", "repeat"),
                 "`schedules`[0]: `schedule` has no field `repeat`; it has strategy");
  EXPECT_REFUSED(edited(R"("repeats": 5)", R"("repeats": 5e10)"), "`repeats` must be a whole number");
  EXPECT_REFUSED(edited("{register", "{{register"), "`layout`");
  EXPECT_REFUSED(edited(R"(tuning": 1)", R"(tuning": 2)"), "format 2, but this xorlane reads 1");
  EXPECT_REFUSED(edited("xorlane-tuning", "other"), "no tuning table");
  EXPECT_REFUSED(edited(R"("sm_90",)", R"("sm_90")"), "line 4");
  EXPECT_REFUSED(edited(R"("sm_90")", std::string(1 << 20, '[')), "nested more than 16 deep");
  EXPECT_REFUSED(tunedBy("/dev/zero"), "16 MiB");
}

TEST_F(Tables, RefuseAnEntryThatNoCallCanMatch) {
  const std::vector<std::array<std::string, 3>> mistakes{
      {"softmax rows", " softmax rows", "stray space"},
      {"8 cols", "8  cols", "stray space"},
      {"1]\",", "1] \",", "stray space"},
      {"softmax rows", "softmax\\trows", "is not a C++ identifier"},
      {"[40,1]", "[40, 1]", "the strides of `input` have no closing bracket"},
      {"rows=8", "rows=7", "7 rows are written rows=8"},
      {"rows=8", "rows=2097152", "written rows=1048576"},
      {"rows=8", "row=8", "`row` is unknown"},
      {"rows=8 ", "", "it needs `rows`"},
      {"rows=8 cols=40", "cols=40 rows=8", "must be written \"softmax rows=8 cols=40 input"},
      {"cols=40", "cols=040", "must be written"},
      {"cols=40", "cols=4O", "`cols` has \"4O\" where a whole number"},
      {"input=f32", "input=float32", "`input` has the unknown type \"float32\""},
      {"[40,1]", "[40]", "`input` needs 2 strides"},
      {"[40,1]", "[40,1]+4", "`input` can start 0 to 3 elements"},
      {"output=", "input=", "`input` is given twice"},
      {"1]\",", "1] dependent\",", "neither `name=value` nor `dependentLaunch`"}};
  for (const auto& [from, to, cause] : mistakes) {
    EXPECT_REFUSED(edited(from, to), cause);
    EXPECT_REFUSED(edited(from, to), "table.json: `schedules`[0], \"");
  }
  EXPECT_REFUSED(edited("[\n", R"([{"problem": "softmax rows=8 cols=40 input=f32[40,1] output=f32[40,1]"},)"),
                 "`schedules`[0] has the same problem, with another schedule");
  EXPECT_REFUSED(edited(R"("target")", R"("schedules": [], "target")"), "has the field `schedules` twice");
  EXPECT_REFUSED(edited("sm_90", "sm90"), "is for \"sm90\"");
  const ScopedVariable named("XORLANE_TUNING", table());
  EXPECT_REFUSED(Context::host(), "is for \"sm90\"");
}

TEST_F(Tables, TellOfAnEntryThatOnlyAnOperationOfYourOwnCouldMatch) {
  std::string told;
  const auto open = [&](std::string_view from, std::string_view to) {
    told.clear();
    return edited(from, to, {.log = [&](std::string_view line) { told += line; }});
  };
  const std::vector<std::array<std::string, 3>> mistakes{
      {"softmax", "sofmax", "no operation `sofmax`; the nearest name is `softmax`"},
      {"softmax", "log_softmax", "the nearest name is `logSoftmax`"},
      {"softmax", "topK", "topK needs the operand `indices`"},
      {"input=", "inptu=", "softmax has no operand `inptu`; it has input"},
      {"input=f32", "input=i32", "takes a float type as `input`, not i32"},
      {"cols=40", "cols=40 k=2", "has no `k`"},
      {"1]\",", "1] divides=1\",", "has no constant `divides`"},
      {"1]\",", "1] dividesByScales=0\",", "by default"}};
  for (const auto& [from, to, cause] : mistakes) {
    open(from, to);
    EXPECT_THAT(told, testing::AllOf(testing::HasSubstr("`schedules`[0], "), testing::HasSubstr(cause)));
  }
  open(R"("problem": "softmax)", R"("own": true, "problem": "softmax2)");
  EXPECT_EQ(told, "");

  // This operation has a built-in's name, and is defined after the table is read.
  const auto planOwn = [](const Context& context) {
    const Operation own({.name = "softmax",
                         .operands = {{.name = "x"}, {.name = "y", .written = true}},
                         .code = "template <class Row> XL_FN void softmax(Row& row) { row.y = row.x; }"});
    const TensorView x = Rows{.cols = 40, .rows = 8}.view();
    const auto call = [&](const Context& on) { own.plan(on, {{"x", x}, {"y", x}}); };
    return rehearse(context, call)->requests.at(0).program.explanation;
  };
  EXPECT_THAT(planOwn(open("input=f32[40,1] output", "x=f32[40,1] y")),
              testing::HasSubstr("from the tuning table"));
  EXPECT_EQ(told, "");
  planOwn(open("input=f32[40,1] output", "x=f32[40,1] z"));
  EXPECT_THAT(told, testing::HasSubstr("softmax has no operand `z`; it has x, y"));
}

TEST_F(Tables, TakeEveryEntryThatTheTunerWrites) {
  const auto view = [](DType type, const Dims& shape, const Dims& strides = {}) {
    return TensorView(nullptr, type, shape, strides);
  };
  const auto rehearsal = rehearse(Context::host(), [&](const Context& on) {
    const TensorView x = view(DType::bf16, {3, 5, 40}, {-1000, 41, 1});
    planSoftmax(on, x, view(DType::f32, {3, 5, 40}), {.causal = true, .schedule = {.dependentLaunch = true}});
    planTopK(on, {.cols = 100, .k = 5, .rows = 1 << 21}, {.largest = false});
    planSample(on, x, view(DType::i32, {3, 5}), {.seed = view(DType::i64, {3, 5}), .joint = true});
    planReduce(on, Reduction::sum, x, view(DType::f32, {}), {.axes = kAllAxes});
    planCrossEntropy(on, x, view(DType::i64, {3, 5}), view(DType::f32, {3, 5}), {.softcap = 1000});
  });
  TuningTable written{"sm_90"};
  for (const RecordedCall& recorded : rehearsal->calls)
    written.schedules.push_back({CallSummary::of(recorded.problem, recorded.schedule).text()});
  written.write(table());
  const TuningTable read = TuningTable::read(table());
  EXPECT_EQ(read.schedules.size(), 5);
  EXPECT_THAT(read.suspectEntries(table()), testing::IsEmpty());
}

TEST(Json, TakesTimeLinearInTheLengthOfAList) {
  const auto timeFor = [](int count) {
    std::string text = R"({"numbers": [{})";
    for (int i = 1; i < count; ++i) text += ",{}";
    const std::clock_t start = std::clock();
    EXPECT_EQ(specFromJson(text + "]}").numbers.size(), count);
    return std::clock() - start;
  };
  // Quadratic time would give a factor of 400.
  EXPECT_LT(timeFor(20000), 80 * timeFor(1000));
}

using Tuner = Tables;

TEST_F(Tuner, KeepsWhatTheTableHadAndLeavesInvariantCallsAlone) {
  std::filesystem::copy_file(kStored, table());
  const Context context = Context::host();
  const auto calls = [](const Context& rehearsal) {
    plan(rehearsal, {.batchInvariant = true});
    plan(rehearsal, {.schedule = {.fit = Fit::anyLength}});
    planSoftmax(rehearsal, {.cols = 3, .rows = 1});
  };
  struct Stop {};
  std::vector<Tuning> seen;
  const auto stopAtTheFirstTime = [&](const Tuning& state) {
    if (seen.emplace_back(state).before > 0) throw Stop();
  };
  EXPECT_THROW(tune(context, table(), calls, stopAtTheFirstTime), Stop);
  ASSERT_EQ(seen.size(), 3);
  EXPECT_THAT(seen[0].leftAlone, testing::HasSubstr("batch-invariant"));
  EXPECT_THAT(seen[1].leftAlone, testing::HasSubstr("any length"));
  EXPECT_EQ(readFile(table()), readFile(kStored));

  writeFile(table(), "my notes");
  EXPECT_REFUSED(tune(context, table(), calls), "not JSON");
  EXPECT_EQ(readFile(table()), "my notes");
  context.freeze();
  EXPECT_FAILS_WITH(FrozenError, tune(context, table(), calls), "frozen");
}

RecordedCall recordedCallOf(const Context& context, const std::function<void(const Context&)>& call) {
  return rehearse(context, call)->calls.at(0);
}

TEST(Neighbours, AreManyAndEachIsItsOwnSchedule) {
  const Context context = Context::host(Target::parse("sm_90"));
  const std::array<std::function<void(const Context&)>, 4> calls{
      [](const Context& on) { planSoftmax(on, {.dtype = DType::bf16, .cols = 4099}); },
      [](const Context& on) { planTopK(on, {.cols = 128256, .k = 20, .rows = 8}); },
      [](const Context& on) {
        planSample(on, Rows{.cols = 32000, .rows = 4}.view(), {nullptr, DType::i32, {4}});
      },
      [](const Context& on) {
        planReduce(on, Reduction::sum, Rows{.cols = 512}.view(), {nullptr, DType::f32, {512}},
                   {.axes = Axes{0}});
      }};
  for (const auto& call : calls) {
    const Problem problem = recordedCallOf(context, call).problem;
    const std::vector<Program> near =
        neighboursOf(generate(problem, context.target(), {}), problem, context.target());
    EXPECT_THAT(near.size(), testing::AllOf(testing::Ge(10), testing::Le(50))) << problem.describe();
    for (const Program& each : near)
      EXPECT_TRUE(generate(problem, context.target(), each.schedule).source == each.source)
          << each.explanation;
  }
}

TEST(TimingHarness, TellsAWrongKernelFromAnotherOrderOfSumming) {
  const Context context = Context::host();
  Runtime& runtime = runtimeOf(context);
  const auto reducing = [&](Reduction reduction) {
    const TensorView backwards(nullptr, DType::f32, {5, 300}, {-301, 1});
    return recordedCallOf(context, [&](const Context& on) {
      planReduce(on, reduction, backwards, {nullptr, DType::f32, {5}});
    });
  };
  const RecordedCall sum = reducing(Reduction::sum);
  TimingHarness bench(context, sum);
  const auto resultsOf = [&](const Problem& problem, const Schedule& schedule) {
    return bench.resultsOf(*runtime.prepare(problem, schedule, 1));
  };
  const TimingHarness::Results usual = resultsOf(sum.problem, {});
  const TimingHarness::Results reordered =
      resultsOf(sum.problem, {.layout = identity1D(32, "lane", "col"), .slices = 3});
  EXPECT_NE(reordered, usual);
  EXPECT_TRUE(bench.agree(reordered, usual));
  Problem shorter = sum.problem;
  --shorter.cols[0].extent;
  EXPECT_FALSE(bench.agree(resultsOf(shorter, {}), usual));
}

TEST(Elements, AreNormalInEachTypeAndCloseWithinTwoSteps) {
  const std::string bytes = normalElements(DType::f16, 4000, 1);
  const auto halves =
      Eigen::Map<const Eigen::ArrayX<Eigen::half>>(reinterpret_cast<const Eigen::half*>(bytes.data()), 4000);
  EXPECT_NEAR(halves.cast<float>().mean(), 0, 0.05);
  EXPECT_NEAR(halves.cast<float>().square().mean(), 1, 0.1);
  const std::string third = randomElements(DType::f64, 1, 0, -1.0 / 3, -1.0 / 3);
  EXPECT_EQ(*reinterpret_cast<const double*>(third.data()), -1.0 / 3);
  for (const DType type : {DType::f16, DType::bf16, DType::f8e4m3fn, DType::f8e5m2}) {
    const std::string one = randomElements(type, 1, 0, 1, 1);
    std::string other = one;
    other[0] += 2;
    EXPECT_TRUE(areClose(type, other, one)) << nameOf(type);
    ++other[0];
    EXPECT_FALSE(areClose(type, other, one)) << nameOf(type);
    EXPECT_FALSE(areClose(type, std::string(one.size(), '\xff'), one)) << nameOf(type);
  }
}

}  // namespace
}  // namespace xorlane::test
