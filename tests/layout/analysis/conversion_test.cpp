// These tests simulate each planned conversion. Every register holds the index of its element, so a value
// that ends in the wrong place shows.
#include "xorlane/conversion.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "layout/algebra/dims.h"
#include "layout/algebra/span.h"
#include "support/banks.h"
#include "support/layouts.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

using Method = Conversion::Method;

Word elementAt(const LinearLayout& layout, Word thread, Word first) {
  return layout.applyFlat(first | thread << layout.ins()[0].bits);
}

void runShuffles(const LinearLayout& source, const LinearLayout& destination, const Shuffles& shuffles,
                 Word thread) {
  const int laneBits = source.getInDimSizeLog2("lane");
  const int slotBits = shuffles.receive.getOutDimSizeLog2("slot");
  std::vector<Word> slots(bit(slotBits));
  for (Word round = 0; round < shuffles.send.getInDimSize("round"); ++round) {
    const Word received = elementAt(shuffles.receive, thread, round);
    const Word sender = (thread & ~lowMask(laneBits)) | received >> slotBits;
    slots[received & lowMask(slotBits)] = elementAt(source, sender, elementAt(shuffles.send, sender, round));
    RC_ASSERT((elementAt(shuffles.receive, thread, round - round % shuffles.packed) >> slotBits) ==
              (received >> slotBits));
  }
  for (Word r = 0; r < destination.getInDimSize("register"); ++r) {
    RC_ASSERT(slots[shuffles.gather.applyFlat(r)] == elementAt(destination, thread, r));
  }
}

void runSwizzle(const LinearLayout& source, const LinearLayout& destination, const Swizzle& swizzle, int bits,
                const Target& target) {
  const LinearLayout toOffsets = swizzle.memory.flattenIns().invert();
  const LinearLayout write = source.compose(toOffsets);
  const LinearLayout read = destination.compose(toOffsets);
  std::vector<Word> memory(source.getTotalOutDimSize(), ~Word{0});
  for (Word x = 0; x < source.getTotalInDimSize(); ++x) memory[write.applyFlat(x)] = source.applyFlat(x);
  for (Word x = 0; x < destination.getTotalInDimSize(); ++x)
    RC_ASSERT(memory[read.applyFlat(x)] == destination.applyFlat(x));
  RC_ASSERT(simulateWays(write, bits, swizzle.write.elements, target, Direction::write) == 1);
  RC_ASSERT(simulateWays(read, bits, swizzle.read.elements, target, Direction::read) == 1);
  const auto vector = static_cast<int>(swizzle.memory.getInDimSize("vector"));
  RC_ASSERT((vector * bits > 32 ? std::min(swizzle.write.elements, swizzle.read.elements)
                                : std::max(swizzle.write.elements, swizzle.read.elements)) >= vector);
}

RC_GTEST_PROP(Conversions, DeliverEveryElementByTheNearestWay, ()) {
  for (const int dims : {1, 2, 2, 3, 4}) {
    const Target target = Target::parse(drawBetween(0, 1) == 0 ? "sm_90" : "gfx942");
    LinearLayout source = drawTileLayout({target.warpSize, 4, 1});
    LinearLayout destination = drawRelated(source, dims);
    if (drawBetween(0, 1) == 1) std::swap(source, destination);
    const int bits = 8 << drawBetween(0, 3);
    const Conversion conversion = cheapestConversion(source, destination, bits, target);
    RC_LOG() << source << destination << "\n" << bits << " bits\n";

    RC_ASSERT(conversion.holders.compose(source) == destination);
    RC_ASSERT(dims > 1 || conversion.method == Method::renaming);
    RC_ASSERT(dims == 4 || !conversion.crossesBlocks);
    for (Word thread = 0; thread < source.getTotalInDimSize() / source.getInDimSize("register"); ++thread) {
      if (conversion.shuffles) runShuffles(source, destination, *conversion.shuffles, thread);
      if (conversion.method == Method::renaming)
        RC_ASSERT((elementAt(conversion.holders, thread, 0) >> source.ins()[0].bits) == thread);
    }
    RC_ASSERT(conversion.shuffles.has_value() == (conversion.method == Method::shuffles));
    RC_ASSERT(conversion.swizzle.has_value() == (conversion.method == Method::sharedMemory));
    runSwizzle(source, destination, optimalSwizzle(source, destination, bits, target), bits, target);
  }
}

TEST(Conversions, PickTheCheapestMethod) {
  const Target target = Target::parse("sm_90");
  const auto method = [&](const LinearLayout& a, const LinearLayout& b) {
    return cheapestConversion(a, b, 32, target).method;
  };
  const auto transposition = [&](Word size, DimName across) {
    const LinearLayout rest = identity1D(32 / size, "lane", "z");
    return method(identity1D(size, "register", "x") * identity1D(size, across, "y") * rest,
                  identity1D(size, "register", "y") * identity1D(size, across, "x") * rest);
  };
  EXPECT_EQ(transposition(2, "lane"), Method::shuffles);
  // The selects that shuffles need would cost more.
  EXPECT_EQ(transposition(32, "lane"), Method::sharedMemory);
  EXPECT_EQ(transposition(2, "warp"), Method::sharedMemory);

  // Each lane has a copy of its own, though the least preimage is in lane 0.
  const LinearLayout everywhere = identity1D(32, "register", "x") * zeros1D(32, "lane", "x");
  EXPECT_EQ(method(everywhere, identity1D(32, "lane", "x")), Method::renaming);
  EXPECT_REFUSED(method(zeros1D(32, "lane", "x", 32), everywhere), "elements that the source does not");
  EXPECT_REFUSED(method(everywhere, identity1D(32, "lane", "y")), "different tensors");
  EXPECT_REFUSED(method(everywhere, identity1D(32, "warp", "x")), "different threads");
}

}  // namespace
}  // namespace xorlane::test
