// Chooses where a tensor lies in shared memory between two layouts.
#include "layout/analysis/banks.h"
#include "layout/analysis/distributed.h"
#include "xorlane/conversion.h"

namespace xorlane {
namespace {

/// All of the layout's bases but one register basis for each of `taken`.
Vectors basesBesides(const LinearLayout& layout, const Vectors& taken) {
  Vectors rest = toVectors(layout.flatBases());
  for (const Word basis : taken) rest.erase(std::ranges::find(rest, basis));
  return rest;
}

/// Adds to `chosen` the register bases that can be offset bits of their own on every one of `sides`: those
/// that no other basis there needs. Otherwise threads would disagree on the order of a vector's elements.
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

/// Registers that hold a copy take no part in an exchange.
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

  // The vector is what both sides have in registers. If that is less than a word, one side may still fill it.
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

  // The rest is chosen within the span of the other bases, seen modulo the vector.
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
  // Two elements conflict if they differ by a segment alone, so segments avoid what either side serves
  // together.
  const Vectors bank = servedTogether(writer, Direction::write);
  const Vectors segment = commonComplement(bank, servedTogether(reader, Direction::read), rest);

  const auto dim = [](DimName name, const Vectors& bases) {
    return Dim{name, static_cast<int>(bases.size())};
  };
  const LinearLayout memory = LinearLayout::fromFlatBases(
      {dim("vector", vector), dim("bank", bank), dim("segment", segment), dim("reps", reps)}, writer.outs(),
      joined(joined(vector, bank), joined(segment, reps)));
  const LinearLayout toOffsets = memory.flattenIns().invert();
  // A side may happen to allow accesses wider than the vector, whose phases group other lanes.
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
