// Each block finds a query's nearest points. The distances never leave their registers.
#include <xorlane/eigen.h>

#include <numeric>

#include "any_device.h"

using namespace xorlane;

constexpr const char* kKernel = R"(
extern "C" __global__ void neighbours(const float* points, int count, int dims, const float* queries, int k, int* found) {
  __shared__ nearestScratch scratch;
  float distances[4] = {}, along[4];
  for (int dim = 0; dim < dims; ++dim) {
    load(along, points + dim * count, count, 1, count);
    for (int i = 0; i < 4; ++i) {
      const float gap = along[i] - queries[blockIdx.x * dims + dim];
      distances[i] += gap * gap;
    }
  }
  nearest(distances, k, scratch, [&](int, int place, float, int point) { found[blockIdx.x * k + place] = point; }, count);
})";

int main() {
  constexpr int kPoints = 1000;
  constexpr int kDims = 6;
  constexpr int kQueries = 5;
  constexpr int kNearest = 10;
  const Context device = anyDevice();
  const int lanes = device.target().warpSize;
  const LinearLayout layout = identity1D(4, "register", "col") * identity1D(lanes, "lane", "col") *
                              identity1D(256 / lanes, "warp", "col");
  DeviceHeader header(device.target());
  header.addLoad("load", layout, DType::f32);
  header.addTopK("nearest", layout, DType::f32, 32, {.largest = false});
  const CustomKernel<const float*, int, int, const float*, int, int*> neighbours(
      device, {.name = "neighbours", .code = kKernel, .headers = {header.source()}});

  // The points lie on a grid, so distances are exact and often equal. Ties go to the lower index.
  const Eigen::MatrixXf points = (3 * Eigen::ArrayXXf::Random(kDims, kPoints)).round();
  const Eigen::MatrixXf queries = (3 * Eigen::ArrayXXf::Random(kQueries, kDims)).round();
  const DeviceBuffer found(device, DType::i32, {kQueries, kNearest});
  const DeviceBuffer pointBuffer = upload(device, points);
  const DeviceBuffer queryBuffer = upload(device, queries);
  neighbours(kQueries, nullptr, pointBuffer.as<float>(), kPoints, kDims, queryBuffer.as<float>(), kNearest,
             found.as<int>());

  RowMajorMatrix<int> want(kQueries, kPoints);
  for (int query = 0; query < kQueries; ++query) {
    const Eigen::VectorXf distances =
        (points.colwise() - queries.row(query).transpose()).colwise().squaredNorm();
    const std::span order(want.row(query).data(), kPoints);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int point) { return std::pair(distances[point], point); });
  }
  return report(download<int>(found) == want.leftCols(kNearest));
}
