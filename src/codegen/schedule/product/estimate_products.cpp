// Estimates the time of the kernels of products. The schedule uses this to choose the number of slices, for
// which the waves of blocks matter most, and the size of top-k's sample.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/product/design_products.h"
#include "codegen/schedule/product/product_layouts.h"

namespace xorlane {
namespace {

/// The bytes of depth that a multiprocessor multiplies in a cycle, counted once for each score.
double depthBytesPerCycle(ProductInstruction instruction, DType type) {
  if (instruction == ProductInstruction::fma) return 96.0 * sizeOf(type);
  return instruction == ProductInstruction::wgmma ? 3300 : 1400;
}

/// The instructions that a thread spends on each score after the product, and a warp on each that it lists.
constexpr double kInstructionsPerScore = 2, kInstructionsPerEntry = 25;
/// The round trips to memory before a block's first pass and after its last.
constexpr double kStartTrips = 8;
/// The share of the L2 cache, for each multiprocessor, in which queries stay while the keys stream past.
constexpr double kCachedQueryBytes = 96 << 10;

double depthBytesOf(const Problem& problem) {
  return 1.0 * problem.constant("productDepth") * sizeOf(problem.productType());
}

double cyclesPerScore(const Problem& problem, const Target& target, const ProductDesign& products) {
  return std::max(depthBytesOf(problem) / depthBytesPerCycle(products.instruction, problem.productType()),
                  kInstructionsPerScore / target.machine.instructionsPerCycle);
}

double cyclesPerEntry(const Target& target) {
  return kInstructionsPerEntry * target.warpSize / target.machine.instructionsPerCycle;
}

}  // namespace

/// With a stride s, the sample costs keys / s scores, and k * s Entries reach its limit. The sum is least
/// where the two costs are equal.
int bestSampleStride(const Problem& problem, const Target& target, const ProductDesign& products) {
  const double scoring = static_cast<double>(products.mostKeys) * cyclesPerScore(problem, target, products);
  return static_cast<int>(
      std::lround(std::sqrt(scoring / (static_cast<double>(problem.k) * cyclesPerEntry(target)))));
}

double estimateSweep(const Problem& problem, const Target& target, const Design& design, std::int64_t rows,
                     int slices, int stride) {
  const ProductDesign& products = present(design.products);
  const Machine& machine = target.machine;
  const int tileRows = design.tile.rows();
  const auto tiles = static_cast<double>(rowTilesOf(design, rows));
  const double slots = 1.0 * target.multiprocessors * products.residentBlocks;
  const double running = std::min(tiles * slices, slots);
  const double sharing = std::ceil(running / target.multiprocessors);

  const double multiplying =
      sharing * tileRows * kPassKeys * cyclesPerScore(problem, target, products) / (1000 * machine.gigahertz);
  // The tiles that run at the same time find each other's keys in the L2 cache, and their own queries too
  // unless those are too many.
  const double runningTiles = std::max(running / slices, 1.0);
  const bool loadsQueries = !products.keepsQueries && runningTiles * tileRows * depthBytesOf(problem) >
                                                          kCachedQueryBytes * target.multiprocessors;
  const double loading = products.residentBlocks *
                         (kPassKeys / runningTiles + (loadsQueries ? tileRows : 0)) * depthBytesOf(problem) /
                         (1000 * machine.gigabytesPerSecond);
  const double passes = std::ceil(static_cast<double>(products.mostKeys) / kPassKeys / stride / slices);
  return machine.launchMicroseconds +
         std::ceil(tiles * slices / slots) *
             (kStartTrips * machine.memoryMicroseconds + passes * std::max(multiplying, loading));
}

double estimateProducts(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows) {
  const Machine& machine = target.machine;
  const double shortKernel = machine.launchMicroseconds + kStartTrips * machine.memoryMicroseconds;
  const double sweep = estimateSweep(problem, target, design, rows, design.slices, 1);
  const std::optional<ListDesign>& lists = present(design.products).lists;
  if (!lists) return sweep + (design.slices > 1 ? shortKernel : 0);
  const double listing = static_cast<double>(rows * lists->likely) * cyclesPerEntry(target) /
                         (1000 * machine.gigahertz * target.multiprocessors);
  const std::optional<SampleDesign>& sample = lists->sample;
  return sweep + listing + 2 * shortKernel +
         (sample ? estimateSweep(problem, target, design, rows, sample->slices, sample->stride) : 0);
}

}  // namespace xorlane
