#include "xorlane/conversion.h"

#include <fmt/ranges.h>

#include <cmath>

#include "layout/analysis/banks.h"
#include "layout/analysis/distributed.h"

namespace xorlane {
namespace {

// A multiprocessor issues four selects in each cycle of its shared memory.
constexpr double kSelectCost = 0.25;
constexpr double kBarrierCost = 8;
constexpr int kShuffleBits = 32;

std::span<const Word> threadBases(const LinearLayout& layout) {
  return layout.flatBases().subspan(layout.ins()[0].bits);
}

/// Maps each holder in the destination to the nearest holder of the same element in the source. The search
/// starts from the thread's own first element. `solve` prefers the earliest bases, so it tries the thread's
/// own registers first, then its warp's lanes, and only then other warps.
LinearLayout nearestHolders(const LayoutPair& pair) {
  const Subspace held = image(pair.source);
  const int ownBits = pair.source.ins()[0].bits;
  const int wantedBits = pair.destination.ins()[0].bits;
  Vectors holders;
  for (const Word wanted : pair.destination.flatBases()) {
    const int thread = static_cast<int>(holders.size()) - wantedBits;
    const Word self = thread < 0 ? 0 : bit(ownBits + thread);
    const auto step = held.solve(wanted ^ pair.source.applyFlat(self));
    if (!step) fail("cheapestConversion: the destination holds elements that the source does not");
    holders.push_back(self ^ *step);
  }
  return LinearLayout::fromFlatBases(pair.destination.ins(), pair.source.ins(), holders);
}

/// Registers cannot be indexed at run time. If a register's number depends on the thread, each value goes
/// through one select instruction for each independent bit of that dependence.
double selectCost(const LinearLayout& picks, DimName reg) {
  const int stages = image(picks.sublayout({"lane", "warp", "block"}, {reg})).dimension();
  return kSelectCost * stages * std::ldexp(1, picks.ins()[0].bits);
}

/// Each round moves the elements `start ^ r`, for one `start` and all r in the subspace `round`. That
/// subspace has only zero in common with either side's register bases. So in a round no lane has two elements
/// to send, and no lane wants two.
///
/// For example, let two lanes transpose a 2 x 2 tile. Element e is in register e % 2 of lane e / 2, and must
/// go to register e / 2 of lane e % 2. The register bases are 1 and 2, so `round` is {0, 3}. One round moves
/// elements 0 and 3, and the other moves elements 1 and 2.
Shuffles planShuffles(const LayoutPair& pair, int elementBits) {
  const Vectors ownRegisters = basesOf(pair.source, "register");
  const Vectors wantedRegisters = basesOf(pair.destination, "register");
  const Vectors inWarp = joined(ownRegisters, basesOf(pair.source, "lane"));
  const Subspace own(ownRegisters);
  const Subspace wanted(wantedRegisters);
  const Vectors shared = intersection(own, wanted).reducedBasis();

  // The side with fewer registers is padded with imaginary ones, which send or receive unused values.
  const int roundBits = std::max(own.dimension(), wanted.dimension());
  const Vectors offers = basisOfSize(roundBits, joined(shared, ownRegisters), inWarp);
  const Vectors slots = basisOfSize(roundBits, joined(shared, wantedRegisters), inWarp);
  const Vectors round = commonComplement(offers, slots, inWarp);
  const Subspace asOffer(joined(offers, round));
  const Subspace asSlot(joined(slots, round));
  const Subspace holders(inWarp);
  const auto partOf = [&](const Subspace& basis, Word element) {
    return basis.solve(element).value_or(0) & lowMask(roundBits);
  };

  Vectors send;
  Vectors receive;
  // Adds the bases of `send` and `receive` for one input bit. The arguments are what that bit changes: the
  // round's first element, the sending lane's first element and the receiving lane's. All three are relative
  // to the warp's first element.
  const auto addBasis = [&](Word coset, Word sender, Word receiver) {
    const Word offered = combination(offers, partOf(asOffer, coset ^ sender) & lowMask(own.dimension()));
    send.push_back(own.solve(offered).value_or(0));
    const Word slot = partOf(asSlot, coset ^ receiver);
    const Word lane = shiftDown(holders.solve(receiver ^ combination(slots, slot)).value_or(0),
                                static_cast<int>(ownRegisters.size()));
    receive.push_back(slot | lane << roundBits);
  };
  for (const Word coset : offers) addBasis(coset, 0, 0);
  const int laneBits = pair.source.getInDimSizeLog2("lane");
  for (int i = 0; i < std::ssize(threadBases(pair.source)); ++i) {
    const Word from = threadBases(pair.source)[i];
    const Word to = threadBases(pair.destination)[i];
    i < laneBits ? addBasis(0, from, to) : addBasis(0, 0, from ^ to);
  }

  Vectors gather;
  for (const Word basis : wantedRegisters) gather.push_back(partOf(asSlot, basis));
  DimList ins = pair.source.ins();
  ins[0] = {"round", roundBits};
  return {LinearLayout::fromFlatBases(ins, {pair.source.ins()[0]}, send),
          LinearLayout::fromFlatBases(ins, {{"slot", roundBits}, {"lane", laneBits}}, receive),
          LinearLayout::fromFlatBases({pair.destination.ins()[0]}, {{"slot", roundBits}}, gather),
          1 << std::min(static_cast<int>(shared.size()), ceilLog2(kShuffleBits / elementBits))};
}

}  // namespace

Conversion cheapestConversion(const LinearLayout& source, const LinearLayout& destination, int elementBits,
                              const Target& target) {
  byteBitsOf(elementBits, "cheapestConversion");
  const LayoutPair pair(source, destination, "cheapestConversion");
  checkLanes(pair.source, target, "cheapestConversion");
  const LinearLayout holders = nearestHolders(pair);
  const double words = static_cast<double>(elementBits) / kShuffleBits;
  const auto staysIn = [&](const std::vector<DimName>& dims) {
    return holders.sublayout(holders.getInDimNames(), dims).isTrivialOver(dims);
  };

  if (staysIn({"lane", "warp", "block"}))
    return {.holders = holders, .cost = selectCost(holders, "register") * std::max(words, 1.0)};

  std::optional<Conversion> best;
  if (staysIn({"warp", "block"})) {
    const Shuffles shuffles = planShuffles(pair, elementBits);
    const double perWord = std::ldexp(1, shuffles.send.ins()[0].bits) +
                           selectCost(shuffles.send, "register") + selectCost(shuffles.receive, "slot");
    best = {.method = Conversion::Method::shuffles,
            .holders = holders,
            .shuffles = shuffles,
            .cost = perWord * std::max(words, 1.0) / shuffles.packed};
  }
  if (!source.isSurjective() || !destination.isSurjective()) {
    if (best) return *best;
    fail("cheapestConversion: to convert across warps, each layout must cover all of {}",
         describe(source.outs()));
  }
  const Swizzle swizzle = optimalSwizzle(source, destination, elementBits, target);
  const double cost = static_cast<double>(swizzle.write.wavefronts) +
                      static_cast<double>(swizzle.read.wavefronts) + kBarrierCost;
  if (best && best->cost <= cost) return *best;
  return {.method = Conversion::Method::sharedMemory,
          .holders = holders,
          .swizzle = swizzle,
          .crossesBlocks = !staysIn({"block"}),
          .cost = cost};
}

std::vector<std::string> reasonsForSharedMemory(const LinearLayout& source, const LinearLayout& destination,
                                                const Conversion& conversion) {
  if (conversion.method != Conversion::Method::sharedMemory) return {};
  const LayoutPair pair(source, destination, "reasonsForSharedMemory");
  std::vector<std::string> reasons;
  for (const Dim& in : conversion.holders.ins()) {
    for (int i = 0; i < in.bits; ++i) {
      const auto leaves = [&](DimName group) {
        return conversion.holders.getBasis(in.name, i, group) != (in.name == group ? bit(i) : 0);
      };
      if (!leaves("warp") && !leaves("block")) continue;
      reasons.push_back(fmt::format("{} bit {} steps by {}, to an element that another {} holds",
                                    in.name.str(), i, pair.destination.getBasis(in.name, i),
                                    leaves("block") ? "block" : "warp"));
    }
  }
  if (reasons.empty()) reasons.emplace_back("no element leaves its warp, but shuffles would cost more");
  return reasons;
}

}  // namespace xorlane
