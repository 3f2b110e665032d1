// Finds the strides and the swizzle that give a layout.
#include <fmt/ranges.h>

#include "layout/encodings/tile_builder.h"
#include "layout/text/cute.h"

namespace xorlane {
namespace {

/// Returns a mode's shape and stride. A run of doubling bases, such as 4, 8, 16, becomes extent 8 and stride
/// 4.
std::pair<std::string, std::string> printMode(std::span<const Word> bases) {
  std::vector<Word> extents;
  std::vector<Word> strides;
  for (std::size_t i = 0; i < bases.size(); ++i) {
    if (i > 0 && bases[i] / 2 == bases[i - 1] && bases[i] % 2 == 0 && extents.back() < bit(63)) {
      extents.back() *= 2;
    } else {
      extents.push_back(2);
      strides.push_back(bases[i]);
    }
  }
  if (extents.empty()) return {"1", "0"};
  const auto print = [](const std::vector<Word>& values) {
    return values.size() == 1 ? std::to_string(values[0]) : fmt::format("({})", fmt::join(values, ","));
  };
  return {print(extents), print(strides)};
}

/// Finds the narrowest swizzle after which no two bases share a bit, so that plain strides can give them. A
/// swizzle is its own inverse, so the same swizzle restores the bases.
CuteSwizzle findSwizzle(const Vectors& bases, int outBits) {
  const auto undoes = [&](const CuteSwizzle& swizzle) {
    Vectors plain = bases;
    std::ranges::transform(plain, plain.begin(), swizzle);
    return areDisjoint(plain);
  };
  for (int bits = 0; 2 * bits <= outBits; ++bits) {
    for (int shift = bits; bits + shift <= outBits; ++shift) {
      for (int base = 0; base + bits + shift <= outBits; ++base) {
        for (const int sign : {1, -1}) {
          if (undoes({bits, base, sign * shift})) return {bits, base, sign * shift};
        }
      }
    }
  }
  fail("toCute: no strides and swizzle give the bases [{}]", fmt::join(bases, ", "));
}

}  // namespace

std::string toCute(const LinearLayout& layout) {
  Vectors bases = toVectors(layout.flatBases());
  const CuteSwizzle swizzle = findSwizzle(bases, layout.getTotalOutDimSizeLog2());
  std::ranges::transform(bases, bases.begin(), swizzle);
  std::vector<std::string> shape;
  std::vector<std::string> stride;
  for (const Dim& dim : layout.ins()) {
    const Field field = fieldOrEmpty(layout.ins(), dim.name);
    std::tie(shape.emplace_back(), stride.emplace_back()) =
        printMode(std::span(bases).subspan(field.offset, field.bits));
  }
  return fmt::format(
      "{}({}):({})",
      swizzle.bits > 0 ? fmt::format("Sw<{},{},{}> o _0 o ", swizzle.bits, swizzle.base, swizzle.shift) : "",
      fmt::join(shape, ","), fmt::join(stride, ","));
}

}  // namespace xorlane
