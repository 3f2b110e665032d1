// Runs softmax, top-k and a sum, and shows for each the layout, the error, the time and the cache at work.
#include <fmt/format.h>
#include <xorlane/eigen.h>
#include <xorlane/xorlane.h>

#include <algorithm>
#include <chrono>
#include <functional>

#include "any_device.h"

namespace {

using namespace xorlane;
using Matrix = RowMajorMatrix<double>;

constexpr int kCols = 5000;
constexpr int kBest = 20;

double millisecondsOf(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// Returns whether `result` came out as `expected`.
bool show(const Context& device, const std::function<Plan(const Context&)>& makePlan,
          const Operands& operands, const DeviceBuffer& result, const Matrix& expected) {
  const auto planOn = [&](const Context& context, const char* which) {
    const CacheStats before = context.cacheStats();
    const double time = millisecondsOf([&] { makePlan(context); });
    const CacheStats after = context.cacheStats();
    fmt::print("{:<14}{:9.3f} ms, {}\n", which, time,
               after.compiles > before.compiles   ? "compiled"
               : after.diskHits > before.diskHits ? "a hit on disk"
                                                  : "a hit in memory");
  };
  fmt::print("\n");
  planOn(device, "first plan");
  planOn(device, "second plan");
  planOn(device.isHost() ? Context::host() : Context(), "new Context");

  const Plan plan = makePlan(device);
  const int launches = device.isHost() ? 1 : 100;
  plan(operands);
  device.synchronize();
  const double time = millisecondsOf([&] {
    for (int i = 0; i < launches; ++i) plan(operands);
    device.synchronize();
  });
  const double error = (download<float>(result).cast<double>() - expected).norm() / expected.norm();
  fmt::print("{:<14}{:9.3f} ms, error against float64 {:.1e}\n{}", "launch", time / launches, error,
             plan.explain());
  return error < 1e-5;
}

bool runAll() {
  const Context device = anyDevice();
  const int rows = device.isHost() ? 64 : 4096;
  fmt::print("The input is {} x {} f32.\n", rows, kCols);

  const RowMajorMatrix<float> values = RowMajorMatrix<float>::Random(rows, kCols) * 8;
  const Matrix exact = values.cast<double>();
  const Matrix powers = exact.array().exp();
  Matrix sorted = exact;
  for (auto row : sorted.rowwise()) std::ranges::sort(std::span(row.data(), row.size()), std::greater());

  const DeviceBuffer input = upload(device, values);
  const DeviceBuffer probabilities(device, DType::f32, {rows, kCols});
  const DeviceBuffer best(device, DType::f32, {rows, kBest});
  const DeviceBuffer indices(device, DType::i64, {rows, kBest});
  const DeviceBuffer sums(device, DType::f32, {rows});

  bool right = show(
      device, [&](const Context& on) { return planSoftmax(on, input, probabilities); },
      {input, probabilities}, probabilities, powers.array().colwise() / powers.array().rowwise().sum());
  right &= show(
      device, [&](const Context& on) { return planTopK(on, input, best, indices); }, {input, best, indices},
      best, sorted.leftCols(kBest));
  right &= show(
      device, [&](const Context& on) { return planReduce(on, Reduction::sum, input, sums); }, {input, sums},
      sums, exact.rowwise().sum());
  return right;
}

}  // namespace

int main() {
  try {
    const bool right = runAll();
    fmt::print("\n{}\n", right ? "All three match float64." : "A result is WRONG.");
    return right ? 0 : 1;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
