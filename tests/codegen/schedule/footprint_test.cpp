// The sectors and cache lines that the cost model counts for a warp's access.
#include "codegen/schedule/footprint.h"

#include <gtest/gtest.h>

#include <vector>

namespace xorlane::test {
namespace {

double touched(std::vector<double> distances, double bytes, double granule, double alignment) {
  return Footprint(distances, bytes, granule).granules(alignment);
}

TEST(Footprints, OfACoalescedWarpAreOneRun) {
  EXPECT_EQ(touched({16, 32, 64, 128, 256}, 16, 32, 512), 16);
  EXPECT_EQ(touched({256, 16, 128, 32, 64}, 16, 128, 512), 4);
}

TEST(Footprints, OfLanesOnSeveralRowsAreARunForEachRow) {
  EXPECT_EQ(touched({4, 8, 16, 4000, 8000}, 4, 32, 32), 4);
  EXPECT_EQ(touched({4000, 8000, 16000, 32000, 64000}, 4, 32, 4), 32);
}

TEST(Footprints, IncludeGapsWithinASector) { EXPECT_EQ(touched({8, 16, 32, 64, 128}, 4, 32, 256), 8); }

TEST(Footprints, OfABroadcastAreOneSector) { EXPECT_EQ(touched({0, 0, 0, 0, 0}, 4, 32, 4), 1); }

TEST(Footprints, OfAMisalignedRunMayReachOneSectorMore) {
  // Three of the four starts at a multiple of 8 bytes lie inside a sector.
  EXPECT_EQ(touched({8, 16, 32}, 8, 32, 8), 2.75);
}

}  // namespace
}  // namespace xorlane::test
