// Tests the HIP back end against a mock runtime. HIPRTC's real code is loaded, and each launch runs the same
// source on the host back end.
#include <gtest/gtest.h>

#include "jit/backends/backend.h"
#include "jit/backends/hip/hip_api.h"
#include "jit/backends/hip/mock_driver.h"
#include "support/child.h"
#include "support/devices.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

using hip_mock::state;
using Matrix = RowMajorMatrix<float>;

class Hip : public testing::Test {
 protected:
  void SetUp() override { openCompilerOrSkip("gfx942"); }

  static Context open(int gpu = 0) {
    return Context({.device = gpu, .maxKernels = 0, .vendor = Vendor::amd});
  }

  /// Makes the mock run `plan`'s kernels at later launches.
  void emulate(const Plan& plan) {
    state().run = [this, binary = makeHostCompiler()->compile({.source = plan.source()})](
                      const hip_mock::Launch& launch) {
      launches.push_back(launch);
      const Kernel kernel{
          launch.kernel, static_cast<int>(launch.threads), 1, static_cast<int>(launch.sharedBytes), 1, 1};
      makeHostDevice(Target::parse("gfx942"))
          ->load(binary, {kernel})
          ->launch(0, launch.blocks, launch.parameters, nullptr);
    };
  }

  std::vector<hip_mock::Launch> launches;
  int stream = 0;  // Only the address matters, as a handle.
};

TEST_F(Hip, DescribesTheGpu) {
  const Context gpu = open();
  EXPECT_EQ(gpu.name(), "AMD mock");
  const Target& target = gpu.target();
  EXPECT_EQ(std::tie(target.name, target.vendor, target.warpSize, target.multiprocessors, target.sharedBytes,
                     target.maxCluster),
            std::tuple("gfx942", Vendor::amd, 64, 304, 65536, 1));
  EXPECT_REFUSED(open(2), "there is no GPU 2");
}

TEST_F(Hip, RunsOnItsOwnGpuAndTheCallersStream) {
  const Context second = open(1);
  const DeviceBuffer input = upload(second, Matrix::Ones(2, 1 << 18));
  const DeviceBuffer sums(second, DType::f32, {2});
  const Plan plan = planReduce(second, Reduction::sum, input, sums);
  emulate(plan);
  const std::size_t allocations = state().memory.size();
  plan(input, sums, &stream);
  second.synchronize(&stream);

  EXPECT_EQ(download<float>(sums), Matrix::Constant(2, 1, 1 << 18));
  // The row was split, and its scratch memory was borrowed and given back.
  ASSERT_EQ(launches.size(), 2);
  EXPECT_EQ(state().memory.size(), allocations);
  EXPECT_EQ(launches[0].gpu, 1);
  EXPECT_EQ(launches[1].stream, &stream);
  int current = -1;
  gpu::hip::api().currentDevice(&current);
  EXPECT_EQ(current, 0);
}

TEST_F(Hip, NamesWhatGoesWrong) {
  const DeviceBuffer x(open(1), DType::f32, {8});
  std::vector<float> host(8);
  EXPECT_REFUSED(softmax(open(0), x, x), "is on GPU 1, but the Context is for GPU 0");
  EXPECT_REFUSED(softmax(open(1), {host.data(), {8}}, x), "`input` is in host memory");
  state().run = nullptr;
  EXPECT_FAILS_WITH(DriverError, softmax(open(1), x, x), "hipModuleLaunchKernel failed: invalid argument");
}

TEST_F(Hip, UnloadsAKernelUnlessAPlanOrAGraphHasIt) {
  const Context gpu = open();
  const DeviceBuffer x(gpu, DType::f32, {1, 1 << 20});
  state().run = [](const hip_mock::Launch& /*launch*/) {};
  const auto loadedAfterOneMore = [&] {
    planSoftmax(gpu, {.cols = 8});
    return state().loadedModules;
  };
  const int before = loadedAfterOneMore();
  softmax(gpu, x, x, {.stream = &stream});
  EXPECT_EQ(loadedAfterOneMore(), before);
  {
    const Plan plan = planSoftmax(gpu, x, x);
    EXPECT_EQ(loadedAfterOneMore(), before + 1);
  }
  state().capturingStream = &stream;
  softmax(gpu, x, x, {.stream = &stream});
  state().capturingStream = nullptr;
  EXPECT_EQ(loadedAfterOneMore(), before + 1);
}

TEST_F(Hip, MakesNoCallAtExit) {
  const Child child([] {
    static int calls = 0;
    std::atexit([] { _exit(state().calls == calls ? 0 : 1); });  // Runs after the destructors below.
    static const Context kGpu = open();
    static const Plan kPlan = planSoftmax(kGpu, {.cols = 8});
    calls = state().calls;
  });
  EXPECT_TRUE(child.succeeds());
}

}  // namespace
}  // namespace xorlane::test
