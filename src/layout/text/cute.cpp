// CuTe's shape:stride adds where a LinearLayout xors. The two agree exactly when no sum carries: when extents
// are powers of two, and no two bits of the coordinates touch the same bit of the offset.
#include "layout/text/cute.h"

#include "layout/algebra/span.h"
#include "layout/encodings/tile_builder.h"
#include "xorlane/layout_text.h"

namespace xorlane {
namespace {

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

/// A tuple's numbers, and its brackets and commas with a dot for each number.
struct Tuple {
  std::vector<Word> leaves;
  std::vector<int> modes;  // The top-level item that each leaf is in.
  std::string structure;
};

Word readInteger(Scanner& scanner) {
  scanner.accept("_");  // Marks one that is known at compile time.
  return scanner.number();
}

void readTuple(Scanner& scanner, Tuple& tuple, int depth = 0, int mode = 0) {
  if (!scanner.sees("(")) {
    if (tuple.leaves.size() == std::size_t{4} * LinearLayout::kMaxBits) scanner.refuse("at most 256 numbers");
    tuple.leaves.push_back(readInteger(scanner));
    tuple.modes.push_back(mode);
    tuple.structure += '.';
    return;
  }
  if (depth == kMaxCuteNesting) scanner.refuse(fmt::format("at most {} levels of brackets", kMaxCuteNesting));
  tuple.structure += '(';
  int item = 0;
  scanner.list("(", ")", depth == 0 ? LinearLayout::kMaxDims : LinearLayout::kMaxBits,
               [&] { readTuple(scanner, tuple, depth + 1, depth == 0 ? item++ : mode); });
  tuple.structure += ')';
}

CuteSwizzle readSwizzle(Scanner& scanner) {
  if (!scanner.accept("Swizzle") && !scanner.accept("Sw") && !scanner.accept("SW") && !scanner.accept("S"))
    return {};
  Scanner start = scanner;
  const bool angled = scanner.sees("<");
  std::vector<int> values;
  scanner.list(angled ? "<" : "(", angled ? ">" : ")", 3, [&] {
    const int sign = values.size() == 2 && scanner.accept("-") ? -1 : 1;
    values.push_back(sign * static_cast<int>(std::min<Word>(readInteger(scanner), 1000)));
  });
  if (values.size() != 3 || std::abs(values[2]) < values[0] ||
      values[0] + values[1] + std::abs(values[2]) > LinearLayout::kMaxBits) {
    start.refuse("a swizzle's bits, base and shift, within 64 bits, and with a shift no less than the bits");
  }
  CuteSwizzle swizzle{values[0], values[1], values[2]};
  scanner.expect("o");
  // On a pointer, a swizzle applies to bytes and not to elements.
  if (scanner.accept("smem_ptr [")) {
    Scanner width = scanner;
    swizzle.base -= scanner.sizeBits() - 3;
    if (swizzle.base < 0) width.refuse("an element no wider than the swizzle's base");
    scanner.expect("b ] ( unset ) o");
  } else if (Scanner ahead = scanner; !ahead.sees("(")) {
    const Word offset = readInteger(ahead);
    if (!ahead.accept("o")) return swizzle;
    if (offset != 0) scanner.refuse("an offset of 0, since no other is linear");
    scanner = ahead;
  }
  return swizzle;
}

bool areDisjoint(const Vectors& bases) {
  Word seen = 0;
  return std::ranges::all_of(bases,
                             [&](Word basis) { return (std::exchange(seen, seen | basis) & basis) == 0; });
}

/// Runs of bases that double become one extent and stride. Returns the two tuples.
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

/// The narrowest swizzle under which the bases become disjoint. A swizzle is its own inverse.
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

LinearLayout parseCute(Scanner& scanner) {
  const CuteSwizzle swizzle = readSwizzle(scanner);
  Tuple shape;
  Tuple stride;
  readTuple(scanner, shape);
  scanner.expect(":");
  Scanner start = scanner;
  readTuple(scanner, stride);
  if (shape.structure != stride.structure) start.refuse("strides that nest as the shape does");

  DimList ins;
  Vectors bases;
  for (std::size_t i = 0; i < shape.leaves.size(); ++i) {
    while (std::ssize(ins) <= shape.modes[i]) ins.push_back({tensorDim(ins.size()), 0});
    const int bits = sizeToBits(shape.leaves[i], ins.back().name, "not linear over F2");
    if (bitWidth(stride.leaves[i]) + bits - 1 > LinearLayout::kMaxBits)
      fail("the stride {} leads beyond 2^64", stride.leaves[i]);
    for (int j = 0; j < bits; ++j) bases.push_back(stride.leaves[i] << j);
    ins.back().bits += bits;
  }
  checkDims(ins, "the CuTe layout");
  if (!areDisjoint(bases))
    fail("not linear over F2: among the offsets [{}], a sum is not the xor", fmt::join(bases, ", "));
  Word reached = 0;
  for (Word& basis : bases) reached |= basis = swizzle(basis);
  return LinearLayout::fromFlatBases(ins, {{"offset", bitWidth(reached)}}, bases);
}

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
