#include "layout/lint/global_memory.h"

#include "layout/analysis/banks.h"
#include "layout/encodings/tile_builder.h"

namespace xorlane {
namespace {

/// Rows start 2^8 row lengths apart.
constexpr int kGapBits = 8;

/// Triton lays a thread's first registers, and then a warp's first lanes, along the contiguous dim. This
/// finds that dim again.
int contiguousDim(const LinearLayout& layout, int elementBits) {
  const LinearLayout distinct = layout.removeZeroBasesAlongDim("register");
  const int ofRegisters = orderAlong(distinct, "register")[0];
  const int ofLanes = orderAlong(distinct, "lane")[0];
  const Dim dim = layout.outs()[ofRegisters];
  if (layout.sublayoutIsZero({"lane"}, layout.getOutDimNames())) return ofRegisters;

  // A thread's first 2^`run` registers hold consecutive elements.
  int run = 0;
  while (run < distinct.getInDimSizeLog2("register") &&
         distinct.getBasis("register", run, dim.name) == bit(run))
    ++run;
  // The registers only repeat the threads' tile, and so say little about the contiguous dim, in two cases:
  // they hold no consecutive elements, or they cover a whole dim that is longer than one vector. Triton
  // repeats a tile along the contiguous dim first, until that dim is full.
  const bool repeats =
      run == 0 || (run == dim.bits && bit(run) > static_cast<Word>(kWidestAccess / elementBits));
  if (repeats && distinct.sublayoutIsZero({"register"}, {tensorDim(ofLanes)})) return ofLanes;
  if (!repeats && run < dim.bits && layout.sublayoutIsZero({"lane"}, {dim.name})) return ofRegisters;
  // The two dims are the same, or either would explain the layout. Row-major tensors are the more common.
  return std::max(ofRegisters, ofLanes);
}

}  // namespace

LinearLayout offsetsInGlobalMemory(const LinearLayout& layout, int elementBits) {
  std::vector<DimName> order = layout.getOutDimNames();
  std::ranges::rotate(order, order.begin() + contiguousDim(layout, elementBits));
  const LinearLayout packed = layout.transposeOuts(order);
  const int rowBits = packed.outs()[0].bits;
  Vectors offsets;
  for (const Word basis : packed.flatBases())
    offsets.push_back((basis & lowMask(rowBits)) | shiftUp(basis & ~lowMask(rowBits), kGapBits));
  return LinearLayout::fromFlatBases(packed.ins(), {{"offset", packed.getTotalOutDimSizeLog2() + kGapBits}},
                                     offsets);
}

}  // namespace xorlane
