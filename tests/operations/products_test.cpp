// Rows that are products, through the C++ interface. tests/python/products has most of their tests.
#include <gmock/gmock.h>

#include <algorithm>

#include "support/devices.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;

TEST(Products, EachTypedFunctionTakesThem) {
  const Context context = Context::host();
  const std::array<float, 2> query{2, 1};
  const std::array<float, 6> keys{1, 0, 0, 1, 1, 1};
  const std::array<float, 3> bias{0, 10, 0};
  const Products scores{{query.data(), {1, 2}}, {keys.data(), {3, 2}}, 2, ConstTensorView(bias.data(), {3})};
  std::array<float, 2> values{};
  std::array<std::int32_t, 2> indices{};
  const TensorView first(values.data(), {1});
  const TensorView firstIndex(indices.data(), {1});

  topK(context, scores, TensorView(values.data(), {1, 2}), {indices.data(), {1, 2}});
  EXPECT_THAT(values, ElementsAre(12, 6));
  EXPECT_THAT(indices, ElementsAre(1, 2));
  crossEntropy(context, scores, firstIndex, first);
  EXPECT_THAT(values[0], FloatNear(0.00281026F, 1e-7F));
  tokenLogprobs(context, scores, firstIndex, {first});
  EXPECT_THAT(values[0], FloatNear(-0.00281026F, 1e-7F));
  reduce(context, Reduction::argmin, scores, firstIndex);
  EXPECT_EQ(indices[0], 0);
  nearest(context, scores.queries, scores.keys, {values.data(), {1, 2}}, {indices.data(), {1, 2}});
  EXPECT_THAT(values, ElementsAre(1, 2));
  EXPECT_THAT(indices, ElementsAre(2, 0));
  EXPECT_REFUSED(ofProducts(builtInOperation("softmax")), "softmax does not take products");
}

/// On a GPU of one multiprocessor, each block takes several tiles of rows in turn and reuses its lists.
TEST(Products, APlanTakesMoreQueriesAndBatchesThanTheGridHasRoomFor) {
  Target target = Target::parse("sm_90");
  target.multiprocessors = 1;
  const Context context = Context::host(target);
  constexpr int kBatches = 3;
  constexpr int kQueries = 140;
  constexpr int kKeys = 130;
  constexpr int kDepth = 4;
  std::vector<float> points(std::size_t{kBatches} * kQueries * kDepth);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const auto coordinate = i / kDepth % kQueries * 3 + i / kDepth / kQueries;
    points[i] = static_cast<float>(coordinate);
  }
  std::vector<float> distances(std::size_t{kBatches} * kQueries);
  std::vector<std::int32_t> indices(distances.size());
  const auto queries = [&](int batches) {
    return ConstTensorView(points.data(), {batches, kQueries, kDepth});
  };
  const auto keys = [&](int batches, int depth) {
    return ConstTensorView(points.data(), {batches, kKeys, depth},
                           {std::int64_t{kQueries} * kDepth, kDepth, 1});
  };
  const auto results = [](auto& all, int batches) { return TensorView(all.data(), {batches, kQueries, 1}); };
  const Plan plan =
      planNearest(context, queries(2), keys(2, kDepth), results(distances, 2), results(indices, 2));

  // The emulator's sanitized build finds any access beyond the scratch memory that the Plan asks for.
  plan.run({{"input", queries(kBatches)},
            {"productKeys", keys(kBatches, kDepth)},
            {"output", results(distances, kBatches)},
            {"indices", results(indices, kBatches)}});
  for (int i = 0; i < std::ssize(indices); ++i) {
    const int beyond = std::max(i % kQueries - (kKeys - 1), 0);
    ASSERT_EQ(indices[i], i % kQueries - beyond) << i;
    ASSERT_EQ(distances[i], kDepth * 9 * beyond * beyond) << i;
  }
  EXPECT_REFUSED(plan.run({{"input", ConstTensorView(points.data(), {2, kQueries, 3}, queries(2).strides())},
                           {"productKeys", keys(2, 3)},
                           {"output", results(distances, 2)},
                           {"indices", results(indices, 2)}}),
                 "the Plan is for nearest");
}

}  // namespace
}  // namespace xorlane::test
