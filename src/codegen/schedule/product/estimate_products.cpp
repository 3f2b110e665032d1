// Estimates the time of the kernels of products. The schedule uses this only to choose the number of slices,
// for which the waves of blocks matter most. The rates come from data sheets and from counts of instructions.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/product/design_products.h"
#include "codegen/schedule/product/product_layouts.h"

namespace xorlane {
namespace {

/// The bytes of depth that a multiprocessor multiplies in a cycle, counted once for each score.
double depthBytesPerCycle(ProductInstruction instruction, DType type) {
  if (instruction == ProductInstruction::fma) return 96.0 * sizeOf(type);
  return instruction == ProductInstruction::wgmma ? 3000 : 1400;
}

/// The instructions that a thread spends on each score after the product.
constexpr double kInstructionsPerScore = 2;
/// The round trips to memory before a block's first pass, and in one pruning of a short list.
constexpr double kStartTrips = 4, kPruneTrips = 3;
/// The Entries that a thread loads in one round trip, and the times that a selection reads a list.
constexpr double kEntriesPerTrip = 4, kListReads = 4;

}  // namespace

double estimateProducts(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows) {
  const ProductDesign& products = present(design.products);
  const Machine& machine = target.machine;
  const Tile& tile = design.tile;
  const auto tiles = static_cast<double>(rowTilesOf(design, rows));
  const double slots = 1.0 * target.multiprocessors * products.residentBlocks;
  const double waves =
      std::ceil(products.lists ? tiles / products.lists->persistentTiles : tiles * design.slices / slots);
  const double sharing = std::ceil(std::min(tiles * design.slices, slots) / target.multiprocessors);

  const double depthBytes = 1.0 * problem.constant("productDepth") * sizeOf(problem.productType());
  const double cyclesPerScore =
      std::max(depthBytes / depthBytesPerCycle(products.instruction, problem.productType()),
               kInstructionsPerScore / machine.instructionsPerCycle);
  const double multiplying = tile.rows() * kPassKeys * cyclesPerScore / (1000 * machine.gigahertz);
  // Row tiles that run at the same time find each other's keys in the L2 cache.
  const double loading =
      kPassKeys * depthBytes / (1000 * machine.gigabytesPerSecond) / std::ceil(tiles / waves);
  const double passes = std::ceil(static_cast<double>(products.mostKeys) / kPassKeys / design.slices);
  double trips = waves * kStartTrips + (design.slices > 1 ? kStartTrips : 0);
  if (const std::optional<ListDesign>& lists = products.lists) {
    const auto tripsToRead = [](std::int64_t entries, int threads) {
      return kListReads * static_cast<double>(entries) / threads / kEntriesPerTrip;
    };
    const double warpRows =
        std::min<double>(1.0 * tile.rows() / lists->warpTile.rows(), static_cast<double>(rows));
    const double prunings =
        std::log2(std::max(passes * kPassKeys / static_cast<double>(lists->kept), 1.0)) / 2;
    trips += waves * prunings * warpRows * (kPruneTrips + tripsToRead(lists->capacity, target.warpSize));
    trips += std::max(static_cast<double>(rows) / target.multiprocessors, 1.0) *
             tripsToRead(design.slices * lists->kept, machine.threads);
  }
  return machine.launchMicroseconds + trips * machine.memoryMicroseconds +
         waves * passes * sharing * std::max(multiplying, loading);
}

}  // namespace xorlane
