// Checks what a Tile derives against a simulation of every thread.
#include "layout/analysis/tile.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <set>

#include "support/layouts.h"
#include "support/throws.h"

namespace xorlane::test {
namespace {

using Position = std::pair<Word, Word>;  // Row and col.

Word at(const BitMap& map, Word index) {
  Word image = 0;
  for (int i = 0; i < std::ssize(map); ++i) image ^= (index & bit(i)) != 0 ? map[i] : 0;
  return image;
}

Position position(const Tile& tile, Word thread, Word reg) {
  return {at(tile.threadRow, thread) ^ at(tile.registerRow, reg),
          at(tile.threadCol, thread) ^ at(tile.registerCol, reg)};
}

int drawWarpSize() { return 32 << drawBetween(0, 1); }

RC_GTEST_PROP(TileLaws, EachThreadKeepsItsElements, ()) {
  const int warpSize = drawWarpSize();
  const LinearLayout layout =
      drawTileLayout({.warpSize = warpSize, .maxBlockBits = 1}).transposeOuts({"col", "row"});
  const Tile tile(layout, warpSize);
  const Word thread = drawBetween(0, tile.threads() * tile.blocks() - 1);
  const Word registers = layout.getInDimSize("register");
  std::set<Position> given;
  for (Word reg = 0; reg < registers; ++reg) {
    const Word flat = layout.applyFlat(thread * registers + reg);
    given.emplace(flat >> tile.colBits, flat & lowMask(tile.colBits));
  }
  std::multiset<Position> held;
  for (int reg = 0; reg < tile.rowSlots() * tile.colSlots(); ++reg) held.insert(position(tile, thread, reg));
  RC_ASSERT(std::ranges::equal(given, held));
}

RC_GTEST_PROP(TileLaws, TheStepsMeetEachElementOfTheRowOnce, ()) {
  const int warpSize = drawWarpSize();
  const Tile tile(drawTileLayout({.warpSize = warpSize, .maxBlockBits = 2}), warpSize);
  const Word thread = drawBetween(0, tile.threads() * tile.blocks() - 1);
  const int first = drawBetween(0, tile.rowSlots() - 1) * tile.colSlots();
  std::multiset<Position> met;
  for (int rank = 0; rank < tile.threadsPerRow(); ++rank) {
    const Word partner = thread ^ at(tile.steps, rank);
    RC_ASSERT(at(tile.indexInRow, partner) == (at(tile.indexInRow, thread) ^ rank));
    for (int slot = 0; slot < tile.colSlots(); ++slot) met.insert(position(tile, partner, first + slot));
  }
  std::multiset<Position> row;
  for (int col = 0; col < tile.cols(); ++col) row.emplace(position(tile, thread, first).first, col);
  RC_ASSERT(met == row);
}

RC_GTEST_PROP(TileLaws, OneCopyOfEachElementStores, ()) {
  const int warpSize = drawWarpSize();
  const Tile tile(drawTileLayout({.warpSize = warpSize, .maxBlockBits = 1}), warpSize);
  std::set<Position> stored;
  for (int thread = 0; thread < tile.threads() * tile.blocks(); ++thread) {
    for (int reg = 0; at(tile.copy, thread) == 0 && reg < tile.rowSlots() * tile.colSlots(); ++reg) {
      RC_ASSERT(stored.insert(position(tile, thread, reg)).second);
    }
  }
  RC_ASSERT(std::ssize(stored) == std::int64_t{tile.rows()} * tile.cols());
}

TEST(Tile, FindsVectorsWhateverTheOrderOfTheRegisters) {
  const Tile tile(LinearLayout({{"register", {{1, 0}, {0, 2}, {0, 3}}},
                                {"lane", {{0, 5}, {0, 8}, {0, 16}, {2, 0}, {4, 0}}}},
                               {{"row", 8}, {"col", 32}}),
                  32);
  EXPECT_EQ(tile.vectorWidth(Along::cols, 8), 4);
  EXPECT_EQ(tile.vectorWidth(Along::cols, 2), 2);
  EXPECT_EQ(tile.vectorWidth(Along::rows, 8), 2);
  EXPECT_EQ(tile.steps, (BitMap{1, 2, 4}));
}

TEST(Tile, RefusesLayoutsThatNoKernelCanRun) {
  const LinearLayout warp = identity1D(32, "lane", "col");
  EXPECT_REFUSED(Tile(warp, 64), "2^5 lanes, but the target's warps have 64");
  EXPECT_REFUSED(Tile(identity1D(32, "lane", "x"), 32), "to row and col, not to [x (size 32)]");
  EXPECT_REFUSED(Tile(strided1D(32, 2, "lane", "col"), 32), "to no thread");
  EXPECT_REFUSED(Tile(warp * zeros1D(2, "block", "col"), 32), "two blocks the same elements");
}

}  // namespace
}  // namespace xorlane::test
