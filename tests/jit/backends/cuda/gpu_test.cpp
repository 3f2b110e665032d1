// Tests that need an NVIDIA GPU: CUDA contexts, graphs, unloading modules, and process exit.
#include <thread>

#include "jit/backends/cuda/cuda_api.h"
#include "support/cache.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

using gpu::Function;
using gpu::Handle;

class Cuda : public WithCache {
 protected:
  void SetUp() override {
    openOrSkip([] { return Context({.vendor = Vendor::nvidia}); });
  }

  template <class... Arguments>
  static void call(const char* name, Arguments... arguments) {
    Function<Arguments...>(gpu::cuda::api().library, name)(arguments...);
  }
  static Handle currentContext() {
    Handle context = nullptr;
    gpu::cuda::api().currentContext(&context);
    return context;
  }
};

/// Rows of ones, and their sums.
struct Summed {
  Summed(const Context& gpu, std::int64_t rows, std::int64_t cols)
      : input(upload(gpu, RowMajorMatrix<float>::Ones(rows, cols))), sums(gpu, DType::f32, {rows}) {}
  bool isRight() const {
    return (download<float>(sums).array() == static_cast<float>(input.shape()[1])).all();
  }

  DeviceBuffer input;
  DeviceBuffer sums;
};

TEST_F(Cuda, OnePlanServesTwoContextsAndAFreshThread) {
  const Context gpu;
  const Plan plan = planReduce(gpu, Reduction::sum, {.cols = 1 << 22, .rows = 1});
  const auto check = [&] {
    Handle before = currentContext();
    const Summed data(gpu, 2, 1 << 22);
    plan(data.input, data.sums);
    EXPECT_TRUE(data.isRight());
    EXPECT_EQ(currentContext(), before);
  };
  for (int i = 0; i < 2; ++i) {
    Handle own = nullptr;
    call("cuCtxCreate_v2", &own, 0U, 0);
    check();
    std::jthread{check}.join();
    call("cuCtxDestroy_v2", own);
  }
  check();
}

TEST_F(Cuda, AStreamBringsItsContextToAFreshThread) {
  const Context gpu;
  Handle own = nullptr;
  Handle stream = nullptr;
  call("cuCtxCreate_v2", &own, 0U, 0);
  call("cuStreamCreate", &stream, 1U);
  for (const int cols : {64, 1 << 22}) {  // The longer rows need scratch memory.
    const Summed data(gpu, 2, cols);
    std::jthread([&] {
      reduce(gpu, Reduction::sum, data.input, data.sums, {.stream = stream});
      EXPECT_EQ(currentContext(), nullptr);
    }).join();
    gpu.synchronize(stream);
    EXPECT_TRUE(data.isRight());
  }
  call("cuCtxDestroy_v2", own);
}

TEST_F(Cuda, GreenContextsGetClustersThatFit) {
  const Context gpu;
  if (gpu.target().maxCluster == 1) GTEST_SKIP() << "this GPU has no clusters";
  struct alignas(8) Resource {
    std::array<char, 144> bytes;
  };
  Resource all{};
  call("cuDeviceGetDevResource", 0, &all, 1);
  const Rows rows{.cols = 32000, .rows = 1};
  const Plan plan = planSoftmax(gpu, rows);
  for (const unsigned multiprocessors : {8U, 16U, 64U}) {
    Resource part{};
    unsigned count = 1;
    Handle description = nullptr;
    Handle green = nullptr;
    Handle stream = nullptr;
    Handle context = nullptr;
    call("cuDevSmResourceSplitByCount", &part, &count, &all, nullptr, 0U, multiprocessors);
    call("cuDevResourceGenerateDesc", &description, &part, 1U);
    call("cuGreenCtxCreate", &green, description, 0, 1U);
    call("cuGreenCtxStreamCreate", &stream, green, 1U, 0);
    call("cuCtxFromGreenCtx", &context, green);
    const auto expectUniform = [&](Stream on, const auto& normalise) {
      const DeviceBuffer x = upload(gpu, RowMajorMatrix<float>::Ones(1, 32000));
      normalise(x);
      gpu.synchronize(on);
      EXPECT_TRUE(download<float>(x).isConstant(1.0F / 32000)) << multiprocessors;
    };
    expectUniform(stream, [&](const TensorView& x) { softmax(gpu, x, x, {.stream = stream}); });
    expectUniform(stream, [&](const TensorView& x) { plan(x, x, stream); });
    gpu::cuda::api().pushContext(context);
    expectUniform(nullptr, [&](const TensorView& x) { softmax(gpu, x, x); });
    gpu::cuda::api().popContext(&context);

    for (const std::int64_t cols : {151936, 1 << 22}) {
      const Summed data(gpu, 2, cols);
      const DeviceBuffer best(gpu, DType::i32, {2, 50});
      reduce(gpu, Reduction::sum, data.input, data.sums, {.stream = stream});
      topK(gpu, data.input, std::nullopt, best, {.stream = stream});
      gpu.synchronize(stream);
      EXPECT_TRUE(data.isRight());
      EXPECT_EQ(download<int>(best)(1, 49), 49);
    }
  }
}

