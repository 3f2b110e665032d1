// The tuner and its table. No test depends on which schedule is faster.
#include <cmath>

#include "codegen/schedule/neighbours.h"
#include "jit/tuning/elements.h"
#include "jit/tuning/workbench.h"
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
  Context edited(std::string_view from, std::string_view to) const {
    std::string text = readFile(kStored);
    writeFile(table(), text.replace(text.find(from), from.size(), to));
    return tunedBy(table());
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
  const Context context = edited("rows=8", "rows=262144");  // What such a call is scheduled for.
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

Trial trialOf(const Context& context, const std::function<void(const Context&)>& call) {
  return rehearse(context, call)->trials.at(0);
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
    const Problem problem = trialOf(context, call).problem;
    const std::vector<Program> near =
        neighboursOf(generate(problem, context.target(), {}), problem, context.target());
    EXPECT_THAT(near.size(), testing::AllOf(testing::Ge(10), testing::Le(50))) << problem.describe();
    for (const Program& each : near)
      EXPECT_TRUE(generate(problem, context.target(), each.schedule).source == each.source)
          << each.explanation;
  }
}

TEST(Workbench, TellsAWrongKernelFromAnotherOrderOfSumming) {
  const Context context = Context::host();
  Runtime& runtime = runtimeOf(context);
  const auto reducing = [&](Reduction reduction) {
    const TensorView backwards(nullptr, DType::f32, {5, 300}, {-301, 1});
    return trialOf(context, [&](const Context& on) {
      planReduce(on, reduction, backwards, {nullptr, DType::f32, {5}});
    });
  };
  const Trial sum = reducing(Reduction::sum);
  Workbench bench(context, sum);
  const auto resultsOf = [&](const Problem& problem, const Schedule& schedule) {
    return bench.resultsOf(*runtime.prepare(problem, schedule, 1));
  };
  const Workbench::Results usual = resultsOf(sum.problem, {});
  const Workbench::Results reordered =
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
