#include <atomic>
#include <thread>

#include "support/devices.h"
#include "support/throws.h"
#include "xorlane/eigen.h"

namespace xorlane::test {
namespace {

using Floats = RowMajorMatrix<float>;

class Plans : public OnDevice {
 protected:
  DeviceBuffer filled(Eigen::Index rows, Eigen::Index cols, float value) const {
    return upload(device(), Floats::Constant(rows, cols, value));
  }
};
RUN_ON_EVERY_DEVICE(Plans);

TEST_P(Plans, TakeAnyRowCountWithNoCompile) {
  const Plan plan = planTopK(device(), {.dtype = DType::bf16, .cols = 1001, .k = 2, .indexType = DType::i32});
  const CacheStats before = device().cacheStats();
  for (const int rows : {0, 1, 3, 70}) {
    const DeviceBuffer input = upload(device(), Floats::Identity(rows, 1001).cast<Eigen::bfloat16>());
    const DeviceBuffer values(device(), DType::bf16, {rows, 2});
    const DeviceBuffer indices(device(), DType::i32, {rows, 2});
    plan(input, values, indices);
    const RowMajorMatrix<int> got = download<int>(indices);
    for (int r = 0; r < rows; ++r) EXPECT_EQ(got.row(r), Eigen::RowVector2i(r, r == 0 ? 1 : 0));
  }
  EXPECT_EQ(device().cacheStats().compiles, before.compiles);
  EXPECT_EQ(device().cacheStats().memoryHits, before.memoryHits);
}

TEST_P(Plans, TakeAnyBatchIfTheFirstDimIsContiguous) {
  const Floats values = Floats::Random(6, 8).unaryExpr([](float x) { return std::round(9 * x); });
  const DeviceBuffer memory = upload(device(), values);
  const auto batchOf = [&](std::int64_t size) {
    return ConstTensorView(memory.data(), DType::f32, {size, 2, 3}, {1, 8, 16});
  };
  const DeviceBuffer sums = filled(8, 2, 0);
  const auto sumsOf = [&](std::int64_t size) { return TensorView(sums.data(), DType::f32, {size, 2}); };
  const Plan plan = planReduce(device(), Reduction::sum, batchOf(4), sumsOf(4));
  for (const int size : {1, 3, 4, 8}) {
    plan(batchOf(size), sumsOf(size));
    const Floats wanted = (values.topRows(2) + values.middleRows(2, 2) + values.bottomRows(2)).transpose();
    EXPECT_EQ(download<float>(sums).topRows(size), wanted.topRows(size));
  }
}

TEST_P(Plans, RefuseOtherTensorsAndWriteNothing) {
  const Plan plan = planSoftmax(device(), {.cols = 64});
  const DeviceBuffer input = filled(3, 64, 0);
  const DeviceBuffer output = filled(3, 64, 7);
  auto* const data = static_cast<float*>(input.data());
  const TensorView two(output.data(), DType::f32, {2, 64});

  EXPECT_REFUSED(plan({data, {2, 32}}, {output.data(), DType::f32, {2, 32}}),
                 "the Plan is for softmax of 4096 x 64");
  EXPECT_REFUSED(plan({data, {2, 64}, {128, 1}}, two), "laid out otherwise");
  EXPECT_REFUSED(plan({data + 1, {2, 64}}, two), "`input` is less well aligned");
  EXPECT_REFUSED(plan({data, DType::f16, {2, 64}}, two), "takes f32 as `input`, but was given f16");
  EXPECT_REFUSED(plan({.input = input, .output = output, .mask = input}), "takes none as `mask`");
  EXPECT_REFUSED(plan({nullptr, DType::f32, {2, 64}}, two), "`input` is a null pointer");
  EXPECT_REFUSED(plan({data, {2, 64}}, {data + 4, {2, 64}}), "overlaps");
  EXPECT_REFUSED(softmax(device(), input, {output.data(), DType::f32, {3, 64}, {0, 1}}),
                 "make its elements overlap");
  EXPECT_EQ(download<float>(output), Floats::Constant(3, 64, 7));
}

TEST_P(Plans, MadeForAMisalignedInputTakeAny) {
  const DeviceBuffer ones = filled(1, 304, 1);
  const DeviceBuffer sum(device(), DType::f32, {1});
  const auto* data = static_cast<const float*>(ones.data());
  const Plan plan = planReduce(device(), Reduction::sum, {data + 1, {1, 300}}, sum);
  for (int shift = 0; shift < 4; ++shift) {
    plan({data + shift, {1, 300}}, sum);
    EXPECT_EQ(download<float>(sum)(0, 0), 300);
  }
}

TEST_P(Plans, ThatFoldTakeTensorsThatDoNot) {
  const DeviceBuffer numbers = upload(device(), Eigen::RowVector3f(1, 2, 3).replicate(1, 4097).eval());
  const DeviceBuffer sums = filled(1, 3, 0);
  const auto* data = static_cast<const float*>(numbers.data());
  auto* const to = static_cast<float*>(sums.data());
  const Plan plan = planReduce(device(), Reduction::sum, {data, {4096, 3}}, {to, {3}},
                               {.axes = Axes{0}, .schedule = {.slices = 32}});
  ASSERT_THAT(plan.explain(), testing::HasSubstr("folds"));
  plan({data + 1, {4096, 3}}, {to, {3}});
  EXPECT_EQ(download<float>(sums), 4096 * Eigen::RowVector3f(2, 3, 1));
  plan({data, {4096, 2}, {3, 1}}, {to, {2}});
  EXPECT_EQ(download<float>(sums), 4096 * Eigen::RowVector3f(1, 2, 1));
  plan({data, {4096, 3}}, {to, {3}});
  EXPECT_EQ(download<float>(sums), 4096 * Eigen::RowVector3f(1, 2, 3));
}

TEST_P(Plans, UseTheCallersScratch) {
  const DeviceBuffer input = filled(2, 40000, 1);
  const DeviceBuffer sums(device(), DType::f32, {2});
  const Plan plan = planReduce(device(), Reduction::sum, input, sums, {.schedule = {.slices = 2}});
  const std::size_t bytes = plan.scratchBytes(input);
  ASSERT_EQ(bytes, 4 * sizeof(float));
  const DeviceBuffer memory = filled(2, 2, 0);
  const Scratch scratch(static_cast<std::byte*>(memory.data()), bytes);

  EXPECT_REFUSED(plan({input, sums}, nullptr, scratch.first(8)),
                 "`scratch` has 8 bytes, but the call needs 16");
  plan({input, sums}, nullptr, scratch);
  EXPECT_EQ(download<float>(sums), Floats::Constant(2, 1, 40000));
  EXPECT_EQ(download<float>(memory).sum(), 80000);
}

TEST_P(Plans, RefuseScratchThatOverlapsATensor) {
  // The buffer holds, as floats, two rows of 40000 with a gap of 16 between them, 4 unused ones, and the two
  // sums.
  constexpr int kStride = 40016;
  const DeviceBuffer memory = filled(2, kStride, 1);
  auto* const floats = memory.as<float>();
  const TensorView input(floats, {2, 40000}, {kStride, 1});
  const TensorView sums(floats + kStride + 40004, {2});
  const auto at = [&](int first, int count = 4) {
    return std::as_writable_bytes(std::span(floats + first, count));
  };
  const Schedule split{.slices = 2};
  const Plan plan = planReduce(device(), Reduction::sum, input, sums, {.schedule = split});

  for (const int first : {0, 39996, kStride, kStride + 39996})
    EXPECT_REFUSED(plan({input, sums}, nullptr, at(first)), "sum: `scratch` overlaps `input`");
  EXPECT_REFUSED(plan({input, sums}, nullptr, at(kStride + 40004)), "`scratch` overlaps `output`");
  EXPECT_REFUSED(plan({input, sums}, nullptr, at(kStride + 40000, 5)), "`scratch` overlaps `output`");
  EXPECT_REFUSED(plan({input, sums}, nullptr, at(40001)), "`scratch` is not aligned to 16 bytes");
  EXPECT_REFUSED(reduce(device(), Reduction::sum, input, sums, {.schedule = split, .scratch = at(8)}),
                 "`scratch` overlaps `input`");
  const auto sumWithAllocator = [&](Scratch given) {
    builtInOperation("sum")(device(), {{"input", input}, {"output", sums}},
                            {.schedule = split, .allocateScratch = [&](std::size_t) { return given; }});
  };
  EXPECT_REFUSED(sumWithAllocator(at(8)), "`scratch` overlaps `input`");
  EXPECT_REFUSED(sumWithAllocator(at(40000, 2)), "`scratch` has 8 bytes");
  EXPECT_TRUE(download<float>(memory).isOnes());

  for (const int first : {40000, kStride + 40000}) {  // Between the rows, and between the tensors.
    plan({input, sums}, nullptr, at(first));
    EXPECT_TRUE(download<float>(memory).row(1).segment(40004, 2).isConstant(40000));
  }
}

TEST_P(Plans, OutliveTheirContextAndServeSeveralThreads) {
  const Plan plan = planReduce(GetParam() == "gpu" ? Context() : Context::host(device().target()),
                               Reduction::sum, {.cols = 100});
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, value = static_cast<float>(i)] {
        const DeviceBuffer sums(device(), DType::f32, {50});
        plan(filled(50, 100, value), sums);
        right += download<float>(sums) == Floats::Constant(50, 1, 100 * value) ? 1 : 0;
      });
    }
  }
  EXPECT_EQ(right, 4);
}

