// Tests fallback kernels: a frozen Context runs any kernel that it has and that can serve the call.
#include "support/cache.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

using Rowwise = RowMajorMatrix<float>;

void warmUpSoftmax(const Context& context, Fit fit) {
  context.warmUp([&](const Context& rehearsal) {
    planSoftmax(rehearsal, {.cols = 40, .rows = 8}, {.schedule = {.fit = fit}});
  });
}

/// Checks the softmax of a slice of an 8 x 40 matrix, which is written to a new result.
void expectSoftmax(const Context& context, int first, int cols, int step = 1, Fit fit = Fit::adaptive) {
  const Rowwise whole = Rowwise::Random(8, 40);
  const DeviceBuffer x = upload(context, whole);
  const DeviceBuffer y(context, DType::f32, {8, cols});
  softmax(context, {x.as<float>() + first, {8, cols}, {40, step}}, y, {.schedule = {.fit = fit}});
  const Rowwise powers = whole(Eigen::all, Eigen::seqN(first, cols, step)).array().exp();
  EXPECT_TRUE(download<float>(y).isApprox(Rowwise(powers.array().colwise() / powers.array().rowwise().sum())))
      << first << ", " << cols << ", " << step;
}

using Frozen = OnDevice;
INSTANTIATE_TEST_SUITE_P(On, Frozen, testing::Values("sm_90", "gpu"),
                         [](const auto& named) { return named.param; });

TEST_P(Frozen, ServesEverySliceOfWhatItWasWarmedUpFor) {
  warmUpSoftmax(device(), Fit::anyLength);
  device().freeze();
  for (int cols = 1; cols <= 40; ++cols) {
    expectSoftmax(device(), 0, cols);
    expectSoftmax(device(), 40 - cols, cols, 1, Fit::anyLength);
    expectSoftmax(device(), 1, (cols + 1) / 2, 2);
  }
  expectSoftmax(device(), 39, 40, -1);
  const DeviceBuffer x(device(), DType::f32, {3, 65});
  const TensorView slice(x.data(), DType::f32, {3, 7}, {65, 1});
  planSoftmax(device(), slice, DeviceBuffer(device(), DType::f32, {3, 7}),
              {.schedule = {.fit = Fit::anyLength}});
  EXPECT_FAILS_WITH(FrozenError, softmax(device(), x, x), "add this call to the warm-up");
  EXPECT_FAILS_WITH(FrozenError, softmax(device(), x, x), "length of a row is 65 here and up to 64 there");
  EXPECT_FAILS_WITH(FrozenError, logSoftmax(device(), slice, slice), "logSoftmax");
  EXPECT_FAILS_WITH(FrozenError, softmax(device(), slice, slice, {.batchInvariant = true}), "softmax");
  EXPECT_FAILS_WITH(FrozenError, expectSoftmax(device(), 0, 9, 1, Fit::exact), "softmax");
}

TEST_P(Frozen, AnExactKernelServesAnyRowCountUntilTheThaw) {
  const Context context =
      GetParam() == "gpu" ? Context({.cacheDir = ""}) : Context::host({}, {.cacheDir = ""});
  warmUpSoftmax(context, Fit::exact);
  context.freeze();
  const DeviceBuffer x = upload(context, Rowwise::Zero(20000, 40));
  softmax(context, x, x);
  EXPECT_TRUE(download<float>(x).isConstant(1.0F / 40));
  EXPECT_FAILS_WITH(FrozenError, expectSoftmax(context, 0, 39), "frozen");
  context.freeze(false);
  softmax(context, x, x);
  EXPECT_EQ(context.cacheStats().compiles, 2);
}

using FrozenCache = WithCache;

TEST_F(FrozenCache, ServesSlicesWithNoWarmUpOfItsOwn) {
  warmUpSoftmax(Context::host({}, {.cacheDir = folder()}), Fit::anyLength);
  const Context fresh = Context::host({}, {.cacheDir = folder()});
  fresh.freeze();
  expectSoftmax(fresh, 3, 30);
  expectSoftmax(fresh, 0, 5, 3);
}

