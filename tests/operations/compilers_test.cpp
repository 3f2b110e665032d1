// The real compilers take the same text. They need no GPU, and nothing here runs what they make.
//
// Every kernel is generated for every target, which checks its schedule. Compiling takes far longer, so each
// kernel goes through each compiler once, and that compiler's targets take the kernels in turn. In a
// sampled run all the targets take turns, so each kernel goes through one of the compilers.
#include <gmock/gmock.h>

#include <numeric>

#include "support/devices.h"
#include "support/sample.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// One way to cover a row.
struct Form {
  TensorView x;
  int axis;
  Schedule schedule;
  std::string explanation;
};

std::vector<Form> formsFor(const Target& target) {
  const LinearLayout widest = identity1D(4, "register", "col") * identity1D(target.warpSize, "lane", "col") *
                              identity1D(4, "warp", "col") *
                              identity1D(std::min(target.maxCluster, 4), "block", "col");
  return {{Rows{DType::f64, 3}.view(), 1, {.fit = Fit::anyLength, .dependentLaunch = true}, "up to 4"},
          {Rows{DType::bf16, 9001}.view(), 1, {.layout = widest, .repeats = 2}, "2 by shared memory"},
          {Rows{DType::f16, 9000}.view(), 1, {.repeats = 1, .slices = 2}, "slices 2"},
          {Rows{DType::f32, 64, 20}.view(), 0, {}, "along rows"}};
}

/// The targets of each compiler. From sm_100 on, NVRTC uses a much newer NVVM, which counts as another one.
const std::vector<std::vector<std::string>>& targetsByCompiler() {
  static const std::vector<std::vector<std::string>> kTargets{
      {"sm_75", "sm_80", "sm_89", "sm_90"}, {"sm_100", "sm_120"}, {"gfx90a", "gfx942", "gfx1100"}};
  return kTargets;
}

std::vector<std::string> allCompiledTargets() {
  std::vector<std::string> all;
  for (const auto& targets : targetsByCompiler()) all.insert(all.end(), targets.begin(), targets.end());
  return all;
}

std::size_t sumOfLetters(std::string_view text) {
  return std::accumulate(text.begin(), text.end(), std::size_t{0});
}

/// Plans a call on the Context `on`.
using Planner = std::function<Plan(const Context& on)>;
#define PLANNER(...) [&](const Context& on) { return __VA_ARGS__; }

class Compiles : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    context_ = openCompilerOrSkip(GetParam());
    forms_ = sumOfLetters(GetParam());
    const std::string_view test = testing::UnitTest::GetInstance()->current_test_info()->name();
    kernels_ = sumOfLetters(test.substr(0, test.find('/')));
  }
  /// Each operation gets one form, and another on other targets.
  Form nextForm() {
    const std::vector<Form> forms = formsFor(context().target());
    return forms[forms_++ % forms.size()];
  }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): see SetUp.
  const Context& context() const { return *context_; }

  /// Generating also checks that the kernel fits in the target's shared memory.
  void expectKernel(const Planner& plan, const std::string& explanation = "") {
    const KernelText kernel = Context::preview(context().target(), plan).back();
    EXPECT_THAT(kernel.explanation, ContainsRegex(explanation + ".*"));
    EXPECT_THAT(kernel.source, HasSubstr("void xorlane_"));
    EXPECT_THAT(kernel.source, Not(HasSubstr("#include")));
    if (takesNextKernel()) plan(context());
  }

 private:
  /// NVRTC 12 is one more compiler, and takes every kernel both with clusters and without.
  bool takesNextKernel() {
    const std::size_t turn = kernels_++;
    const std::vector<std::string> all = allCompiledTargets();
    if (sampleStep() > 1) return all[turn % all.size()] == GetParam();
    return ((GetParam() == "sm_80" || GetParam() == "sm_90") &&
            context().compiler().starts_with("NVRTC release 12")) ||
           std::ranges::any_of(targetsByCompiler(), [&](const std::vector<std::string>& targets) {
             return targets[turn % targets.size()] == GetParam();
           });
  }

  std::optional<Context> context_;
  std::size_t forms_ = 0;
  std::size_t kernels_ = 0;
};
INSTANTIATE_TEST_SUITE_P(For, Compiles, testing::ValuesIn(allCompiledTargets()),
                         [](const auto& named) { return named.param; });