TEST(Gpu, RefusesHostMemoryAndUnknownOrdinals) {
  const std::optional<Context> gpu = openOrSkip([] { return Context(); });
  if (!gpu) return;
  std::vector<float> host(8);
  const TensorView view(host.data(), {8});
  try {
    softmax(*gpu, view, view);
    gpu->synchronize();
    EXPECT_EQ(host[0], 0.125);  // This GPU can use pageable memory.
  } catch (const ArgumentError& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("is in host memory"));
  }
  EXPECT_REFUSED(Context({.device = 99}), "there is no GPU 99");
}

TEST(Tensors, AreCheckedWhenMade) {
  std::vector<float> data(4);
  EXPECT_REFUSED(TensorView(data.data(), {2, -2}), "negative extent");
  EXPECT_REFUSED(TensorView(data.data(), {2, 2}, {1}), "not one for each dim");
  EXPECT_REFUSED(TensorView(data.data(), {1LL << 40, 1LL << 40}), "more than 2^56 elements");
  EXPECT_REFUSED(TensorView(reinterpret_cast<char*>(data.data()) + 1, DType::f32, {2}), "not aligned");
  EXPECT_REFUSED(download<int>(DeviceBuffer(Context::host(), DType::f32, {1})), "holds f32, not i32");
}

}  // namespace
}  // namespace xorlane::test
