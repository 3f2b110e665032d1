// Tests unusual machines, which a mock of the driver imitates. NVRTC is the real one.
#include "jit/backends/cuda/mock_driver.h"
#include "jit/runtime.h"
#include "support/cache.h"
#include "support/child.h"
#include "support/scoped_variable.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

class Machines : public WithCache {
 protected:
  void SetUp() override {
    gpu = {};
    offline = openCompilerOrSkip("sm_90");
  }
  Context open() const { return Context({.cacheDir = folder(), .vendor = Vendor::nvidia}); }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): see SetUp.
  bool hasNvrtc13() const { return offline->compiler().starts_with("NVRTC release 13"); }

  cuda_mock::State& gpu = cuda_mock::state();
  std::optional<Context> offline;
};

TEST_F(Machines, AGreenContextGetsClustersThatFit) {
  static int stream = 0;
  gpu.greenStreams[&stream] = 2;
  const Context context = open();
  const DeviceBuffer x(context, DType::f32, {1, 16000});
  const Plan plan = planSoftmax(context, x, x);
  plan(x, x);
  EXPECT_EQ(gpu.blocks, 16);
  plan(x, x, &stream);
  EXPECT_EQ(std::exchange(gpu.blocks, 0), 2);
  softmax(context, x, x, {.stream = &stream});
  EXPECT_EQ(gpu.blocks, 2);
  EXPECT_REFUSED(softmax(context, x, x, {.schedule = plan.schedule(), .stream = &stream}), "has at most 2");
}

TEST_F(Machines, APrebuiltCacheHitsOnAGpuWithFewMultiprocessors) {
  gpu.multiprocessors = 78;
  Target target = Target::parse("sm_90a");
  target.multiprocessors = 78;
  const auto calls = [](const Context& context) { planSoftmax(context, {.cols = 32000, .rows = 1}); };
  Context::offline(target, {.cacheDir = folder()}).warmUp(calls);
  const Context context = open();
  context.freeze();
  calls(context);
  EXPECT_EQ(context.cacheStats().diskHits, 1);
}

TEST_F(Machines, AnH200HasItsOwnRecordAndFindsWhatWasPrebuiltForItsArchitecture) {
  gpu.name = "NVIDIA H200";
  const Context h200 = open();
  const Target h100 = Target::parse("sm_90");
  ASSERT_EQ(h200.target().machine.name, "H200");

  // Look for a call whose design depends on the record.
  TopKRows rows{.dtype = DType::f32, .cols = 1 << 17, .k = 1, .rows = 32};
  const auto calls = [&](const Context& context) { planTopK(context, rows); };
  while (Context::preview(h100, calls)[0].source == Context::preview(h200.target(), calls)[0].source) {
    rows.k += rows.k / 16 + 1;
    ASSERT_LT(rows.k, rows.cols);
  }
  Context::offline(h100, {.cacheDir = folder()}).warmUp(calls);
  h200.freeze();
  EXPECT_THAT(planTopK(h200, rows).explain(), testing::HasSubstr("on the H200"));
}

TEST_F(Machines, ABundleKeepsTheRecordThatItsKernelsWereDesignedFor) {
  Target slow = Target::parse("sm_90");
  slow.machine.gigabytesPerSecond = 1.0 / 3;
  Context::offline(slow).writeBundle(root() / "bundle",
                                     [](const Context& on) { planSoftmax(on, {.cols = 8}); });
  EXPECT_EQ(Context({.vendor = Vendor::nvidia, .bundle = root() / "bundle"}).target().machine, slow.machine);
  slow.machine.gigahertz = 0;
  EXPECT_REFUSED(Context::offline(slow), "must be positive");
}

