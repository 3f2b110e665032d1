// Runs the block-level device code of top-k and the sampler directly, on inputs that whole calls seldom or
// never produce.
#include <gmock/gmock.h>

#include "codegen/device/sample/leader_warps.cuh"
#include "codegen/device/select/select.cuh"
#include "codegen/device/select/sort.cuh"
#include "jit/backends/host/emulator.h"

namespace xorlane::test {
namespace {

using xl::u32;
using Entry = xl::u64;
using Entries = std::vector<Entry>;

/// What the generator prints for one row over two warps.
struct Block {
  static constexpr int kRows = 1, kRowSlots = 1, kColSlots = 1, kThreads = 64, kBlocks = 1;
  static constexpr int kLaneSteps = 5, kWarpSteps = 1, kBlockSteps = 0;
  static int row(int /*thread*/, int /*reg*/) { return 0; }
  static int indexInRow(int thread) { return thread; }
  static int copy(int /*thread*/) { return 0; }
  static int step(int index) { return index; }
};
constexpr int kBinBits = 8;
using Selector = xl::Selector<Block, Entry, kBinBits>;

void runBlock(const std::function<void()>& body) {
  xorlaneHooks = emulatorHooks();
  emulate({"selection", Block::kThreads, 1, 16, 1, 1}, 32, 1, body);
}

/// Returns Entries as Order makes them, with `keyOf(i)` above the inverted index.
Entries entriesOf(u32 count, const std::function<u32(u32)>& keyOf) {
  Entries entries;
  for (u32 i = 0; i < count; ++i) entries.push_back(Entry{keyOf(i)} << 32 | ~i);
  return entries;
}

Entries descending(Entries entries) {
  std::ranges::sort(entries, std::greater());
  return entries;
}

/// Checks that the best 40 are gathered into room for 50, and returns how often that read the source.
int readsToGather(const Entries& entries, Entry least, bool likelyFits) {
  Selector selector;
  Entries list(50);
  u32 count = 0;
  int reads = 0;
  runBlock([&] {
    const auto source = [&](auto visit) {
      reads += xl::threadInBlock() == 0 ? 1 : 0;
      xl::sourceOf<Block, 4>(entries.size(), [&](u32 i) { return entries[i]; })(visit);
    };
    Entry bound = least;
    count = selector.gather(source, 40, 50, bound, list.data(), likelyFits);
  });
  EXPECT_THAT(count, testing::AllOf(testing::Ge(40), testing::Le(50)));
  Entries best = descending(entries);
  list.resize(count);
  best.resize(count);
  EXPECT_EQ(descending(list), best);
  return reads;
}

TEST(Selection, RaisesTheBoundWhenTheListOverflows) {
  const Entries rising = entriesOf(1000, [](u32 i) { return i; });
  EXPECT_EQ(readsToGather(rising, Entry{955} << 32, true), 1);
  EXPECT_EQ(readsToGather(rising, 1, true), 4);  // The overflow, and then the range, histogram and list.
}

TEST(Selection, TakesAnotherRoundWhenABinIsFullOfTies) {
  EXPECT_EQ(readsToGather(entriesOf(1000, [](u32 i) { return i < 10 ? 1 << 20 : 0; }), 1, false), 5);
}

/// Checks that BinSorter sorts the Entries, and returns how many bins it used.
int binsToSort(const Entries& entries) {
  constexpr int kSamples = 32;
  Selector selector;
  xl::BinSorter<Block, Entry, kBinBits, kSamples> sorter;
  Entries spare(entries.size());
  Entries sorted(entries.size());
  runBlock([&] {
    sorter.sort<1000>(selector.bins, entries.data(), spare.data(), entries.size(), entries.size(),
                      [&](u32 place, Entry entry) { sorted[place] = entry; });
  });
  EXPECT_EQ(sorted, descending(entries));
  int used = 1;
  for (u32 bin = 1; bin < 1 << kBinBits; ++bin) used += selector.bins[bin] != selector.bins[bin - 1] ? 1 : 0;
  return used;
}

TEST(Selection, SortsBySamplesWhenTiesCrowdABin) {
  EXPECT_GE(binsToSort(entriesOf(1000, [](u32 i) { return i; })), 128);
  EXPECT_GE(binsToSort(entriesOf(1000, [](u32 i) { return i % 2; })), 128);  // Equal parts would use 2.
}

TEST(Philox, GivesItsAuthorsKnownAnswers) {
  const xl::RandomBits ofZeros = xl::philox(0, 0, 0);
  EXPECT_EQ(ofZeros.first, 0xe169c58d6627e8d5);
  EXPECT_EQ(ofZeros.second, 0x9b00dbd8bc57ac4c);
  const xl::RandomBits ofPi = xl::philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e);
  EXPECT_EQ(ofPi.first, 0x94fdccebd16cfe09);
  EXPECT_EQ(ofPi.second, 0x24126ea15001e420);
}

TEST(Cumulative, TheLeastAndGreatestBitsDrawTheFirstAndLastItemThatHasWeight) {
  for (const u32 count : {4, 41, 151936}) {
    for (const u32 margin : {0, 1}) {
      xl::CumulativeScratch<Block> scratch;
      runBlock([&] {
        const auto weightOf = [&](u32 i) { return i < margin || i + margin >= count ? 0 : xl::u64{1} << 40; };
        EXPECT_EQ(xl::accumulate<151936>(scratch, weightOf).draw(0), margin);
        EXPECT_EQ(xl::accumulate<151936>(scratch, weightOf).draw(~xl::u64{0}), count - 1 - margin);
      });
    }
  }
}

}  // namespace
}  // namespace xorlane::test
