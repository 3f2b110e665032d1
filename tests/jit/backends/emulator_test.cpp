#include "jit/backends/host/emulator.h"

#include "support/throws.h"

namespace xorlane::test {
namespace {

Kernel kernelOf(int threads, int cluster = 1) { return {"probe", threads, cluster, 64, 1, cluster}; }

TEST(Emulator, ShufflesWithinWarpsOfEitherSize) {
  const xl::HostHooks gpu = emulatorHooks();
  for (const int warpSize : {32, 64}) {
    std::vector<unsigned> sums(128);
    emulate(kernelOf(128), warpSize, 1, [&] {
      unsigned sum = gpu.threadInBlock() / warpSize + 1;
      for (int step = 1; step < warpSize; step *= 2) sum += gpu.shuffleWord(sum, step);
      sums[gpu.threadInBlock()] = sum;
    });
    for (int thread = 0; thread < 128; ++thread) EXPECT_EQ(sums[thread], (thread / warpSize + 1) * warpSize);
  }
}

TEST(Emulator, ExposesAMissingBarrierWhicheverWarpWrites) {
  const xl::HostHooks gpu = emulatorHooks();
  for (const bool barrier : {true, false}) {
    for (const int writer : {0, 63}) {
      int stale = 0;
      emulate(kernelOf(64), 32, 2, [&] {
        int& shared = *static_cast<int*>(gpu.sharedMemory());
        if (gpu.threadInBlock() == writer) shared = 5;
        if (barrier) gpu.syncBlock();
        stale += shared != 5 ? 1 : 0;
      });
      EXPECT_EQ(stale == 0, barrier);
    }
  }
}

TEST(Emulator, ReportsWhatWouldHangOrFaultAndThenRunsAgain) {
  const xl::HostHooks gpu = emulatorHooks();
  const auto divergent = [&] {
    if (gpu.threadInBlock() < 40) gpu.syncBlock();
  };
  EXPECT_FAILS_WITH(DriverError, emulate(kernelOf(64), 32, 1, divergent), "probe hangs");
  EXPECT_FAILS_WITH(DriverError, emulate(kernelOf(32, 2), 32, 2, [&] { gpu.inBlock(gpu.sharedMemory(), 2); }),
                    "outside its cluster");
  int ran = 0;
  emulate(kernelOf(64), 32, 3, [&] { ++ran; });
  EXPECT_EQ(ran, 192);
}

}  // namespace
}  // namespace xorlane::test
