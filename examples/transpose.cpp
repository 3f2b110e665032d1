// A transpose with wide accesses on both sides, and no bank conflicts in between.
#include <xorlane/eigen.h>

#include "any_device.h"

using namespace xorlane;

constexpr const char* kKernel = R"(
extern "C" __global__ void transpose(const float* in, float* out, int rows, int cols) {
  __shared__ turnScratch scratch;
  // Neighbouring blocks write neighbouring memory. That matters more for speed than the order of the reads.
  const int down = (rows + 63) / 64, row = blockIdx.x % down * 64, col = blockIdx.x / down * 64;
  float x[32], y[32];
  load(x, in + 1LL * row * cols + col, cols, rows - row, cols - col);
  turn(x, y, scratch);
  store(y, out + 1LL * col * rows + row, rows, cols - col, rows - row);
})";

namespace {

/// 64 x 64 elements, of which each thread has two squares of 4 x 4, and neighbouring lanes lie along `near`.
LinearLayout tileAlong(DimName near, DimName far, int lanes) {
  return identity1D(4, "register", near) * identity1D(16, "lane", near) * identity1D(4, "register", far) *
         identity1D(lanes / 16, "lane", far) * identity1D(128 / lanes, "warp", far) *
         identity1D(2, "register", far);
}

}  // namespace

int main() {
  const Context device = anyDevice();
  const Target& target = device.target();
  const LinearLayout byRows = tileAlong("col", "row", target.warpSize);
  const LinearLayout byCols = tileAlong("row", "col", target.warpSize);
  DeviceHeader header(target);
  header.addLoad("load", byRows, DType::f32);
  header.addConvert("turn", byRows, byCols, DType::f32);
  // A column of the input tile is a row of the output tile.
  header.addStore("store", byRows, DType::f32);
  const CustomKernel<const float*, float*, int, int> transpose(
      device, {.name = "transpose", .code = kKernel, .headers = {header.source()}, .threads = 128});

  const Eigen::MatrixXf matrix = Eigen::MatrixXf::Random(100, 200);
  const DeviceBuffer in = upload(device, matrix);
  const DeviceBuffer out(device, DType::f32, {200, 100});
  transpose(2 * 4, nullptr, in.as<float>(), out.as<float>(), 100, 200);

  const Swizzle swizzle = optimalSwizzle(byRows, byCols, 32, target);
  fmt::print("Lanes that want the same bank: {} on writing, {} on reading\n", swizzle.write.ways,
             swizzle.read.ways);
  return report(download<float>(out) == matrix.transpose() && swizzle.write.ways * swizzle.read.ways == 1);
}
