#include "codegen/schedule/rows/traffic.h"

#include <algorithm>
#include <cmath>

#include "codegen/schedule/footprint.h"
#include "codegen/schedule/tiling.h"

namespace xorlane {
namespace {

constexpr double kCyclesForLoadedSector = 0.64;
/// Each run of a block's bytes costs memory as much as this many more bytes.
constexpr double kBytesForRun = 7.5;
/// A block shares a sector with other blocks if it uses only a part. The rest costs this share of a byte
/// each.
constexpr double kShareOfLoadedRest = 0.61, kShareOfStoredRest = 3.7;

bool isSameInAllRows(const Problem& problem, int operand) {
  return std::ranges::all_of(problem.rows, [&](const Axis& axis) { return axis.strides[operand] == 0; });
}

/// The vectors of an operand that a thread moves in a pass.
double vectorsOf(const Problem& problem, const Design& design, int operand) {
  const Access& access = design.access;
  const double vectors =
      1.0 * design.repeats * design.tile.colSlots() * design.tile.rowSlots() / access.joined[operand];
  if ((problem.per(Per::group) & only(operand)) != 0)
    return vectors / std::min(problem.groupSize(), access.vector);
  if (isSameInAllRows(problem, operand) && !access.peelsHead) return vectors / design.tile.rowSlots();
  return vectors / colsAlike(problem, access, operand);
}

double edgesOf(const Design& design) {
  return static_cast<double>(ceilDiv(design.access.edgeCols, design.tile.threadsPerRow())) *
         design.tile.rowSlots();
}

/// The power of two, in bytes, of which the start of each run of an operand is a multiple.
double alignmentOf(const Problem& problem, const Access& access, int operand) {
  const Axis& near = (access.along == Along::rows ? problem.rows : problem.cols).back();
  std::int64_t multiples = kLineBytes | problem.misalignments[operand];
  for (const AxisList* axes : {&problem.rows, &problem.cols}) {
    for (const Axis& axis : *axes) multiples |= &axis == &near ? 0 : axis.strides[operand];
  }
  return static_cast<double>(std::max<std::int64_t>(multiples & -multiples, access.widths[operand]) *
                             sizeOf(problem.type(operand)));
}

/// The bytes of memory for each element. A gap between elements counts, up to the size of a sector.
double bytesForElement(const Problem& problem, int operand) {
  std::int64_t bytes = kSectorBytes;
  for (const AxisList* axes : {&problem.rows, &problem.cols}) {
    for (const Axis& axis : *axes) {
      if (axis.strides[operand] != 0)
        bytes = std::min(bytes, sizeOf(problem.type(operand)) * std::abs(axis.strides[operand]));
    }
  }
  return static_cast<double>(bytes);
}

/// An operand's own elements, in a call of so many rows.
double elementsOf(const Problem& problem, std::int64_t rows, int operand) {
  double elements = 1;
  for (const Axis& axis : problem.cols)
    elements *=
        axis.strides[operand] != 0 ? static_cast<double>(problem.extentAlong(operand, axis.extent)) : 1;
  auto outermost = static_cast<double>(rows);
  for (const Axis& axis : std::span(problem.rows).subspan(1)) {
    const auto extent = static_cast<double>(std::max<std::int64_t>(axis.extent, 1));
    outermost /= extent;
    elements *= axis.strides[operand] != 0 ? extent : 1;
  }
  return problem.rows[0].strides[operand] != 0 ? elements * outermost : elements;
}

}  // namespace

double wordsHeld(const Problem& problem, const Design& design, int operand) {
  const double words = vectorsOf(problem, design, operand) *
                           std::max(design.access.joined[operand] * sizeOf(problem.type(operand)) / 4, 1) +
                       edgesOf(design);
  // An input by column is loaded late, when some of the others are no longer needed.
  return (problem.per(Per::column) & only(operand)) != 0 ? words / 2 : words;
}

Traffic trafficOf(const Problem& problem, const Target& target, const Design& design, std::int64_t rows,
                  OperandSet operands) {
  const Tile& tile = design.tile;
  const Access& access = design.access;
  const auto cols = static_cast<Word>(problem.colCount());
  Traffic traffic;
  for (const int operand : Members(operands)) {
    std::vector<double> distances;
    const auto addBits = [&](const BitMap& ofRows, const BitMap& ofCols, int first, int end) {
      for (int i = first; i < end; ++i) {
        if (std::cmp_less(ofRows[i], rows) && ofCols[i] < cols)
          distances.push_back(distanceTo(problem, operand, static_cast<std::int64_t>(ofRows[i]),
                                         static_cast<std::int64_t>(ofCols[i])));
      }
    };
    const int size = sizeOf(problem.type(operand));
    const int laneBits = ceilLog2(target.warpSize);
    addBits(tile.threadRow, tile.threadCol, 0, laneBits);
    const double alignment = alignmentOf(problem, access, operand);
    const double vectorBytes = access.joined[operand] * size;
    const double warpLines = Footprint(distances, vectorBytes, kLineBytes).granules(alignment);
    const double warpSectors = Footprint(distances, vectorBytes, kSectorBytes).granules(alignment);

    addBits(tile.threadRow, tile.threadCol, laneBits, ceilLog2(tile.threads()));
    addBits(tile.registerRow, tile.registerCol, 0, tile.rowSlotBits + tile.colSlotBits);
    int repeats = 1;
    for (; tile.blocks() == 1 && repeats < design.repeats; repeats *= 2)
      distances.push_back(distanceTo(problem, operand, 0, std::int64_t{repeats} * tile.cols()));
    const Footprint ofBlock(distances, size, kSectorBytes);

    const bool isWritten = problem.definition->operand(operand).written;
    const double vectors = vectorsOf(problem, design, operand);
    const double edges = edgesOf(design);
    const double pieces = vectors * std::log2(access.joined[operand] / access.widths[operand]);
    traffic.accesses += vectors + edges;
    traffic.pieces += pieces;
    traffic.heldBytes += 4 * wordsHeld(problem, design, operand);
    traffic.lines += (vectors + pieces) * warpLines + edges;
    // The L1 cache merges a block's loads of one sector, but passes each of a warp's stores on.
    traffic.sectorCycles +=
        isWritten ? (vectors * warpSectors + edges) * tile.threads() / target.warpSize
                  : kCyclesForLoadedSector * ofBlock.granules(alignment) * design.repeats / repeats;
    const double each = bytesForElement(problem, operand);
    const double bytes = each * elementsOf(problem, rows, operand);
    const double used = std::ldexp(each, static_cast<int>(std::ranges::count_if(
                                             distances, [](double distance) { return distance > 0; })));
    const double rest = std::max(ofBlock.granules(alignment) * kSectorBytes / used - 1, 0.0);
    traffic.bytes += bytes;
    traffic.costInBytes += bytes * (1 + kBytesForRun / std::max<double>(ofBlock.runBytes, kSectorBytes) +
                                    rest * (isWritten ? kShareOfStoredRest : kShareOfLoadedRest));
  }
  return traffic;
}

}  // namespace xorlane
