// Chooses a layout of shared memory that one layout writes and another reads, both with no bank conflicts.
//
// The bits of the offset are chosen from the lowest up. The vector bits come from the register bases that
// both sides have. The bank bits are the steps between the lanes that the writer's phase serves together. The
// segment bits, which leave the bank unchanged, must avoid the steps within a phase of either side.
//
// For example, take a 32 x 32 matrix of floats, in which the writer's lanes run along a row and the reader's
// down a column, with one float in each access. The bank bits are the 5 column bits. Segment bit i is row bit
// i xor column bit i. So element (row, col) lies in bank row ^ col, which is the usual swizzle.
#include "layout/analysis/banks.h"
#include "layout/analysis/distributed.h"
#include "xorlane/conversion.h"

namespace xorlane {
namespace {

/// The layout's bases, without the first occurrence of each register basis in `taken`.
Vectors basesBesides(const LinearLayout& layout, const Vectors& taken) {
  Vectors rest = toVectors(layout.flatBases());
  for (const Word basis : taken) rest.erase(std::ranges::find(rest, basis));
  return rest;
}

/// Adds to `chosen` each register basis that all `sides` have, and that is not an xor of their other bases.
/// Only such a basis can be a bit of the vector. With any other, threads would disagree on the order of a
/// vector's elements.
Vectors separableRegisters(const std::vector<const LinearLayout*>& sides, Vectors chosen) {
  for (const Word candidate : sides.front()->flatBases("register")) {
    const auto hasIt = [&](const LinearLayout* side) {
      return std::ranges::count(side->flatBases("register"), candidate) == 1;
    };
    if (std::ranges::count(chosen, candidate) > 0 || !std::ranges::all_of(sides, hasIt)) continue;
    Vectors others;
    for (const LinearLayout* side : sides) others = joined(others, basesBesides(*side, {candidate}));
    if (!Subspace(others).contains(candidate)) chosen.push_back(candidate);
  }
  return chosen;
}

/// Drops the registers that hold copies, since a conversion need not move them.
LinearLayout withoutCopies(const LinearLayout& layout) {
  std::vector<int> kept;
  Subspace span;
  for (int i = 0; i < layout.getInDimSizeLog2("register"); ++i) {
    if (span.insert(layout.flatBases()[i])) kept.push_back(i);
  }
  return layout.permuteBases("register", kept);
}

}  // namespace

Swizzle optimalSwizzle(const LinearLayout& source, const LinearLayout& destination, int elementBits,
                       const Target& target) {
  const int byteBits = byteBitsOf(elementBits, "optimalSwizzle");
  const LayoutPair pair(source, destination, "optimalSwizzle");
  checkLanes(pair.source, target, "optimalSwizzle");
  if (!source.isSurjective() || !destination.isSurjective())
    fail("optimalSwizzle: each layout must cover all of {}", describe(source.outs()));
  const LinearLayout writer = withoutCopies(pair.source);
  const LinearLayout reader = withoutCopies(pair.destination);
  const int segmentBits = bankBitsOf(target) + kWordBits - byteBits;
  const int wordBits = std::max(kWordBits - byteBits, 0);

  // The vector comes from the register bases that both sides have. If that vector is smaller than a bank's
  // word, one side's own registers may fill the word.
  const Vectors common = separableRegisters({&writer, &reader}, {});
  Vectors vector = basisOfSize(ceilLog2(kWidestAccess / elementBits), common, {});
  const LinearLayout* widest = &reader;
  for (const LinearLayout* side : {&reader, &writer}) {
    const Vectors filled = basisOfSize(wordBits, separableRegisters({side}, common), {});
    if (filled.size() > vector.size()) {
      vector = filled;
      widest = side;
    }
  }
  Vectors reps = extension(vector, common);
  reps.resize(
      std::clamp<std::size_t>(std::max(writer.getTotalOutDimSizeLog2() - segmentBits, 0), 0, reps.size()));

  // The bank and segment bits are chosen from the span of the remaining bases. Two elements of the same
  // vector count as one.
  const Vectors rest = extension({}, basesBesides(*widest, joined(vector, reps)));
  const Subspace coordinates(joined(rest, vector));
  const int unitBits = std::max(static_cast<int>(vector.size()), wordBits);
  const Vectors inWord = basisOfSize(unitBits - static_cast<int>(vector.size()), rest, {});
  const auto servedTogether = [&](const LinearLayout& side, Direction direction) {
    Vectors lanes = acrossLanes(basesOf(side, "lane"), phaseMasks(unitBits + byteBits, target, direction));
    for (Word& lane : lanes)
      lane = combination(rest, coordinates.solve(lane).value_or(0) & lowMask(static_cast<int>(rest.size())));
    return basisOfSize(segmentBits - static_cast<int>(vector.size()), joined(inWord, lanes), rest);
  };
  // Two elements conflict if one phase serves both and they differ only in their segment. So no xor of
  // segment bases may be a step within a phase of either side.
  const Vectors bank = servedTogether(writer, Direction::write);
  const Vectors segment = commonComplement(bank, servedTogether(reader, Direction::read), rest);

  const auto dim = [](DimName name, const Vectors& bases) {
    return Dim{name, static_cast<int>(bases.size())};
  };
  const LinearLayout memory = LinearLayout::fromFlatBases(
      {dim("vector", vector), dim("bank", bank), dim("segment", segment), dim("reps", reps)}, writer.outs(),
      joined(joined(vector, bank), joined(segment, reps)));
  const LinearLayout toOffsets = memory.flattenIns().invert();
  // One side may allow wider accesses than the common vector. A wider access has other phases, which may
  // conflict, so it is narrowed until they do not.
  const auto widestFree = [&](const LinearLayout& side, Direction direction) {
    const LinearLayout offsets = side.compose(toOffsets);
    BankConflicts conflicts = bankConflicts(offsets, elementBits, target, direction);
    while (conflicts.ways > 1 && conflicts.elements > 1 << vector.size()) {
      conflicts = conflictsOfAccess(offsets, conflicts.elements / 2, byteBits, target, direction);
    }
    return conflicts;
  };
  return {memory, widestFree(writer, Direction::write), widestFree(reader, Direction::read)};
}

std::uint64_t bufferBytes(const Swizzle& swizzle, int elementBits) {
  const int bits = swizzle.memory.getTotalInDimSizeLog2() - swizzle.memory.getInDimSizeLog2("reps");
  return bit(std::clamp(bits + byteBitsOf(elementBits, "bufferBytes"), 0, LinearLayout::kMaxBits - 1));
}

}  // namespace xorlane