/// For what depends on the compiler alone.
using EachCompilerCompiles = Compiles;
INSTANTIATE_TEST_SUITE_P(For, EachCompilerCompiles, testing::Values("sm_90", "sm_100", "gfx942"),
                         [](const auto& named) { return named.param; });

TEST(Targets, AreKnownByTheirCompilersNames) {
  for (const char* name :
       {"sm_90a", "sm_100a", "sm_120f", "sm_88", "sm_110", "gfx1030", "gfx1101", "gfx1151", "gfx1200"})
    EXPECT_EQ(Target::parse(name).name, name);
  EXPECT_EQ(Target::parse("gfx942:sramecc+:xnack-").name, "gfx942");
  EXPECT_EQ(Target::parse("gfx1100").multiprocessors, 48);
  EXPECT_REFUSED(Target::parse("sm_80a"), "unknown target");
}

/// platform_cuda.cuh has another form of some intrinsics for each of these targets.
using EachGenerationCompiles = Compiles;
INSTANTIATE_TEST_SUITE_P(For, EachGenerationCompiles, testing::Values("sm_75", "sm_80", "sm_89", "sm_90"),
                         [](const auto& named) { return named.param; });

TEST_P(EachGenerationCompiles, ItsOwnIntrinsics) {
  const auto rows = [](DType type, int cols = 4096) { return Rows{type, cols}.view(); };
  for (const DType type : {DType::f16, DType::bf16})  // Packed maxima and roundings.
    EXPECT_THAT(planSoftmax(context(), {.dtype = type, .cols = 512}).explain(), HasSubstr("input 8"));
  EXPECT_THAT(
      planTopK(context(), {DType::bf16, 4096, 1024}, {.schedule = {.strategy = Strategy::sieve}}).explain(),
      HasSubstr("sieve"));  // Packed comparisons.
  for (const DType type : {DType::f8e4m3fn, DType::f8e5m2})
    planRmsNormFp8(context(), rows(DType::f32, 64), rows(type, 64), {nullptr, DType::f32, {4096}});
  const TensorView x = rows(DType::f32, 512);
  const TensorView weights(nullptr, DType::f32, {512});
  planRmsNormBackward(context(), x, x, {x, weights}, {.weights = weights});  // Copies to shared memory.
  planReduce(context(), Reduction::min, rows(DType::f32), {nullptr, DType::f32, {4096}}, {.axes = Axes{0}});
}

/// Each kernel of products goes to all of these, which have an instruction each.
using EachInstructionCompiles = Compiles;
INSTANTIATE_TEST_SUITE_P(For, EachInstructionCompiles, testing::Values("sm_80", "sm_90", "gfx942"),
                         [](const auto& named) { return named.param; });

TEST_P(EachInstructionCompiles, Products) {
  const auto rows = [](DType type, int cols, int count) { return Rows{type, cols, count}.view(); };
  const std::string instruction = GetParam() == "sm_90"   ? "by wgmma, loaded by TMA"
                                  : GetParam() == "sm_80" ? "by mma"
                                                          : "by fma";
  const Plan search = planNearest(context(), rows(DType::f16, 128, 1000), rows(DType::f16, 128, 100000),
                                  rows(DType::f32, 10, 1000), rows(DType::i64, 10, 1000));
  EXPECT_THAT(search.explain(), HasSubstr(instruction));
  const Plan assignment = ofProducts(builtInOperation("argmax"))
                              .plan(context(), {{"input", rows(DType::f32, 96, 1000)},
                                                {"output", TensorView(nullptr, DType::i32, {1000})},
                                                {"productKeys", rows(DType::f32, 96, 256)},
                                                {"productTf32", true}});
  EXPECT_THAT(assignment.explain(), HasSubstr(instruction));
}

