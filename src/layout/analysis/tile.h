// What a kernel needs to know about a layout, derived by algebra and handed over as plain data.
#pragma once

#include <vector>

#include "layout/bits.h"
#include "xorlane/layout.h"

namespace xorlane {

/// A map from the bits of an index, as one basis for each.
using BitMap = std::vector<Word>;

/// The tensor dim along which memory is contiguous, and so along which vectors lie.
enum class Along { cols, rows };

/// A layout from (register, lane, warp, block) onto (row, col), analysed.
///
/// A thread index packs lane, warp and block, lane lowest. A register index packs a column slot and then a
/// row slot: all the registers of one row slot hold elements of one row.
struct Tile {
  /// Checks `given`, in which a dim left out has size one, and derives the rest.
  Tile(const LinearLayout& given, int warpSize);

  /// The most elements, up to `limit`, that each thread can move as one access.
  int vectorWidth(Along along, int limit) const;

  int rows() const { return 1 << rowBits; }
  int cols() const { return 1 << colBits; }
  int rowSlots() const { return 1 << rowSlotBits; }
  int colSlots() const { return 1 << colSlotBits; }
  int threads() const { return static_cast<int>(layout.getInDimSize("lane") * layout.getInDimSize("warp")); }
  int blocks() const { return static_cast<int>(layout.getInDimSize("block")); }
  /// How many threads hold different parts of one row.
  int threadsPerRow() const { return 1 << steps.size(); }

  /// Gives each thread the elements that it was given, each once, in the order that suits vectors.
  LinearLayout layout;
  int rowBits = 0;
  int colBits = 0;
  int rowSlotBits = 0;
  int colSlotBits = 0;

  // An element's position is the xor of its thread's part and its register's part.
  BitMap threadRow, threadCol, registerRow, registerCol;

  /// Xor masks on the thread index that lead to the other parts of the same row: those that stay in the
  /// warp, then those that stay in the block, then the rest. Combining along each in turn reduces a row.
  BitMap steps;
  int laneSteps = 0;
  int warpSteps = 0;
  int blockSteps = 0;
  /// A thread's coordinates along `steps`.
  BitMap indexInRow;
  /// Zero for exactly one of the threads that hold the same elements: the one that stores them.
  BitMap copy;
};

/// Sees a layout as rows of `chunk` consecutive elements, so that reducing a row reduces a chunk.
LinearLayout splitIntoChunks(const Tile& tile, int chunk);

}  // namespace xorlane
