// Bank conflicts in padded shared memory. A padded address is a sum with carries, which no linear layout can
// express, so this file counts the conflicts lane by lane.
#include <map>
#include <set>

#include "layout/algebra/dims.h"
#include "layout/analysis/banks.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kMostAccessBits = 12;

Word addressOf(Word offset, const std::vector<Word>& steps) {
  Word address = 0;
  for (int i = 0; i < std::ssize(steps); ++i) address += (offset >> i & 1) * steps[i];
  return address;
}

/// Whether a vector of `elements` is still contiguous and aligned after padding.
bool keepsVector(const std::vector<Word>& steps, int elements) {
  for (int i = 0; i < std::ssize(steps); ++i) {
    if (i < ceilLog2(elements) ? steps[i] != bit(i) : steps[i] % elements != 0) return false;
  }
  return true;
}

}  // namespace

BankConflicts paddedBankConflicts(const LinearLayout& toOffsets, const std::vector<std::uint64_t>& steps,
                                  int elementBits, const Target& target, Direction direction,
                                  int accessBits) {
  const int byteBits = byteBitsOf(elementBits, "paddedBankConflicts");
  int elements = bankConflicts(toOffsets, elementBits, target, direction, accessBits).elements;
  if (std::ssize(steps) != toOffsets.outs()[0].bits)
    fail("paddedBankConflicts: there are {} steps for an offset of {} bits", steps.size(),
         toOffsets.outs()[0].bits);
  if (accessBits > 0 && !keepsVector(steps, elements))
    fail("paddedBankConflicts: the padding leaves accesses of {} bits misaligned", accessBits);
  while (!keepsVector(steps, elements)) elements /= 2;

  Vectors vector;
  for (int i = 0; i < ceilLog2(elements); ++i) vector.push_back(bit(i));
  const Vectors accesses = extension(vector, basesOf(toOffsets, "register"));
  if (accesses.size() > kMostAccessBits)
    fail("paddedBankConflicts: a thread makes 2^{} accesses; the most is 2^{}", accesses.size(),
         kMostAccessBits);
  const int unitBits = std::max(byteBits + ceilLog2(elements), kWordBits);
  const Subspace phase(phaseMasks(unitBits, target, direction));
  const Vectors lanes = basesOf(toOffsets, "lane");

  BankConflicts conflicts{
      .elements = elements, .phases = target.warpSize >> phase.dimension(), .wavefronts = 0};
  for (Word access = 0; access < bit(static_cast<int>(accesses.size())); ++access) {
    std::map<Word, std::map<Word, std::set<std::pair<Word, Word>>>> unitsByBankByPhase;
    for (int lane = 0; lane < target.warpSize; ++lane) {
      const Word offset = combination(accesses, access) ^ acrossLanes(lanes, {static_cast<Word>(lane)})[0];
      const Word unit = addressOf(offset, steps) >> (unitBits - byteBits);
      // The bits above the offset name a block or a partition, whose units differ from those of the others.
      unitsByBankByPhase[phase.reduce(lane)][unit & lowMask(bankBitsOf(target) + kWordBits - unitBits)]
          .emplace(shiftDown(offset, toOffsets.outs()[0].bits), unit);
    }
    for (const auto& [first, unitsByBank] : unitsByBankByPhase) {
      int ways = 1;
      for (const auto& [bank, units] : unitsByBank) ways = std::max(ways, static_cast<int>(units.size()));
      conflicts.ways = std::max(conflicts.ways, ways);
      conflicts.wavefronts += ways;
    }
  }
  return conflicts;
}

}  // namespace xorlane