TEST_P(Compiles, RowForRowOperations) {
  const auto check = [&](const auto& plan) {
    const Form form = nextForm();
    const TensorView byRow(nullptr, DType::f32, {form.x.shape()[1 - form.axis]});
    expectKernel(PLANNER(plan(on, form.x, form.axis, form.schedule, byRow)), form.explanation);
  };
  using View = const TensorView&;
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View) {
    const TensorView mask(nullptr, DType::boolean, x.shape());
    return planSoftmax(on, x, x, {.axis = axis, .mask = mask, .causal = axis == 1, .schedule = schedule});
  });
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View scales) {
    const TensorView lengths(nullptr, DType::i32, scales.shape());
    return planLogSoftmax(
        on, x, x, {.axis = axis, .scales = scales, .mask = x, .lengths = lengths, .schedule = schedule});
  });
  for (const bool log : {false, true}) {
    check([&](const Context& on, View x, int axis, const Schedule& schedule, View scales) {
      return planSoftmaxBackward(on, x, x, x,
                                 {.axis = axis, .log = log, .scales = scales, .schedule = schedule});
    });
  }
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View) {
    return planRmsNorm(on, x, x, {.axis = axis, .weights = x, .schedule = schedule});
  });
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View) {
    const TensorView bias(nullptr, DType::f32, {x.shape()[axis]});
    return planLayerNorm(on, x, x, {.axis = axis, .weights = bias, .bias = bias, .schedule = schedule});
  });
}

TEST_P(Compiles, LossesNormsAndCombining) {
  const auto perRow = [](const Form& form, DType type) {
    return TensorView(nullptr, type, {form.x.shape()[1 - form.axis]});
  };
  const auto check = [&](const auto& plan) {
    const Form form = nextForm();
    expectKernel(
        PLANNER(plan(on, form.x, form.axis, form.schedule, perRow(form, DType::i64), perRow(form, DType::f32),
                     TensorView(nullptr, DType::f32, {form.x.shape()[form.axis]}))));
  };
  using View = const TensorView&;
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View ids, View byRow, View) {
    return planTokenLogprobs(on, x, ids, {byRow, byRow, byRow, ids},
                             {.axis = axis, .scales = byRow, .lengths = ids, .schedule = schedule});
  });
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View ids, View byRow, View) {
    return planTokenLogprobsBackward(on, x, ids, {byRow, byRow, byRow}, x,
                                     {.axis = axis, .softcap = 100, .schedule = schedule});
  });
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View ids, View byRow,
            View byColumn) {
    return planCrossEntropyGrad(on, x, ids, byRow, x,
                                {.axis = axis,
                                 .labelSmoothing = 0.1,
                                 .zLoss = 1,
                                 .softcap = 30,
                                 .weights = byColumn,
                                 .schedule = schedule});
  });
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View, View, View byColumn) {
    return planRmsNormBackward(on, x, x, {x, byColumn, x},
                               {.axis = axis, .weights = byColumn, .schedule = schedule});
  });
  check([&](const Context& on, View x, int axis, const Schedule& schedule, View, View byRow, View) {
    return planRmsNormFp8(on, x, {nullptr, DType::f8e4m3fnuz, x.shape()}, byRow,
                          {.axis = axis, .residual = x, .total = x, .schedule = schedule});
  });

  const TensorView x = Rows{DType::bf16, 1024}.view();
  const TensorView vector(nullptr, DType::bf16, {1024});
  const TensorView weights = Rows{DType::f32, 8}.view();
  expectKernel(PLANNER(planLayerNormBackward(on, x, x, {x, vector, vector})));
  expectKernel(PLANNER(planRmsNorm(on, {nullptr, DType::bf16, x.shape(), {1025, 1}}, x)), "unaligned");
  expectKernel(PLANNER(planRmsNormFp8(on, x, Rows{DType::f8e4m3fn, 1024}.view(), weights, {.group = 128})));
  expectKernel(PLANNER(planWeightedSum(on, x, weights, x, {.index = Rows{DType::i32, 8}.view()})),
               "along rows");
  expectKernel(PLANNER(
      planTopK(on, {DType::bf16, 256, 2}, {.scores = Scores::logProbability, .batchInvariant = true})));
}

TEST_P(Compiles, TheVerbsThatNoBuiltInUses) {
  const Operation others({.name = "others",
                          .operands = {{.name = "x"},
                                       {.name = "groups", .per = Per::group, .written = true},
                                       {.name = "sums", .per = Per::column, .written = true}},
                          .constants = {{"width", 4, 4, 4}},
                          .code = R"(
    template <class Row>
    XL_FN void others(Row& row) {
      const auto [sums, positive] = together(exponentialsOf(row.x, tanh(row.x)), countOf(row.x > 0));
      const auto y = cast<bf16>(row.x - at(row.x, positive)) * sums.mean();
      store(into(row.groups, inGroups(maxOf(y))), into(row.sums, sumOverRows(pow(y, 2))));
    })",
                          .stages = 2,
                          .groupSize = "width"});
  for (const auto& [x, axis, schedule, explanation] : formsFor(context().target())) {
    Dims groups = x.shape();
    groups[axis] = (groups[axis] + 3) / 4;
    expectKernel(PLANNER(others.plan(on,
                                     {{"x", x},
                                      {"groups", TensorView(nullptr, DType::f32, groups)},
                                      {"sums", TensorView(nullptr, DType::f32, {x.shape()[axis]})}},
                                     {.axes = Axes{axis}, .schedule = schedule})),
                 explanation);
  }
}