/// Its parameter says whether the Context runs from a bundle.
// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest gives a fixture a parameter in this way.
class FrozenErrors : public WithCache, public testing::WithParamInterface<bool> {
 protected:
  struct Call {
    TensorView x{nullptr, DType::f32, {8, 40}};
    std::optional<TensorView> position = TensorView(nullptr, DType::i64, {8});
    std::optional<TensorView> extra;
    std::optional<TensorView> capByRow;
    int factor = 2;
    double cap = 0;
    CallOptions options;
  };
  static OperationSpec spec() {
    return {.name = "shifted",
            .operands = {{.name = "x"},
                         {.name = "position", .per = Per::row, .types = Types::indices, .optional = true},
                         {.name = "extra", .per = Per::row, .optional = true},
                         {.name = "capByRow", .per = Per::row, .optional = true},
                         {.name = "y", .per = Per::row, .written = true}},
            .numbers = {{"cap", 0, Range::notNegative, "hasCap"}},
            .constants = {{"factor", 1, 0, 9}, {"hasCap"}},
            .code = "template <class Row> XL_FN void shifted(Row& row) { row.y = sum(row.x); }"};
  }
  void plan(const Context& on, const Call& call) const {
    operation_.plan(on,
                    {{"x", call.x},
                     {"position", call.position},
                     {"extra", call.extra},
                     {"capByRow", call.capByRow},
                     {"y", TensorView(nullptr, DType::f32, {8})},
                     {"cap", call.cap},
                     {"factor", call.factor}},
                    call.options);
  }
  Context frozenAfter(const std::function<void(const Context&)>& calls) const {
    const Context context = Context::host({}, {.cacheDir = ""});
    context.writeBundle(root() / "bundle", calls);
    context.freeze();
    return GetParam() ? Context::host({}, {.cacheDir = "", .bundle = root() / "bundle"}) : context;
  }

 private:
  Operation operation_{spec()};
};
INSTANTIATE_TEST_SUITE_P(From, FrozenErrors, testing::Bool(),
                         [](const auto& named) { return named.param ? "aBundle" : "aWarmUp"; });

TEST_P(FrozenErrors, NameWhatDiffersFromTheNearestKernel) {
  const TensorView halves(nullptr, DType::f16, {8, 24});
  const Context context = frozenAfter([&](const Context& on) {
    plan(on, {.x = halves, .factor = 7});
    plan(on, {});
  });
  const auto expectDifference = [&](const Call& call, const std::string& difference) {
    const auto isNamed =
        testing::ThrowsMessage<FrozenError>(testing::EndsWith("nearest kernel that it has, " + difference));
    EXPECT_THAT([&] { plan(context, call); }, isNamed);
    EXPECT_THAT([&] { context.warmUp([&](const Context& on) { plan(on, call); }); }, isNamed);
  };
  const TensorView narrow(nullptr, DType::i32, {8});
  expectDifference({.position = narrow}, "`position` is i32 here and i64 there");
  expectDifference({.position = std::nullopt}, "`position` is absent here and an array of i64 there");
  expectDifference({.extra = TensorView(nullptr, DType::f32, {8})},
                   "`extra` is an array of f32 here and absent there");
  expectDifference({.position = narrow, .factor = 1},
                   "`position` is i32 here and i64 there; `factor` is 1 here and 2 there");
  expectDifference({.x = halves, .factor = 6}, "`factor` is 6 here and 7 there");
  expectDifference({.capByRow = TensorView(nullptr, DType::f32, {8})},
                   "`capByRow` is an array of f32 here and a number there");
  expectDifference({.cap = 30}, "`cap` is other than 0 here and 0 there");
  expectDifference({.x = {nullptr, DType::f32, {8, 44}}}, "the length of a row is 44 here and 40 there");
  expectDifference({.x = {nullptr, DType::f32, {8, 40}, {48, 1}}},
                   "`x` has the strides [48, 1] here and [40, 1] there");
  alignas(16) std::array<float, 2> memory{};
  expectDifference({.x = {&memory[1], {8, 40}}},
                   "the alignment of `x`, in bytes past a multiple of 16, is 4 here and 0 there");
  expectDifference({.options = {.batchInvariant = true}}, "`batchInvariant` is true here and false there");
  expectDifference({.options = {.schedule = {.registers = 32}}},
                   R"(`schedule` is {"registers":32} here and automatic there)");
  EXPECT_THAT([&] { planSoftmax(context, {.cols = 40}); },
              testing::ThrowsMessage<FrozenError>(testing::Not(testing::HasSubstr("nearest"))));
}

TEST(Adapting, NeverTurnsACallThatWorkedIntoAnError) {
  const Context host = Context::host(Target::parse("sm_75"));
  for (int cols = 3000; cols <= 3004; ++cols) {
    const Plan plan = planTopK(host, {.dtype = DType::f16, .cols = cols, .k = 2048, .rows = 1},
                               {.schedule = {.strategy = Strategy::threshold}});
    EXPECT_EQ(plan.schedule().strategy, Strategy::threshold);
  }
}

}  // namespace
}  // namespace xorlane::test
