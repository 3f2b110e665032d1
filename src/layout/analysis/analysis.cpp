#include "xorlane/analysis.h"

#include "layout/algebra/dims.h"
#include "layout/analysis/banks.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kSectorBits = 5;
constexpr int kLineBits = 7;
constexpr int kMaxLaneBits = 6;

/// The log2 of how many different units of 2^`unitBits` bytes these offsets, and all their sums, lie in.
int unitBitsOf(const Vectors& offsets, int byteBits, int unitBits, Word mask = ~Word{0}) {
  Subspace units;
  for (const Word offset : offsets)
    units.insert((unitBits < byteBits ? offset : offset >> (unitBits - byteBits)) & mask);
  return units.dimension();
}

/// A dim of another name would count as one of the others, and the warp as a single lane.
void requireLaneDim(const LinearLayout& layout, std::string_view operation) {
  if (!layout.hasInDim("lane"))
    fail("{}: the layout needs an in dim 'lane', but has {}", operation, describe(layout.ins()));
}

}  // namespace

int byteBitsOf(int elementBits, std::string_view operation) {
  if (elementBits < 8 || elementBits > kWidestAccess ||
      !std::has_single_bit(static_cast<unsigned>(elementBits))) {
    fail("{}: an element has 8, 16, 32, 64 or 128 bits, not {}", operation, elementBits);
  }
  return ceilLog2(elementBits / 8);
}

Vectors phaseMasks(int accessBits, const Target& target, Direction direction) {
  // CDNA serves a 16-byte read to lanes 0 to 3 with 20 to 23, 4 to 7 with 16 to 19, and so on.
  if (target.warpSize == 64 && direction == Direction::read && accessBits == 4) return {1, 2, 20};
  Vectors masks;
  for (int i = 0; i < kBankBits + kWordBits - std::max(accessBits, kWordBits); ++i) masks.push_back(bit(i));
  return masks;
}

Vectors acrossLanes(const Vectors& laneBases, const Vectors& masks) {
  Vectors steps;
  for (const Word mask : masks)
    steps.push_back(combination(laneBases, mask & lowMask(static_cast<int>(laneBases.size()))));
  return steps;
}

void checkLanes(const LinearLayout& layout, const Target& target, std::string_view operation) {
  if (fieldOrEmpty(layout.ins(), "lane").bits > ceilLog2(target.warpSize)) {
    fail("{}: the in dims {} have more lanes than the {} of {}", operation, describe(layout.ins()),
         target.warpSize, target.name);
  }
}

Vectorisation largestVectorisation(const LinearLayout& toOffsets, int elementBits) {
  byteBitsOf(elementBits, "largestVectorisation");
  if (toOffsets.outs().empty()) fail("largestVectorisation: the layout needs an out dim of offsets");
  if (!toOffsets.hasInDim("register")) return {};
  for (int elements = kWidestAccess / elementBits;; elements /= 2) {
    const LinearLayout access = identity1D(elements, "register", toOffsets.outs()[0].name);
    const auto order = registerOrderForDivide(toOffsets, access);
    if (order && divideLeft(toOffsets.permuteBases("register", *order), access)) return {elements, *order};
  }
}

Coalescing coalescing(const LinearLayout& toOffsets, int elementBits) {
  const int byteBits = byteBitsOf(elementBits, "coalescing");
  requireLaneDim(toOffsets, "coalescing");
  const int elements = largestVectorisation(toOffsets, elementBits).elements;
  const Vectors lanes = basesOf(toOffsets, "lane");
  if (lanes.size() > kMaxLaneBits) fail("coalescing: a warp has at most 64 lanes, not 2^{}", lanes.size());
  const int sectors = 1 << unitBitsOf(lanes, byteBits, kSectorBits);
  const int usedBytes = elements << byteBits << Subspace(lanes).dimension();
  return {elements, sectors, 1 << unitBitsOf(lanes, byteBits, kLineBits),
          static_cast<double>(usedBytes) / (sectors << kSectorBits)};
}

BankConflicts bankConflicts(const LinearLayout& toOffsets, int elementBits, const Target& target,
                            Direction direction) {
  const int byteBits = byteBitsOf(elementBits, "bankConflicts");
  requireLaneDim(toOffsets, "bankConflicts");
  checkLanes(toOffsets, target, "bankConflicts");
  return conflictsOfAccess(toOffsets, largestVectorisation(toOffsets, elementBits).elements, byteBits, target,
                           direction);
}

BankConflicts conflictsOfAccess(const LinearLayout& toOffsets, int elements, int byteBits,
                                const Target& target, Direction direction) {
  const int accessBits = byteBits + ceilLog2(elements);
  const Vectors masks = phaseMasks(accessBits, target, direction);
  const Vectors offsets = acrossLanes(basesOf(toOffsets, "lane"), masks);

  // A wide access takes a group of banks as one. The different words of a phase fall evenly on the banks they
  // reach.
  const int unitBits = std::max(accessBits, kWordBits);
  const int words = unitBitsOf(offsets, byteBits, unitBits);
  const int banks = unitBitsOf(offsets, byteBits, unitBits, lowMask(kBankBits + kWordBits - unitBits));
  const int phases = target.warpSize >> masks.size();
  const int accesses = Subspace(basesOf(toOffsets, "register")).dimension() - ceilLog2(elements);
  const int wavefronts = accesses + ceilLog2(phases) + words - banks;
  if (wavefronts >= LinearLayout::kMaxBits)
    fail("bankConflicts: the layout takes 2^{} wavefronts", wavefronts);
  return {elements, phases, 1 << (words - banks), bit(wavefronts)};
}

}  // namespace xorlane
