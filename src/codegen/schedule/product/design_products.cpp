// Designs the kernels of rows that are products: the instruction, the tile, the ring of buffers, the slices
// of the keys, and top-k's lists.
//
// Nothing here may depend on the number of keys but through `mostKeys`, because all calls with the same
// source share one Program.
#include "codegen/schedule/product/design_products.h"

#include <algorithm>

#include "codegen/product_operands.h"
#include "codegen/schedule/product/product_layouts.h"
#include "codegen/schedule/select/selection_sizes.h"
#include "layout/fail.h"
#include "xorlane/nearest.h"

namespace xorlane {
namespace {

/// More buffers than this hide no more latency.
constexpr int kMostBuffers = 8;
/// With fewer buffers than this beside them, the queries are better loaded again for each pass.
constexpr int kBuffersBesideQueries = 4;
/// The shared memory for the buffers' mbarriers and counters, and that the driver reserves for a block.
constexpr int kRingSlack = kMostBuffers * 16, kReservedBytes = 1024;
constexpr int kRingAlignment = 8 * kChunkBytes;
/// Up to this many passes, a block is so short that a second one on the multiprocessor should hide its start.
constexpr int kShortSweep = 16;
/// Under `batchInvariant`, a slice has at least this many passes, and a row at most this many slices.
constexpr int kInvariantPasses = 32, kMostInvariantSlices = 128;
constexpr int kListEntryBytes = 8, kRowStateBytes = 16, kWarpBinBits = 8;
/// A warp's queue has a group for each lane, of this many scores and bytes.
constexpr int kGroupScores = 8, kGroupBytes = 40;
/// A sample has this many groups for each of the k places, if it can. Its limit then lets about 15% more
/// scores pass than the k-th best of the whole sample would.
constexpr int kGroupsPerPlace = 4;
/// A wider stride would save at most 3% of the time, and take more scratch memory.
constexpr int kMostSampleStride = 32;
/// All of a row's slices may leave this many Entries without pruning, even if k is small.
constexpr int kCheapEntries = 512;

ProductInstruction instructionOf(const Problem& problem, const Target& target) {
  using enum ProductInstruction;
  const int generation = target.computeCapability();
  const bool isExactF32 =
      problem.productType() == DType::f32 && problem.constant("productTf32") == 0 && !screens(problem);
  const auto asked = static_cast<ProductInstruction>(problem.constant("productInstruction"));
  if (asked == automatic) return isExactF32 || generation < 80 ? fma : generation == 90 ? wgmma : mma;
  if ((asked == wgmma && generation != 90) || (asked == mma && generation < 80))
    fail("{} does not have the instruction {}", target.name, asked == wgmma ? "wgmma" : "mma");
  if (asked != fma && isExactF32) fail("tensor cores take f32 operands only as TF32, so set `tf32` too");
  return asked;
}

/// Whether each piece of 16 bytes of the queries or the keys can be moved as one.
bool hasAlignedPieces(const Problem& problem, int operand) {
  const int piece = kVectorBytes / sizeOf(problem.productType());
  const auto isAligned = [&](const Axis& axis) { return axis.strides[operand] % piece == 0; };
  return problem.constant(operand == kLead ? "productQueryStep" : "productKeyStep") == 1 &&
         problem.misalignments[operand] == 0 && std::ranges::all_of(problem.rows, isAligned) &&
         isAligned(problem.cols[0]);
}

/// A tensor map has one dim of rows and one of batches, and takes only positive strides.
bool suitsTma(const Problem& problem, const Design& design) {
  const int keys = problem.definition->productKeys;
  const Axis& outer = problem.rows[0];
  return design.access.widths[kLead] > 1 && design.access.widths[keys] > 1 &&
         problem.rows.size() == (present(design.products).rowsPerBatch > 0 ? 2 : 1) &&
         problem.colCount() > 0 && problem.constant("productDepth") > 0 &&
         problem.rows.back().strides[kLead] > 0 && problem.cols[0].strides[keys] > 0 &&
         outer.strides[kLead] >= 0 && outer.strides[keys] >= 0;
}

std::int64_t chunksOf(const Problem& problem) {
  const std::int64_t bytes = std::int64_t{problem.constant("productDepth")} * sizeOf(problem.productType());
  return std::max<std::int64_t>(ceilDiv(bytes, kChunkBytes), 1);
}

/// Sizes the ring that follows the first `taken` bytes of shared memory. Returns whether two buffers fit.
bool planRing(const Problem& problem, const Target& target, int taken, Design& design) {
  ProductDesign& products = present(design.products);
  taken = static_cast<int>(roundUp(taken, kRingAlignment));
  const int queryBytes = design.tile.rows() * kChunkBytes;
  const int keyBytes = kPassKeys * kChunkBytes;
  const std::int64_t allQueries = chunksOf(problem) * queryBytes;
  const int room =
      (target.sharedBytes + kReservedBytes) / products.residentBlocks - kReservedBytes - taken - kRingSlack;
  products.keepsQueries =
      (room - allQueries) / keyBytes >= std::min(kBuffersBesideQueries, room / (queryBytes + keyBytes));
  const int fixed = products.keepsQueries ? static_cast<int>(allQueries) : 0;
  const int each = keyBytes + (products.keepsQueries ? 0 : queryBytes);
  products.buffers = std::min((room - fixed) / each, kMostBuffers);
  products.buffersAt = taken;
  design.sharedBytes = taken + kRingSlack + fixed + products.buffers * each;
  return products.buffers >= 2;
}

Design designTile(const Problem& problem, const Target& target, ProductInstruction instruction, int warps,
                  int warpRows) {
  const LinearLayout accumulators = accumulatorLayout(instruction, warps, warpRows, target);
  Design design{
      .tile = Tile(accumulators, target.warpSize), .interleaves = true, .estimate = estimateProducts};
  ProductDesign& products =
      design.products.emplace(withLayouts(instruction, accumulators, design.tile, target));
  products.mostKeys = std::max<std::int64_t>(ceilPow2(problem.colCount()), kKeysPerTermBlock);
  products.rowsPerBatch = rowsPerBatch(problem);
  design.access.widths.fill(1);
  design.access.joined.fill(1);
  for (const int operand : {kLead, problem.definition->productKeys}) {
    if (hasAlignedPieces(problem, operand))
      design.access.widths[operand] = kVectorBytes / sizeOf(problem.productType());
  }
  products.usesTma = instruction == ProductInstruction::wgmma && suitsTma(problem, design);
  return design;
}

/// Returns the largest useful tile whose buffers fit. `addOwn(design)` adds what the operation needs besides
/// the products, and returns the shared memory that this takes.
template <class AddOwn>
Design designProducts(const Problem& problem, const Target& target, const Schedule& schedule, AddOwn addOwn) {
  if (schedule.layout || schedule.repeats != 0 || schedule.strategy != Strategy::automatic ||
      (schedule.chunk != 0 && !problem.definition->kernels))
    fail(
        "the instruction decides the layout of products, so their schedule takes only `slices`, `registers`, "
        "and for top-k `chunk`");
  const ProductInstruction instruction = instructionOf(problem, target);
  // A small call gets tiles of fewer rows, so that every multiprocessor has one.
  const std::int64_t blocksForTile = ceilDiv(ceilPow2(problem.colCount()), kKeysPerTermBlock);
  const std::int64_t rows = std::min(rowsPerBatch(problem) > 0 ? rowsPerBatch(problem) : tuningRows(problem),
                                     ceilDiv(tuningRows(problem) * blocksForTile, target.multiprocessors));
  const int warpRows = warpRowsOf(instruction, rows, target);
  // A further input by element takes as many registers as the accumulators do.
  const bool isLean = (problem.tiled() & ~problem.definition->written & ~only(kLead)) == 0;
  // Four warpgroups halve the keys' traffic from the L2 cache, which two would nearly saturate.
  const bool isWide =
      instruction == ProductInstruction::wgmma && isLean && problem.colCount() > kShortSweep * kPassKeys;
  const int leastWarps = instruction == ProductInstruction::wgmma ? 4 : 1;
  for (int warps = pow2Between(ceilDiv(rows, warpRows), 4, isWide ? 16 : 8); warps >= leastWarps;
       warps /= 2) {
    for (int resident = warps <= (isLean ? 8 : 4) && instruction != ProductInstruction::fma ? 2 : 1;
         resident > 0; --resident) {
      Design design = designTile(problem, target, instruction, warps, warpRows);
      present(design.products).residentBlocks = resident;
      design.registers = schedule.registers > 0
                             ? std::max(schedule.registers, 128)
                             : std::min(kRegistersPerMultiprocessor / resident / design.tile.threads(), 255);
      if (planRing(problem, target, addOwn(design), design) &&
          (resident == 1 || present(design.products).buffers > 2))
        return design;
    }
  }
  fail("products need two buffers in shared memory, but a block on {} has only {} bytes", target.name,
       target.sharedBytes);
}

/// Returns the number of slices from `least` to `most` that makes a sweep quickest.
int quickestSlices(const Problem& problem, const Target& target, const Design& design, int stride, int least,
                   std::int64_t most) {
  const auto timeOf = [&](int slices) {
    return estimateSweep(problem, target, design, tuningRows(problem), slices, stride);
  };
  int best = least;
  double shortest = timeOf(best);
  for (int slices = least + 1; slices <= most; ++slices) {
    // Each slice takes scratch memory, so a small gain is not worth having.
    if (const double time = timeOf(slices); time < 0.98 * shortest) {
      shortest = time;
      best = slices;
    }
  }
  return best;
}

void chooseSlices(const Problem& problem, const Target& target, const Schedule& schedule, Design& design,
                  std::int64_t most) {
  const std::int64_t passes = present(design.products).mostKeys / kPassKeys;
  most = std::min(most, passes);
  const std::int64_t slices = schedule.slices > 0 ? schedule.slices
                              : problem.batchInvariant
                                  ? std::min<std::int64_t>(passes / kInvariantPasses, kMostInvariantSlices)
                                  : quickestSlices(problem, target, design, 1, 1, most);
  design.slices = static_cast<int>(std::clamp<std::int64_t>(slices, 1, most));
  // With one pass, the Engine would take the row to be held.
  design.passes = std::max<std::int64_t>(ceilDiv(passes, design.slices), 2);
}

/// There is no sample if k is so near the number of keys that most scores would reach its limit.
std::optional<SampleDesign> designSample(const Problem& problem, const Target& target,
                                         const Schedule& schedule, const Design& design) {
  const ProductDesign& products = present(design.products);
  const int lanes = design.tile.threadsPerRow();
  // Each group takes a register for each row slot, and so does each key's term or bias.
  const bool isLean =
      !screens(problem) && !problem.has(problem.definition->productBias) && !problem.has("allowed");
  const int mostGroups = kPassKeys / lanes / (isLean ? 2 : 8);
  const std::int64_t wanted = kGroupsPerPlace * problem.k;
  const std::int64_t leastSlices = ceilDiv(wanted, lanes * mostGroups);
  // The call may have only just over half of `mostKeys`.
  const std::int64_t surePasses = products.mostKeys / kPassKeys / 2;
  if (leastSlices > 2 * surePasses) return std::nullopt;
  const auto stride = static_cast<int>(std::clamp<std::int64_t>(
      schedule.chunk > 0 ? schedule.chunk
                         : std::min(bestSampleStride(problem, target, products), kMostSampleStride),
      1, std::max<std::int64_t>(surePasses / leastSlices, 1)));
  const int slices =
      quickestSlices(problem, target, design, stride, static_cast<int>(leastSlices),
                     std::min(surePasses / stride,
                              leastSlices + std::int64_t{target.multiprocessors} * products.residentBlocks));
  return SampleDesign{stride, pow2Between(ceilDiv(2 * wanted, lanes * slices), 1, mostGroups), slices};
}

/// Bounds the errors that device/product/screening.cuh allows for, relative to |q| |k|. A tensor core
/// truncates each term that it adds, and the norms and the exact results have rounding errors too. TF32 also
/// truncates each operand to 10 bits after the point.
double relativeErrorOf(const Problem& problem, ProductInstruction instruction) {
  const bool truncates = problem.productType() == DType::f32 && instruction != ProductInstruction::fma;
  return (problem.constant("productDepth") + 8.0) * 0x1p-21 + (truncates ? 0x1p-9 : 0);
}

void sizeLists(const Problem& problem, const Target& target, Design& design) {
  ProductDesign& products = present(design.products);
  ListDesign& lists = present(products.lists);
  const std::int64_t sliceKeys = design.passes * kPassKeys;
  const std::optional<SampleDesign>& sample = lists.sample;
  lists.likely = sample ? std::min(problem.k * sample->stride * 5 / 4, products.mostKeys) : products.mostKeys;
  const std::int64_t seldomPassed = 2 * ceilDiv(lists.likely, design.slices) + 8;
  // The slack lets radix selection stop early. When screening, it also holds the keys whose ranges overlap.
  lists.pruned = std::min(problem.k + (screens(problem) ? problem.k + 16 : problem.k / 4 + 4), sliceKeys);
  lists.kept = std::max(lists.pruned,
                        std::min<std::int64_t>(seldomPassed, kCheapEntries / std::max(design.slices, 4)));
  lists.capacity = std::min(std::max(lists.kept + lists.pruned / 2, seldomPassed), sliceKeys) +
                   std::int64_t{target.warpSize} * kGroupScores + kPassKeys;
  lists.kept = std::min(lists.kept, sliceKeys);
  lists.sweepingBlocks = target.multiprocessors * products.residentBlocks;
  const std::int64_t sampleBytes = sample ? std::int64_t{sample->slices} * design.tile.threadsPerRow() *
                                                sample->groups * sizeOf(DType::f32)
                                          : 0;
  lists.rowBytes = kListEntryBytes + std::max(sampleBytes, design.slices * lists.kept * kListEntryBytes);

  const std::int64_t batchRows = products.rowsPerBatch;
  const std::int64_t termBytes = lists.keyTerms * sizeOf(DType::f32);
  // A batch's last tile has working lists for the rows that it lacks, which at most doubles them.
  const int padding = batchRows > design.tile.rows() && batchRows % design.tile.rows() != 0 ? 2 : 1;
  design.scratch = {
      .perRow = lists.rowBytes + (batchRows > 0 ? ceilDiv(termBytes, batchRows) : 0),
      .partialRows = ceilDiv(lists.sweepingBlocks, design.slices) * design.tile.rows() / padding,
      .perPartialRow = padding * design.slices * lists.capacity * kListEntryBytes,
      .fixed = batchRows > 0 ? 0 : termBytes};
}

/// Sizes the block that merges a row's lists.
void addSorting(const Problem& problem, const Target& target, Design& design) {
  ListDesign& lists = present(present(design.products).lists);
  const auto places =
      static_cast<int>(std::min<std::int64_t>(problem.k, maxPlacesPerBlockOf(problem, target)));
  const std::int64_t wanted = std::max({std::min(lists.likely, design.slices * lists.kept) / 16,
                                        std::int64_t{places} / 4, screens(problem) ? 4 * problem.k : 0});
  const int threads = pow2Between(wanted, target.warpSize, mostUsefulThreads(target));
  const int sweepBytes = design.sharedBytes;
  design.entryBytes = kListEntryBytes;
  const SelectionDesign& selection =
      addSelection(design, problem, target, threads, places, candidatesFor(places));
  lists.sortSharedBytes =
      std::exchange(design.sharedBytes, sweepBytes) + 2 * reduceScratchBytes(selection.teamTile, 4);
}

}  // namespace

bool screens(const Problem& problem) {
  const int metric = problem.definition->constantNamed("metric");
  return problem.definition->kernels && metric >= 0 &&
         (static_cast<Metric>(problem.constants[metric]) != Metric::innerProduct ||
          problem.productType() == DType::f32);
}

std::int64_t rowTilesOf(const Design& design, std::int64_t rows) {
  const std::int64_t batchRows =
      present(design.products).rowsPerBatch > 0 ? present(design.products).rowsPerBatch : rows;
  return ceilDiv(rows, batchRows) * ceilDiv(batchRows, design.tile.rows());
}

std::pair<Design, RowDesign> designProductRows(const Problem& problem, const Target& target,
                                               const Schedule& schedule) {
  RowDesign rowDesign;
  Design design = designProducts(problem, target, schedule, [&](Design& own) {
    chooseSlices(problem, target, schedule, own, std::int64_t{4} * target.multiprocessors);
    planExchanges(problem, target, own, rowDesign = {});
    return own.sharedBytes;
  });
  return {std::move(design), std::move(rowDesign)};
}

Design designProductTopK(const Problem& problem, const Target& target, const Schedule& schedule) {
  Design design = designProducts(problem, target, schedule, [&](Design& own) {
    ProductDesign& products = present(own.products);
    const Tile warps = teamsOf(own.tile.threads(), target.warpSize, target);
    const std::int64_t rows = products.rowsPerBatch > 0 ? products.rowsPerBatch : tuningRows(problem);
    const bool isOneTile = rows <= own.tile.rows();
    products.lists = {.warpTile = warps,
                      .warpBinBits = kWarpBinBits,
                      .keyTerms = screens(problem) ? products.mostKeys : 0,
                      .findsKeyTerms = screens(problem) && isOneTile && own.tile.threads() >= kPassKeys,
                      .relativeError = relativeErrorOf(problem, products.instruction)};
    return own.tile.rows() * kRowStateBytes +
           warps.rows() *
               std::max(teamStorageBytes({.teamTile = warps, .binBits = kWarpBinBits}, kListEntryBytes),
                        target.warpSize * kGroupBytes);
  });
  ProductDesign& products = present(design.products);
  chooseSlices(problem, target, schedule, design,
               std::int64_t{target.multiprocessors} * products.residentBlocks);
  present(products.lists).sample = designSample(problem, target, schedule, design);
  sizeLists(problem, target, design);
  addSorting(problem, target, design);
  return design;
}

}  // namespace xorlane
