// What a kernel needs to know about a layout, derived by the algebra and kept as plain data. print/tile.cpp
// prints it as the device's Tile, which codegen/device/tile/contracts.cuh describes with an example.
#pragma once

#include <vector>

#include "layout/bits.h"
#include "xorlane/layout.h"

namespace xorlane {

/// A linear map over bits: entry i is the image of bit i, and an index maps to the xor of its bits' images.
using BitMap = std::vector<Word>;

/// The tensor dim along which memory is contiguous, and so along which vectors lie.
enum class Along { cols, rows };

/// A layout from (register, lane, warp, block) onto (row, col), with what follows from it.
///
/// A thread's index packs its lane, warp and block, with the lane in the lowest bits. A register's index
/// packs a column slot and, above it, a row slot. All the registers of one row slot hold elements of one row.
struct Tile {
  /// Checks `given` and derives the rest. A dim that `given` leaves out has size one.
  Tile(const LinearLayout& given, int warpSize);

  /// The most elements, up to `limit`, that each thread can move as one access.
  int vectorWidth(Along along, int limit) const;

  int rows() const { return 1 << rowBits; }
  int cols() const { return 1 << colBits; }
  int rowSlots() const { return 1 << rowSlotBits; }
  int colSlots() const { return 1 << colSlotBits; }
  int threads() const { return 1 << threadBits; }
  int blocks() const { return 1 << blockBits; }
  /// How many threads hold different parts of one row.
  int threadsPerRow() const { return 1 << steps.size(); }

  /// The given layout with its registers renumbered. Each thread has the same elements as before, but each
  /// only once, and with neighbouring elements in neighbouring registers.
  LinearLayout layout;
  int rowBits = 0;
  int colBits = 0;
  int rowSlotBits = 0;
  int colSlotBits = 0;
  int threadBits = 0;  ///< Within a block.
  int blockBits = 0;

  // An element's position is the xor of its thread's part and its register's part.
  BitMap threadRow, threadCol, registerRow, registerCol;

  /// Xor masks on a thread's index that lead to the threads with the other parts of the same row. Masks that
  /// stay within the warp come first, then those that stay within the block, and then the rest. Combining
  /// along each mask in turn reduces a row.
  BitMap steps;
  int laneSteps = 0;
  int warpSteps = 0;
  int blockSteps = 0;
  /// Maps a thread to its coordinates along `steps`, which number the threads of its row.
  BitMap indexInRow;
  /// Maps to zero for exactly one of the threads that hold the same elements, which is the one that stores
  /// them.
  BitMap copy;
};

/// Where the element in another column of the same row lies. If an element's column changes by an xor with
/// bit i, its register changes by an xor with `registers[i]`, and its thread by one with `threads[i]`.
struct ColumnHolders {
  BitMap registers;
  BitMap threads;
};
/// Inverts the layout for the lowest `bits` bits of a column. Of several holders, it takes the nearest: the
/// same thread, or else one of the same warp, or else one of the same block.
ColumnHolders holdersOfColumns(const Tile& tile, int bits);

/// Reshapes a layout into rows of `chunk` consecutive elements, so that reducing a row of the result reduces
/// a chunk. A tile of 1 x 512 with chunks of 128 becomes 4 x 128.
LinearLayout splitIntoChunks(const Tile& tile, int chunk);

}  // namespace xorlane
