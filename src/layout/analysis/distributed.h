#pragma once

#include "layout/algebra/dims.h"
#include "layout/fail.h"

namespace xorlane {

/// Gives `layout` exactly the in dims register, lane, warp and block, in that order.
inline LinearLayout withThreadDims(const LinearLayout& layout, std::string_view operation) {
  const LinearLayout unit({{"register", {}}, {"lane", {}}, {"warp", {}}, {"block", {}}}, {});
  const LinearLayout full = unit * layout;
  if (!haveSameNames(full.ins(), unit.ins())) {
    fail("{}: the in dims must be among register, lane, warp and block, not {}", operation,
         describe(layout.ins()));
  }
  return full.transposeIns(unit.getInDimNames());
}

/// As `withThreadDims`, but it throws unless the layout has exactly the lanes of a warp, as a kernel needs.
inline LinearLayout onWholeWarps(const LinearLayout& layout, int warpSize, std::string_view operation) {
  const LinearLayout full = withThreadDims(layout, operation);
  if (full.getInDimSizeLog2("lane") != ceilLog2(warpSize)) {
    fail(
        "{}: there are 2^{} lanes, but the target's warps have {}; zeros1D (zeros_1d in Python) fills spare "
        "lanes with copies",
        operation, full.getInDimSizeLog2("lane"), warpSize);
  }
  return full;
}

/// The source and the destination of a conversion, with the same dims in the same order. They may have
/// different numbers of registers, but all other sizes are equal.
struct LayoutPair {
  LayoutPair(const LinearLayout& from, const LinearLayout& to, std::string_view operation)
      : source(withThreadDims(from, operation)), destination(withThreadDims(to, operation)) {
    if (haveSameNames(from.outs(), to.outs())) destination = destination.transposeOuts(from.getOutDimNames());
    if (source.outs() != destination.outs()) {
      fail("{}: the layouts are of different tensors, {} and {}", operation, describe(from.outs()),
           describe(to.outs()));
    }
    if (!std::ranges::equal(std::span(source.ins()).subspan(1), std::span(destination.ins()).subspan(1))) {
      fail("{}: the layouts are over different threads, {} and {}", operation, describe(from.ins()),
           describe(to.ins()));
    }
  }

  LinearLayout source;
  LinearLayout destination;
};

}  // namespace xorlane