TEST_P(Compiles, TheWordsThatNoBuiltInUses) {
  const Operation words({.name = "words",
                         .operands = {{.name = "x"},
                                      {.name = "angles", .per = Per::table},
                                      {.name = "list", .per = Per::lookup},
                                      {.name = "codes", .types = Types::e2m1x2},
                                      {.name = "packed", .types = Types::e2m1x2, .written = true}},
                         .constants = {{"width", 64, 64, 64}},
                         .code = R"(
    template <class Row>
    XL_FN void words(Row& row) {
      const auto turned = partner<32>(row.x) * gather(row.angles, row.index()) + partner<1>(row.codes);
      const auto scale = e8m0Ceil(max(turned) * gather(row.list, bitcast<u32, f32>(row.index())));
      row.packed = where(row.random(row.cols) < 0.5, turned * scale, 0);
    })",
                         .partnerGroupSize = "width",
                         .usesRowIndex = true});
  for (int i = 0; i < 2; ++i) {
    const auto [x, axis, schedule, explanation] = nextForm();
    Dims shape = x.shape();
    Dims bytes = shape;
    shape[axis] = 2 * (bytes[axis] /= 2);
    expectKernel(PLANNER(words.plan(on,
                                    {{"x", TensorView(nullptr, x.dtype(), shape)},
                                     {"angles", TensorView(nullptr, DType::f8e4m3fn, {9, 64})},
                                     {"list", TensorView(nullptr, DType::f8e5m2, {9})},
                                     {"codes", TensorView(nullptr, DType::u8, bytes)},
                                     {"packed", TensorView(nullptr, DType::u8, bytes)}},
                                    {.axes = Axes{axis}, .schedule = schedule})));
  }
}

TEST_P(Compiles, Reductions) {
  const CustomReduction custom{.map = "exp(x) + fabs(x)", .combine = "fmax(a, b)", .identity = "0"};
  constexpr int kLast = static_cast<int>(Reduction::argmin);
  for (int i = 0; i <= kLast + 1; ++i) {
    const auto [x, axis, schedule, explanation] = nextForm();
    const ReduceOptions options{.axes = Axes{axis}, .schedule = schedule};
    const Dims shape{x.shape()[1 - axis]};
    const auto reduction = static_cast<Reduction>(std::min(i, kLast));
    const DType type = reduction >= Reduction::argmax ? DType::i64 : x.dtype();
    expectKernel(PLANNER(i > kLast ? planReduce(on, custom, x, {nullptr, DType::f32, shape}, options)
                                   : planReduce(on, reduction, x, {nullptr, type, shape}, options)),
                 explanation);
  }
}

