#include "xorlane/analysis.h"

#include <cmath>

#include "layout/algebra/dims.h"
#include "layout/analysis/banks.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kSectorBits = 5;
constexpr int kLineBits = 7;
constexpr int kMaxLaneBits = 6;

/// A unit is an aligned stretch of 2^`unitBits` bytes, such as a sector. This returns the log2 of the number
/// of units that `offsets` and all their xors touch. An element has 2^`byteBits` bytes. Only the bits of a
/// unit's index that are in `mask` count, which is how the caller counts banks.
int log2UnitsTouched(const Vectors& offsets, int byteBits, int unitBits, Word mask = ~Word{0}) {
  Subspace units;
  for (const Word offset : offsets)
    units.insert((unitBits < byteBits ? offset : offset >> (unitBits - byteBits)) & mask);
  return units.dimension();
}

/// Without this check, a layout that calls its lanes something else would be analysed as a warp of one lane.
void requireLaneDim(const LinearLayout& layout, std::string_view operation) {
  if (!layout.hasInDim("lane"))
    fail("{}: the layout needs an in dim 'lane', but has {}", operation, describe(layout.ins()));
}

/// Refuses a layout onto a tensor's own dims. Its first out dim would be taken as the contiguous one, and for
/// "dim0" or "row" that is seldom what the caller means.
void requireOffsets(const LinearLayout& layout, std::string_view operation) {
  const DimList& outs = layout.outs();
  if (outs.size() > 1 && (outs[0].name == DimName("dim0") || outs[0].name == DimName("row"))) {
    fail(
        "{}: the layout is onto a tensor's dims {}, and not onto offsets; compose it with a memory layout, "
        "or take its row-major offsets",
        operation, describe(outs));
  }
}

/// The number of elements in an access of `accessBits`. For 0, it is the number in the widest access.
int elementsOfAccess(const LinearLayout& toOffsets, int elementBits, int accessBits,
                     std::string_view operation) {
  requireLaneDim(toOffsets, operation);
  requireOffsets(toOffsets, operation);
  const int widest = largestVectorisation(toOffsets, elementBits).elements;
  if (accessBits == 0) return widest;
  if (accessBits < elementBits || accessBits > widest * elementBits ||
      !std::has_single_bit(static_cast<unsigned>(accessBits))) {
    fail("{}: this layout allows accesses of {} to {} bits, in powers of two, and not of {}", operation,
         elementBits, widest * elementBits, accessBits);
  }
  return accessBits / elementBits;
}

}  // namespace

LinearLayout rowMajorOffsets(const LinearLayout& layout) {
  std::vector<DimName> order = layout.getOutDimNames();
  std::ranges::reverse(order);
  for (const DimName fastest : {"col", "offset"}) {
    if (std::erase(order, fastest) > 0) order.insert(order.begin(), fastest);
  }
  return layout.outs().empty() ? layout
                               : layout.transposeOuts(order).flattenOuts().renameOutDim(order[0], "offset");
}

LinearLayout offsetsIn(const LinearLayout& layout, const LinearLayout& memory) {
  const bool isOntoOffsets = memory.hasOutDim("offset") && !layout.hasOutDim("offset");
  return isOntoOffsets ? layout.compose(memory) : layout.invertAndCompose(memory);
}

int byteBitsOf(int elementBits, std::string_view operation) {
  if (elementBits < 4 || elementBits > kWidestAccess ||
      !std::has_single_bit(static_cast<unsigned>(elementBits))) {
    fail("{}: an element has 4, 8, 16, 32, 64 or 128 bits, not {}", operation, elementBits);
  }
  return ceilLog2(elementBits) - 3;
}

Vectors phaseMasks(int accessBits, const Target& target, Direction direction) {
  // For a 16-byte read, CDNA serves lanes 0 to 3 together with 20 to 23, lanes 4 to 7 with 16 to 19, and so
  // on. With 64 banks, lanes 12 to 15 and 24 to 27 join the first phase.
  if (target.warpSize == 64 && direction == Direction::read && accessBits == 4)
    return bankBitsOf(target) == 5 ? Vectors{1, 2, 20} : Vectors{1, 2, 12, 20};
  // A phase has as many lanes as fill the banks, or the whole warp if that is fewer.
  const int laneBits =
      std::min(bankBitsOf(target) + kWordBits - std::max(accessBits, kWordBits), ceilLog2(target.warpSize));
  Vectors masks;
  for (int i = 0; i < laneBits; ++i) masks.push_back(bit(i));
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
  requireOffsets(toOffsets, "largestVectorisation");
  if (!toOffsets.hasInDim("register")) return {};
  for (int elements = kWidestAccess / elementBits;; elements /= 2) {
    const LinearLayout access = identity1D(elements, "register", toOffsets.outs()[0].name);
    const auto order = registerOrderForDivide(toOffsets, access);
    if (order && divideLeft(toOffsets.permuteBases("register", *order), access)) return {elements, *order};
  }
}

Coalescing coalescing(const LinearLayout& toOffsets, int elementBits, int accessBits) {
  const int byteBits = byteBitsOf(elementBits, "coalescing");
  const int elements = elementsOfAccess(toOffsets, elementBits, accessBits, "coalescing");
  const Vectors lanes = basesOf(toOffsets, "lane");
  if (lanes.size() > kMaxLaneBits) fail("coalescing: a warp has at most 64 lanes, not 2^{}", lanes.size());
  const int sectors = 1 << log2UnitsTouched(lanes, byteBits, kSectorBits);
  const double usedBytes = std::ldexp(elements, byteBits + Subspace(lanes).dimension());
  return {elements, sectors, 1 << log2UnitsTouched(lanes, byteBits, kLineBits),
          usedBytes / (sectors << kSectorBits)};
}

BankConflicts bankConflicts(const LinearLayout& toOffsets, int elementBits, const Target& target,
                            Direction direction, int accessBits) {
  const int byteBits = byteBitsOf(elementBits, "bankConflicts");
  checkLanes(toOffsets, target, "bankConflicts");
  return conflictsOfAccess(toOffsets, elementsOfAccess(toOffsets, elementBits, accessBits, "bankConflicts"),
                           byteBits, target, direction);
}

BankConflicts conflictsOfAccess(const LinearLayout& toOffsets, int elements, int byteBits,
                                const Target& target, Direction direction) {
  const int accessBits = byteBits + ceilLog2(elements);
  const Vectors masks = phaseMasks(accessBits, target, direction);
  const Vectors offsets = acrossLanes(basesOf(toOffsets, "lane"), masks);

  // An access of several words uses neighbouring banks together, so those count as one wide bank. Because the
  // layout is linear, a phase's words spread evenly over the banks that they reach. The number of ways is
  // therefore the words divided by the banks. Both counts here are logarithms.
  const int unitBits = std::max(accessBits, kWordBits);
  const int words = log2UnitsTouched(offsets, byteBits, unitBits);
  const int banks =
      log2UnitsTouched(offsets, byteBits, unitBits, lowMask(bankBitsOf(target) + kWordBits - unitBits));
  const int phases = target.warpSize >> masks.size();
  const int accesses = Subspace(basesOf(toOffsets, "register")).dimension() - ceilLog2(elements);
  const int wavefronts = accesses + ceilLog2(phases) + words - banks;
  if (wavefronts >= LinearLayout::kMaxBits)
    fail("bankConflicts: the layout takes 2^{} wavefronts", wavefronts);
  return {elements, phases, 1 << (words - banks), bit(wavefronts)};
}

}  // namespace xorlane
