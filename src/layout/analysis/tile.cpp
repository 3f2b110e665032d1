#include "layout/analysis/tile.h"

#include <algorithm>
#include <utility>

#include "layout/algebra/span.h"
#include "layout/analysis/distributed.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kMaxTileBits = 24;  // Keeps positions within a tile far inside an int.

/// Gives `layout` exactly the dims of a tile, with col as the low bits of a flat basis.
LinearLayout withTileDims(const LinearLayout& layout, int warpSize) {
  const LinearLayout unit({}, {{"col", 1}, {"row", 1}});
  const LinearLayout full = unit * onWholeWarps(layout, warpSize, "a kernel's layout");
  if (!haveSameNames(full.outs(), unit.outs()))
    fail("a kernel's layout maps to row and col, not to {}", describe(layout.outs()));
  if (full.getTotalInDimSizeLog2() > kMaxTileBits) {
    fail("the layout's in dims {} are too large for one tile", describe(layout.ins()));
  }
  if (!full.isSurjective()) fail("the layout leaves elements of {} to no thread", describe(layout.outs()));
  return full.transposeOuts({"col", "row"});
}

/// Renumbers each thread's registers without changing its elements. A thread holds a coset of the span of the
/// registers' bases, so any basis of that span and any member of the coset name the same elements. The
/// reduced basis puts consecutive elements in consecutive registers, and the reduced members give the threads
/// that share a row the same row slot for it.
LinearLayout renameRegisters(const LinearLayout& layout) {
  const auto registers = layout.flatBases("register");
  const Subspace span(registers);
  BitMap bases = span.reducedBasis();
  for (const Word basis : layout.flatBases().subspan(registers.size())) bases.push_back(span.reduce(basis));
  DimList ins = layout.ins();
  ins[0].bits = span.dimension();
  return LinearLayout::fromFlatBases(ins, layout.outs(), bases);
}

BitMap project(const LinearLayout& layout, const std::vector<DimName>& ins,
               const std::vector<DimName>& outs) {
  return toVectors(layout.sublayout(ins, outs).flatBases());
}

}  // namespace

Tile::Tile(const LinearLayout& given, int warpSize) : layout(renameRegisters(withTileDims(given, warpSize))) {
  const std::vector<DimName> thread{"lane", "warp", "block"};
  threadBits = layout.getInDimSizeLog2("lane") + layout.getInDimSizeLog2("warp");
  blockBits = layout.getInDimSizeLog2("block");
  rowBits = layout.getOutDimSizeLog2("row");
  colBits = layout.getOutDimSizeLog2("col");
  threadRow = project(layout, thread, {"row"});
  threadCol = project(layout, thread, {"col"});
  registerRow = project(layout, {"register"}, {"row"});
  registerCol = project(layout, {"register"}, {"col"});
  colSlotBits = static_cast<int>(std::ranges::count(registerRow, 0));
  rowSlotBits = static_cast<int>(registerRow.size()) - colSlotBits;

  // Two threads hold the same elements if their xor is in the kernel (the null space) of the layout. They
  // share a row if it is in the kernel of the layout's row part. The steps are the vectors that extend a
  // basis of the first kernel to a basis of the second.
  const BitMap copies = kernelOf(project(layout, thread, {"col", "row"}));
  const auto blockSize = static_cast<Word>(threads());
  if (!copies.empty() && copies.back() >= blockSize) {
    fail("the layout gives two blocks the same elements; only registers, lanes and warps may hold copies");
  }
  Subspace coordinates(copies);
  for (const Word step : kernelOf(threadRow)) {
    if (!coordinates.insert(step, bit(coordinates.dimension()))) continue;
    steps.push_back(step);
    ++(std::cmp_less(step, warpSize) ? laneSteps : step < blockSize ? warpSteps : blockSteps);
  }

  const int copyBits = static_cast<int>(copies.size());
  for (int i = 0; i < std::ssize(threadRow); ++i) {
    // The bits that complete the basis only choose the row, so they get no coordinate.
    coordinates.insert(bit(i));
    const Word label = coordinates.solve(bit(i)).value_or(0);
    copy.push_back(label & lowMask(copyBits));
    indexInRow.push_back(label >> copyBits);
  }
}

int Tile::vectorWidth(Along along, int limit) const {
  BitMap bases(layout.flatBases().begin(), layout.flatBases().end());
  if (along == Along::rows)
    std::rotate(bases.begin(), bases.begin() + colSlotBits, bases.begin() + std::ssize(registerRow));
  const LinearLayout reordered = LinearLayout::fromFlatBases(layout.ins(), layout.outs(), bases);
  int width = limit;
  while (!divideLeft(reordered, identity1D(width, "register", along == Along::rows ? "row" : "col")))
    width /= 2;
  return width;
}

ColumnHolders holdersOfColumns(const Tile& tile, int bits) {
  // The bases come in the order register, lane, warp, block, and `solve` prefers the earlier ones.
  const Subspace elements(tile.layout.flatBases());
  const int registerBits = tile.colSlotBits + tile.rowSlotBits;
  ColumnHolders holders;
  for (int i = 0; i < bits; ++i) {
    const Word holder = elements.solve(bit(i)).value_or(0);
    holders.registers.push_back(holder & lowMask(registerBits));
    holders.threads.push_back(holder >> registerBits);
  }
  return holders;
}

LinearLayout splitIntoChunks(const Tile& tile, int chunk) {
  return tile.layout.reshapeOuts({{"col", chunk}, {"row", tile.rows() * (tile.cols() / chunk)}});
}

}  // namespace xorlane