TEST_P(Compiles, TopK) {
  expectKernel(PLANNER(planTopK(on, {DType::bf16, 256, 8}, {.scores = Scores::sigmoid, .renormalize = true})),
               "network");
  expectKernel(
      PLANNER(planTopK(on, {.cols = 128256, .k = 50, .rows = 4}, {.scores = Scores::logProbability})),
      "threshold");
  expectKernel(
      PLANNER(planTopK(on, {.dtype = DType::f16, .cols = 1 << 26, .k = 1024, .rows = 1}, {.largest = false})),
      "threshold.*slices [0-9]{3}");
  expectKernel(PLANNER(planTopK(on, {nullptr, DType::bf16, {200000, 300}},
                                TensorView(nullptr, DType::bf16, {8, 300}), {nullptr, DType::i32, {8, 300}},
                                {.axis = 0, .schedule = {.strategy = Strategy::threshold}})),
               "threshold.*along rows: input 4");
  const auto by = [](Strategy strategy) { return TopKOptions{.schedule = {.strategy = strategy}}; };
  expectKernel(PLANNER(planTopK(on, {DType::i32, 8191, 40}, by(Strategy::threshold))), "threshold.*slices 1");
  expectKernel(PLANNER(planTopK(on, {DType::i64, 300, 200}, by(Strategy::radix))), "radix");
  expectKernel(PLANNER(planTopK(on, {DType::u8, 20000, 10000}, by(Strategy::sieve))), "sieve");
  expectKernel(PLANNER(planTopK(on, {DType::f32, 256, 64}, by(Strategy::bitonic))), "bitonic");
  expectKernel(PLANNER(planTopK(on, {.cols = 1 << 16, .k = 12000, .rows = 8}, by(Strategy::sieve))),
               "sieve.*buckets");
  expectKernel(PLANNER(planTopK(on, {.cols = 1 << 24, .k = 1 << 22, .rows = 1})), "grid");
  expectKernel(PLANNER(planTopK(on, {DType::f32, 8, 5},
                                {.schedule = {.strategy = Strategy::threshold, .fit = Fit::anyLength}})),
               "up to");
}

TEST_P(Compiles, TopKWithEveryOperand) {
  const TensorView lengths(nullptr, DType::i32, {4096});
  const TensorView byRow(nullptr, DType::f32, {4096});
  const auto byColumn = [](DType type) { return TensorView(nullptr, type, {1000}); };
  expectKernel(PLANNER(planTopK(on, {DType::f32, 1000, 4},
                                {.lengths = lengths,
                                 .payload = byColumn(DType::i64),
                                 .scores = Scores::softmax,
                                 .scales = byRow,
                                 .bias = byColumn(DType::f32)})),
               "network");
  for (const bool isLong : {false, true}) {
    expectKernel(
        PLANNER(planTopK(on, {DType::f32, 1000, isLong ? 40 : 8},
                         {.scores = Scores::sqrtSoftplus, .renormalize = true, .groups = 8, .topGroups = 4})),
        isLong ? "radix" : "network");
  }
  expectKernel(
      PLANNER(planTopK(
          on, {DType::f32, 8192, 2048},
          {.sorted = false, .starts = lengths, .offsets = lengths, .pageTable = lengths, .pageSize = 64})),
      "radix");
  for (const Strategy strategy : {Strategy::threshold, Strategy::radix}) {
    expectKernel(PLANNER(planTopK(on, {DType::bf16, 1000, 40},
                                  {.lengths = lengths,
                                   .payload = byColumn(DType::i64),
                                   .scores = Scores::logProbability,
                                   .scales = byRow,
                                   .logSumExp = byRow,
                                   .schedule = {.strategy = strategy}})));
  }
}

TEST_P(Compiles, TheSampler) {
  const auto view = [](DType type, const Dims& shape) { return TensorView(nullptr, type, shape); };
  const TensorView words = view(DType::i32, {2, 3, 1571});
  const TensorView logits = view(DType::bf16, {2, 3, 50257});
  const TensorView tokens = view(DType::i64, {2, 3});
  expectKernel(PLANNER(planSample(on, logits, tokens,
                                  {.seed = tokens,
                                   .joint = true,
                                   .allowed = words,
                                   .counts = view(DType::i32, logits.shape()),
                                   .seen = words})));
  expectKernel(
      PLANNER(planVerifyDrafts(on, logits, {view(DType::i32, {2, 2}), view(DType::f32, {2, 2, 50257})},
                               tokens, view(DType::i32, {2}))));
  const TensorView longRow = view(DType::f32, {1 << 22});
  expectKernel(PLANNER(planSamplingProbs(on, longRow, longRow, {.lengths = view(DType::i32, {})})),
               "slices [0-9]{2}");
}

