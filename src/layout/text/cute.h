// A CuTe layout, shape:stride, adds its strides where a LinearLayout xors its bases. The two agree exactly
// when no sum carries. That is so if the extents are powers of two, and no two bits of the coordinates touch
// the same bit of the offset. For example, (2,2):(1,2) is linear. (2,2):(1,1) is not, since 1 + 1 is 2 but 1
// ^ 1 is 0.
#pragma once

#include <algorithm>
#include <utility>

#include "layout/algebra/span.h"
#include "layout/text/scanner.h"
#include "xorlane/layout_text.h"

namespace xorlane {

/// Xors the `bits` bits at `base + shift` into those at `base`. A negative shift goes the other way.
struct CuteSwizzle {
  int bits = 0;
  int base = 0;
  int shift = 0;

  Word operator()(Word offset) const {
    const Word source = offset & shiftUp(lowMask(bits), base + std::max(shift, 0));
    return offset ^ (shift > 0 ? shiftDown(source, shift) : shiftUp(source, -shift));
  }
};

inline bool areDisjoint(const Vectors& bases) {
  Word seen = 0;
  return std::ranges::all_of(bases,
                             [&](Word basis) { return (std::exchange(seen, seen | basis) & basis) == 0; });
}

bool seesCute(Scanner scanner);
/// Reads a CuTe layout, which may be swizzled, as a map from "dim0", "dim1" and so on to "offset".
ReadLayout readCute(Scanner& scanner, const ReadOptions& options);

}  // namespace xorlane
