#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "support/banks.h"
#include "support/layouts.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

LinearLayout drawAccess(const Target& target) {
  return drawTileLayout({target.warpSize}).transposeOuts({"col", "row"}).flattenOuts();
}

RC_GTEST_PROP(Analysis, BankConflictsMatchASimulation, ()) {
  for (const char* name : {"sm_90", "gfx942", "gfx1100"}) {
    const Target target = Target::parse(name);
    const LinearLayout access = drawAccess(target);
    const int bits = 8 << drawBetween(0, 4);
    for (const Direction direction : {Direction::read, Direction::write}) {
      const BankConflicts found = bankConflicts(access, bits, target, direction);
      RC_ASSERT(found.ways == simulateWays(access, bits, found.elements, target, direction));
    }
  }
}

RC_GTEST_PROP(Analysis, CoalescingMatchesASimulation, ()) {
  const LinearLayout access = drawAccess(Target::parse("sm_90"));
  const int bytes = 1 << drawBetween(0, 4);
  const Coalescing found = coalescing(access, 8 * bytes);
  std::array<std::set<Word>, 3> units;
  for (Word lane = 0; lane < 32; ++lane) {
    for (int byte = 0; byte < found.elements * bytes; ++byte) {
      const Word address = offsetOfLane(access, lane) * bytes + byte;
      units[0].insert(address);
      units[1].insert(address / 32);
      units[2].insert(address / 128);
    }
  }
  RC_ASSERT(found.sectors == std::ssize(units[1]));
  RC_ASSERT(found.lines == std::ssize(units[2]));
  RC_ASSERT(found.efficiency * 32 * found.sectors == static_cast<double>(units[0].size()));
}

TEST(Analysis, ReadingAColumnOfFloats) {
  const auto ways = [](const std::vector<LinearLayout::Basis>& lanes) {
    return bankConflicts(LinearLayout({{"lane", lanes}}, {{"offset", 1024}}), 32, Target::parse("sm_90"))
        .ways;
  };
  EXPECT_EQ(ways({{32}, {64}, {128}, {256}, {512}}), 32);
  EXPECT_EQ(ways({{33}, {66}, {132}, {264}, {528}}), 1);
  EXPECT_EQ(ways({{0}, {0}, {0}, {0}, {0}}), 1);
}

TEST(Analysis, WideAccessesGoInPhases) {
  const LinearLayout rows = identity1D(4, "register", "offset") * identity1D(32, "lane", "offset") *
                            identity1D(2, "register", "offset");
  const BankConflicts found = bankConflicts(rows, 32, Target::parse("sm_90"));
  EXPECT_THAT(found, testing::FieldsAre(4, 4, 1, 8));
  EXPECT_REFUSED(bankConflicts(rows, 24, Target::parse("sm_90")), "not 24");
  EXPECT_REFUSED(bankConflicts(identity1D(64, "lane", "offset"), 32, Target::parse("sm_90")),
                 "more lanes than the 32");
}

TEST(Analysis, RefusesALayoutWithoutLanes) {
  const LinearLayout misnamed = strided1D(32, 32, "lanes", "offset");
  EXPECT_REFUSED(bankConflicts(misnamed, 32, Target::parse("sm_90")), "needs an in dim 'lane'");
  EXPECT_REFUSED(coalescing(misnamed, 32), "needs an in dim 'lane'");
}

}  // namespace
}  // namespace xorlane::test