TEST_P(Compiles, AnEnginesStep) {
  const auto view = [](DType type, const Dims& shape) { return TensorView(nullptr, type, shape); };
  const TensorView logits = view(DType::bf16, {8, 262144});
  const TensorView integers = view(DType::i32, {8});
  const TensorView lists = view(DType::i32, {8, 20});
  const TensorView values = view(DType::f32, {8, 20});
  expectKernel(PLANNER(planSampleWithLogprobs(
      on, logits, integers, {view(DType::f32, {8}), integers, values, lists},
      {.minPLast = true, .softcap = 30, .slots = integers, .biasTokens = lists, .biasValues = values})));
  const Drafts ragged{.tokens = view(DType::i32, {8, 2}),
                      .logits = view(DType::f32, {8, 2, 262144}),
                      .segments = view(DType::i32, {9})};
  expectKernel(PLANNER(planVerifyDrafts(on, logits, ragged, view(DType::i32, {8, 3}), integers,
                                        {.counts = view(DType::i32, logits.shape()), .valid = integers})));
  const GroupingOptions sizes{.count = 384, .block = 64};
  const ExpertGroups groups{view(DType::i32, {sizes.slotsFor(80000)}),
                            view(DType::i32, {sizes.blocksFor(80000)}), view(DType::i32, {1})};
  expectKernel(PLANNER(planGroupByExpert(on, view(DType::i32, {10000, 8}), groups, sizes)),
               "slices [0-9][0-9]");
}

TEST_P(Compiles, Segments) {
  const TensorView offsets(nullptr, DType::i64, {1001});
  const auto of = [&](const char* name, const Dims& shape, const Dims& result, DType type) {
    return [=](const Context& on) {
      return ofSegments(builtInOperation(name))
          .plan(on,
                {{"input", TensorView(nullptr, type, shape)},
                 {"output", TensorView(nullptr, type, result)},
                 {"segmentOffsets", offsets}},
                {.axes = Axes{0}});
    };
  };
  expectKernel(of("sum", {100000}, {1000}, DType::f32), "along columns");
  expectKernel(of("variance", {100000, 768}, {1000, 768}, DType::bf16), "along rows");
  expectKernel(of("softmax", {100000, 8}, {100000, 8}, DType::f16), "over segments");
  expectKernel(PLANNER(ofSegments(builtInOperation("topK"))
                           .plan(on, {{"input", TensorView(nullptr, DType::f32, {100000})},
                                      {"indices", TensorView(nullptr, DType::i32, {1000, 12})},
                                      {"segmentOffsets", offsets}})));
}

TEST_P(Compiles, Scans) {
  const Form form = nextForm();
  expectKernel(PLANNER(planScan(on, Scan::logcumsumexp, form.x, form.x,
                                {.axis = form.axis, .reverse = true, .schedule = form.schedule})));
  const TensorView flat = Rows{DType::i32, 1 << 25, 1}.view();
  expectKernel(PLANNER(planScan(on, Scan::cumsum, flat, flat)), "slices 4096");
  const TensorView tall = Rows{DType::bf16, 128, 200000}.view();
  expectKernel(PLANNER(planScan(on, Scan::cummax, tall, tall, {.axis = 0})), "along rows");
}

TEST_P(EachCompilerCompiles, NoMistakenBody) {
  const auto plan = [&](const std::string& statement) {
    const Operation wrong(
        {.name = "wrong",
         .operands = {{.name = "x"}, {.name = "y", .written = true}},
         .code = "template <class Row>\nXL_FN void wrong(Row& row) {\n" + statement + "\n}"});
    wrong.plan(context(), {{"x", Rows{.cols = 9}.view()}, {"y", Rows{.cols = 9}.view()}});
  };
  EXPECT_THAT([&] { plan("row.y = row.z;"); },
              testing::ThrowsMessage<CompileError>(ContainsRegex("wrong.cuh[:(]3.*z")));
  EXPECT_FAILS_WITH(CompileError, plan("row.y = sum(row.x - max(row.x));"),
                    "more_stages_than_its_spec_declares");
}

TEST_P(EachCompilerCompiles, NoMistakenReductionAndCannotLaunch) {
  std::vector<float> data(4);
  const TensorView x(data.data(), {4});
  EXPECT_THAT([&] { planReduce(context(), {.combine = "a + oops", .identity = "0"}, x, {data.data(), {}}); },
              testing::ThrowsMessage<CompileError>(ContainsRegex("combine[:(]1.*oops")));
  EXPECT_REFUSED(softmax(context(), x, x), "only compiles");
}

TEST_P(EachCompilerCompiles, NothingForAnUnknownTarget) {
  Target unknown = context().target();
  unknown.name += "99";
  EXPECT_FAILS_WITH(Error, planSoftmax(Context::offline(unknown), {.cols = 8}),
                    unknown.vendor == Vendor::amd ? unknown.name : "needs a newer one");
}

}  // namespace
}  // namespace xorlane::test