TEST_F(Cuda, AGraphWithAColdCallOutlivesItsKernelsEviction) {
  const Context gpu({.cacheDir = folder(), .maxKernels = 1});
  Handle primary = nullptr;
  gpu::cuda::api().retainPrimaryContext(&primary, 0);
  gpu::cuda::api().pushContext(primary);
  const Summed split(gpu, 1, 1 << 22);
  const Summed other(gpu, 3, 64);
  const auto churn = [&](Reduction reduction, Stream stream) {
    reduce(gpu, reduction, other.input, other.sums, {.stream = stream});
  };
  churn(Reduction::max, nullptr);
  churn(Reduction::min, nullptr);

  Handle stream = nullptr;
  Handle graph = nullptr;
  Handle executable = nullptr;
  call("cuStreamCreate", &stream, 1U);
  // The call compiles, unloads, loads and borrows scratch memory, all in the strictest capture mode.
  call("cuStreamBeginCapture_v2", stream, 0);
  reduce(gpu, Reduction::sum, split.input, split.sums, {.stream = stream});
  call("cuStreamEndCapture", stream, &graph);
  for (const Reduction reduction : {Reduction::mean, Reduction::product, Reduction::max})
    churn(reduction, stream);
  call("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  call("cuGraphLaunch", executable, stream);
  gpu.synchronize(stream);
  EXPECT_TRUE(split.isRight());
  gpu::cuda::api().popContext(&primary);
}

TEST_F(Cuda, KernelsThatAreStillQueuedSurviveEviction) {
  const Context gpu({.cacheDir = folder(), .maxKernels = 0});
  const Summed large(gpu, 1 << 14, 1 << 12);
  std::vector<Summed> small;
  for (int cols = 1; cols <= 4; ++cols) small.emplace_back(gpu, 5, cols);
  const Plan slow = planReduce(gpu, Reduction::sum, large.input, large.sums);
  // The second round loads from disk, long before the queue drains.
  for (int round = 0; round < 2; ++round) {
    for (const Summed& data : small) data.sums.upload(std::array<float, 5>{}.data());
    for (int i = 0; i < 500; ++i) slow(large.input, large.sums);
    for (const Summed& data : small) reduce(gpu, Reduction::sum, data.input, data.sums);
    for (const Summed& data : small) EXPECT_TRUE(data.isRight());
  }
}

TEST_F(Cuda, ACacheThatWasBuiltOfflineHits) {
  const Context gpu({.cacheDir = folder()});
  const auto calls = [](const Context& context) { planTopK(context, {.cols = 128256, .k = 50, .rows = 8}); };
  Target target = Target::parse(gpu.target().name);
  target.multiprocessors = gpu.target().multiprocessors;
  Context::offline(target, {.cacheDir = folder()}).warmUp(calls);
  gpu.freeze();
  calls(gpu);
  EXPECT_EQ(gpu.cacheStats().diskHits, 1);
}

void useStaticPlanAndExit() {
  static const Context kGpu;
  static const Plan kPlan = planReduce(kGpu, Reduction::sum, {.cols = 64});
  static const Summed kData(kGpu, 3, 64);
  kPlan(kData.input, kData.sums);
  std::exit(kData.isRight() ? 0 : 1);
}

TEST_F(Cuda, AStaticPlanExitsCleanly) {
  // The child must be a new process, because the driver does not survive a fork.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(useStaticPlanAndExit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace xorlane::test
