// Reads CuTe's layouts and tensors, as its C++ and its Python print them.
#include "layout/text/cute.h"

#include <fmt/ranges.h>

#include "layout/encodings/tile_builder.h"
#include "layout/text/triton.h"

namespace xorlane {
namespace {

/// A nested tuple. For ((2,4),8), `leaves` is {2, 4, 8}, and `structure` has the brackets and commas with a
/// dot for each number.
struct Tuple {
  std::vector<Word> leaves;
  std::vector<int> modes;  // The top-level item that each leaf is in.
  std::string structure;
};

Word readInteger(Scanner& scanner) {
  scanner.accept("cute::");
  const bool isType = scanner.accept("Int <") || scanner.accept("C <");
  scanner.accept("_");  // CuTe marks a compile-time integer with an underscore.
  const Word value = scanner.number();
  if (isType) scanner.expect(">");
  return value;
}

void readTuple(Scanner& scanner, Tuple& tuple, int depth = 0, int mode = 0) {
  scanner.accept("cute::");
  const bool isType = scanner.accept("Shape") || scanner.accept("Stride") || scanner.accept("tuple");
  if (!isType && !scanner.sees("(")) {
    if (tuple.leaves.size() == std::size_t{4} * LinearLayout::kMaxBits) scanner.refuse("at most 256 numbers");
    tuple.leaves.push_back(readInteger(scanner));
    tuple.modes.push_back(mode);
    tuple.structure += '.';
    return;
  }
  if (depth == kMaxCuteNesting) scanner.refuse(fmt::format("at most {} levels of brackets", kMaxCuteNesting));
  tuple.structure += '(';
  int item = 0;
  scanner.list(isType ? "<" : "(", isType ? ">" : ")",
               depth == 0 ? LinearLayout::kMaxDims : LinearLayout::kMaxBits,
               [&] { readTuple(scanner, tuple, depth + 1, depth == 0 ? item++ : mode); });
  tuple.structure += ')';
}

std::optional<CuteSwizzle> readSwizzle(Scanner& scanner) {
  if (!scanner.accept("Swizzle") && !scanner.accept("Sw") && !scanner.accept("SW") && !scanner.accept("S"))
    return std::nullopt;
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
  return CuteSwizzle{values[0], values[1], values[2]};
}

/// "smem_ptr[16b](0x400)" gives 16.
std::optional<int> readPointer(Scanner& scanner) {
  Scanner ahead = scanner;
  if (!ahead.seesName() || !ahead.name().ends_with("ptr") || !ahead.accept("[")) return std::nullopt;
  scanner = ahead;
  const int bits = 1 << std::min(scanner.sizeBits(), 30);
  scanner.expect("b ] (");
  scanner.name();
  scanner.expect(") o");
  return bits;
}

/// The pointer and the swizzle that may come before the shape.
struct Prefix {
  std::optional<CuteSwizzle> swizzle;
  std::optional<int> elementBits;
  bool swizzlesBytes = false;
};

/// The inside of Python's "ptr<f16, smem, align<1024>, S<3,4,3>>".
Prefix readPointerType(Scanner& scanner) {
  Prefix prefix{.elementBits = readElementBits(scanner)};
  while (scanner.accept(",")) {
    prefix.swizzle = readSwizzle(scanner);
    if (prefix.swizzle) break;
    scanner.name();
    if (scanner.sees("<")) scanner.numbers("<", ">");
  }
  prefix.swizzlesBytes = prefix.swizzle.has_value();
  scanner.expect("> o");
  return prefix;
}

Prefix readPrefix(Scanner& scanner) {
  Prefix prefix =
      scanner.accept("ptr <") ? readPointerType(scanner) : Prefix{.elementBits = readPointer(scanner)};
  if (prefix.swizzle) return prefix;
  prefix.swizzle = readSwizzle(scanner);
  if (!prefix.swizzle) return prefix;
  if (!scanner.accept("_")) scanner.expect("o");
  if (const auto bits = readPointer(scanner)) return {prefix.swizzle, bits, true};
  if (Scanner ahead = scanner; ahead.sees("_") || ahead.seesNumber()) {
    const Word offset = readInteger(ahead);
    if (!ahead.accept("o")) return prefix;
    if (offset != 0) scanner.refuse("an offset of 0, since no other is linear");
    scanner = ahead;
  }
  return prefix;
}

/// Reads shape:stride. A leaf of extent 8 and stride s gives the bases s, 2s and 4s.
std::pair<DimList, Vectors> readModes(Scanner& scanner) {
  scanner.accept("cute::");
  const bool isType = scanner.accept("Layout <");
  Tuple shape;
  Tuple stride;
  readTuple(scanner, shape);
  scanner.expect(isType ? "," : ":");
  Scanner start = scanner;
  readTuple(scanner, stride);
  if (shape.structure != stride.structure) start.refuse("strides that nest as the shape does");
  if (isType) scanner.expect(">");

  DimList ins;
  Vectors bases;
  for (std::size_t i = 0; i < shape.leaves.size(); ++i) {
    while (std::ssize(ins) <= shape.modes[i]) ins.push_back({tensorDim(ins.size()), 0});
    const bool mayBeStages = shape.modes[i] >= 2 && shape.modes[i] == shape.modes.back();
    const int bits =
        sizeToBits(shape.leaves[i], ins.back().name,
                   mayBeStages ? "not linear over F2 (leave out the stage mode, if the last is one)"
                               : "not linear over F2");
    if (bitWidth(stride.leaves[i]) + bits - 1 > LinearLayout::kMaxBits)
      fail("the stride {} leads beyond 2^64", stride.leaves[i]);
    for (int j = 0; j < bits; ++j) bases.push_back(stride.leaves[i] << j);
    ins.back().bits += bits;
  }
  checkDims(ins, "the CuTe layout");
  return {ins, bases};
}

/// Splits a padded layout into a linear one with no gaps, and the steps that put the gaps back.
ReadLayout padded(const DimList& ins, Vectors bases) {
  Vectors steps = bases;
  std::erase(steps, 0);
  std::ranges::sort(steps);
  if (std::ranges::adjacent_find(steps) != steps.end())
    fail("not linear over F2: among the offsets [{}], a sum is not the xor", fmt::join(bases, ", "));
  for (Word& basis : bases)
    basis = basis == 0 ? 0 : bit(static_cast<int>(std::ranges::find(steps, basis) - steps.begin()));
  return {LinearLayout::fromFlatBases(ins, {{"offset", static_cast<int>(steps.size())}}, bases), {}, steps};
}

/// Reads a thread-value layout: mode 0 is the threads, and mode 1 is a thread's values. Its offsets index the
/// tensor in column-major order.
LinearLayout asThreadsAndValues(const ReadLayout& read, const Shape& shape, int warpSize) {
  const LinearLayout& cute = read.layout;
  DimList outs;
  for (const Word size : shape)
    outs.push_back({tensorDim(outs.size()), sizeToBits(size, tensorDim(outs.size()), "the shape")});
  if (!read.steps.empty() || cute.getNumInDims() != 2 || cute.getTotalOutDimSizeLog2() > totalBits(outs))
    fail("with a shape, a CuTe layout has the two modes (threads, values), and lies within {}", shape);
  const int threadBits = cute.ins()[0].bits;
  const int laneBits = std::min(threadBits, ceilLog2(warpSize));
  const DimList ins{{"register", cute.getTotalInDimSizeLog2() - threadBits},
                    {"lane", laneBits},
                    {"warp", threadBits - laneBits},
                    {"block", 0}};
  return LinearLayout::fromFlatBases(
      ins, outs, joined(cute.flatBases().subspan(threadBits), cute.flatBases().first(threadBits)));
}

ReadLayout readBare(Scanner& scanner, const ReadOptions& options) {
  const Prefix prefix = readPrefix(scanner);
  CuteSwizzle swizzle = prefix.swizzle.value_or(CuteSwizzle());
  const int counted = prefix.swizzlesBytes ? prefix.elementBits.value_or(0) : options.swizzleElementBits;
  if (prefix.swizzle && counted > 0) swizzle.base -= ceilLog2(counted) - 3;
  if (swizzle.base < 0) scanner.refuse("an element no wider than the swizzle's base");
  auto [ins, bases] = readModes(scanner);
  ReadLayout read;
  if (areDisjoint(bases)) {
    Word reached = 0;
    for (Word& basis : bases) reached |= basis = swizzle(basis);
    read.layout = LinearLayout::fromFlatBases(ins, {{"offset", bitWidth(reached)}}, bases);
  } else {
    read = padded(ins, bases);
    if (swizzle.bits > 0) fail("not linear over F2: the layout is padded as well as swizzled");
  }
  read.elementBits = prefix.elementBits;
  if (options.shape && !options.shapeIfNeeded)
    read.layout = asThreadsAndValues(read, *options.shape, options.warpSize);
  return read;
}

}  // namespace

bool seesCute(Scanner scanner) {
  const auto sees = [&](std::string_view start) { return scanner.sees(start); };
  if (std::ranges::any_of(std::array{"S", "_", "!cute.", "cute::", "Layout <", "tensor < ptr"}, sees))
    return true;
  return (sees("(") && !sees("( empty")) || scanner.seesNumber() || readPointer(scanner);
}

ReadLayout readCute(Scanner& scanner, const ReadOptions& options) {
  const bool isQuoted = scanner.accept("!cute.layout < \"") || scanner.accept("!cute.composed_layout < \"");
  const bool isTensor = scanner.accept("tensor <");
  ReadLayout read = readBare(scanner, options);
  if (isTensor) scanner.expect(">");
  if (isQuoted) scanner.expect("\" >");
  if (read.elementBits) scanner.accept(":");  // print_tensor goes on with the values.
  return read;
}

}  // namespace xorlane
