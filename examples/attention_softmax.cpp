// The middle of an attention kernel. It applies a causal softmax to scores in the layout of an mma
// accumulator, and then converts the result to the layout of the next product's left operand.
#include <xorlane/eigen.h>

#include "any_device.h"

using namespace xorlane;

constexpr const char* kKernel = R"(
extern "C" __global__ void attend(const float* scores, float* weights, float scale) {
  __shared__ normaliseScratch scratch;
  toOperandScratch none;
  float s[32], p[32];
  load(s, scores);  // A real kernel would compute Q times K here.
  for (int i = 0; i < 32; ++i) s[i] = position(i).col <= position(i).row ? s[i] : xl::lowest<float>();
  normalise(s, scratch, scale);
  toOperand(s, p, none);
  store(p, weights);  // A real kernel would compute P times V here.
})";

int main() {
  const Context device = anyDevice(Vendor::nvidia);
  const NvidiaMma mma{.warpsPerCTA = {4, 1}};
  const LinearLayout accumulator = toLinearLayout(mma, {64, 64});
  const LinearLayout operand = toLinearLayout(DotOperand{.parent = mma}, {64, 64});
  DeviceHeader header(device.target());
  header.addLoad("load", accumulator, DType::f32);
  header.addPosition("position", accumulator);
  header.addSoftmax("normalise", accumulator, DType::f32);           // Two shuffles a row, and no barrier.
  header.addConvert("toOperand", accumulator, operand, DType::f32);  // This only renames registers.
  header.addStore("store", operand, DType::f32);
  const CustomKernel<const float*, float*, float> attend(
      device, {.name = "attend", .code = kKernel, .headers = {header.source()}, .threads = 128});

  const Eigen::MatrixXf scores = 30 * Eigen::MatrixXf::Random(64, 64);
  const DeviceBuffer buffer = upload(device, scores);
  attend(1, nullptr, buffer.as<float>(), buffer.as<float>(), 0.125);

  const Eigen::MatrixXd powers =
      (scores.cast<double>() / 8).array().exp().matrix().triangularView<Eigen::Lower>();
  const Eigen::ArrayXXd want = powers.array().colwise() / powers.array().rowwise().sum();
  return report(((download<float>(buffer).cast<double>().array() - want).abs() <= 2e-5 * want).all());
}