TEST_F(Machines, ABundleRunsWithTheDriverAlone) {
  const std::filesystem::path file = root() / "bundle";
  const auto plan = [](const Context& context) { return planSoftmax(context, {.cols = 32000, .rows = 1}); };
  Context::offline(Target::parse("sm_90")).writeBundle(file, plan);
  const bool isFor13 = hasNvrtc13();
  const ScopedVariable none("XORLANE_NVRTC", "nowhere");
  EXPECT_THROW(open(), UnavailableError);
  const auto openBundle = [&] { return Context({.vendor = Vendor::nvidia, .bundle = file}); };

  static int green = 0;
  gpu.multiprocessors = 114;
  gpu.greenStreams[&green] = 2;
  const Context context = openBundle();
  const DeviceBuffer x(context, DType::f32, {1, 32000});
  softmax(context, x, x);
  EXPECT_EQ(gpu.blocks, 16);
  EXPECT_FAILS_WITH(FrozenError, softmax(context, x, x, {.stream = &green}), "clusters of only 2 blocks");

  gpu.architecture = 80;
  EXPECT_REFUSED(openBundle(), "is for a GPU, sm_90, but this is a GPU, sm_80");
  gpu = {.driverVersion = 12040};
  if (isFor13) {
    EXPECT_REFUSED(openBundle(), "compiled by NVRTC 13, but the driver is for CUDA 12");
  }
}

TEST_F(Machines, RecordedWorkIsReplayedAndLeavesNoHandle) {
  const Context context = open();
  const Device& device = runtimeOf(context).device();
  int recorded = 0;
  device.record([&](Stream stream) { recorded += stream != nullptr ? 1 : 0; })(5);
  EXPECT_THROW(device.record([](Stream /*stream*/) { throw DriverError("refused"); }), DriverError);
  EXPECT_EQ(std::tuple(recorded, gpu.replays, gpu.waits, gpu.handles), std::tuple(1, 5, 1, 0));
}

TEST_F(Machines, AGpuWithNoMemoryPoolsStillLendsScratch) {
  const Child child([&] {  // A process asks about pools only once, so this needs a child.
    gpu.hasPools = false;
    const Context context = open();
    const DeviceBuffer x(context, DType::f32, {1 << 22});
    const DeviceBuffer sum(context, DType::f32, {});
    const int before = gpu.allocations;
    reduce(context, Reduction::sum, x, sum);
    EXPECT_EQ(std::pair(gpu.allocations, gpu.waits), std::pair(before, 1));
  });
  EXPECT_TRUE(child.succeeds());
}

TEST_F(Machines, AnNvrtcThatDoesNotSuitIsNamedWithTheDriverAndTheGpu) {
  gpu.architecture = 990;
  EXPECT_FAILS_WITH(UnavailableError, open(), "so sm_990 needs a newer one");
  if (!hasNvrtc13() || !environment("XORLANE_NVRTC")) GTEST_SKIP() << "the rest needs NVRTC 13 alone";
  gpu.architecture = 70;
  EXPECT_FAILS_WITH(UnavailableError, open(),
                    "NVRTC 13.0 compiles for sm_75 to sm_121, so sm_70 needs an older");
  gpu = {.driverVersion = 12040};
  EXPECT_FAILS_WITH(UnavailableError, open(),
                    "suits sm_90 and a driver for CUDA 12.4: NVRTC 13.0 needs a driver for CUDA 13");
}

TEST_F(Machines, AnOlderDriverGetsTheOlderNvrtc) {
  const std::optional<std::string> older = environment("XORLANE_TEST_NVRTC_12");
  if (!older || !hasNvrtc13()) GTEST_SKIP() << "it needs both releases";
  const SharedLibrary loaded({*older}, "");
  const ScopedVariable any("XORLANE_NVRTC", std::nullopt);
  EXPECT_THAT(open().compiler(), testing::StartsWith("NVRTC release 13"));
  gpu.driverVersion = 12040;
  EXPECT_THAT(open().compiler(), testing::StartsWith("NVRTC release 12"));
}

TEST_F(Machines, OneNvrtcUnderTwoNamesHasOneKey) {
  const std::optional<std::string> path = environment("XORLANE_NVRTC");
  if (!path) GTEST_SKIP() << "it needs NVRTC's path";
  const auto plan = [&] {
    const Context context = open();
    planSoftmax(context, {.cols = 8});
    return context.cacheStats().compiles;
  };
  EXPECT_EQ(plan(), 1);
  std::filesystem::copy_file(*path, root() / "libnvrtc.so.1.2.3");
  const ScopedVariable renamed("XORLANE_NVRTC", root() / "libnvrtc.so.1.2.3");
  EXPECT_EQ(plan(), 0);
}

}  // namespace
}  // namespace xorlane::test
