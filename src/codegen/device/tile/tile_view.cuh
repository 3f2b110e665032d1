// A TileView places the Spec's Tile on the tensor, and so says which elements a thread holds. contracts.cuh
// describes the Spec and the Tile.
//
// A row is a head, a body of whole aligned vectors, and a tail. The body is cut into slices, a slice into
// passes, and a pass into repeats of the tile. The head and the tail are the edge elements, which are dealt
// out singly to the row's threads with the first pass. So no vector is ever partly outside its row.
//
// For example, take a row of 1000 f32 that starts 1 element past a 16-byte boundary, with vectors of 4. Its
// head has 3 elements, its body 996, and its tail 1. A tile of 128 columns with 4 repeats covers 512 columns
// in a pass, so the body takes 2 passes, and the last 28 columns of the second lie outside the row.
//
// Where the operands are misaligned with each other, the body is aligned in the Spec's Anchor. That is an
// output, because an unaligned load (unaligned.cuh) costs far less than narrow stores do.
//
// If rows are folded (subrow.cuh), the tile's rows are subrows, each with at most one element of the head and
// one of the tail.
#pragma once

#include "contracts.cuh"
#include "subrow.cuh"

namespace xl {

/// The number of elements from `address` to the first one that is aligned to `kSize` elements.
template <int kSize, class T>
XL_FN u32 headOf(const T* address) {
  return -static_cast<u32>(bitCast<u64>(address) / sizeof(T)) % kSize;
}

/// Where the caller says that a row's window starts, which may be outside the row.
template <class Spec>
XL_FN i64 givenStartOf(const Arguments& arguments, i64 row) {
  return row < arguments.rows ? *addressOf<typename Spec::Starts>(arguments, row) : 0;
}

/// The window's start, clamped to the row. The addresses of the row's columns count from there.
template <class Spec>
XL_FN i64 startOf(const Arguments& arguments, i64 row) {
  return lesser<i64>(greater<i64>(givenStartOf<Spec>(arguments, row), 0), Spec::cols(arguments));
}

/// The number of columns that a row has: all of them, or those of its window that lie within the row.
template <class Spec>
XL_FN typename Spec::Col lengthOf(const Arguments& arguments, i64 row) {
  if constexpr (Spec::kEndsAtLength) {
    i64 length = Spec::cols(arguments);
    if constexpr (Spec::kHasStarts) length -= startOf<Spec>(arguments, row);
    if constexpr (kPresent<typename Spec::Lengths>) {
      i64 given = row < arguments.rows ? *addressOf<typename Spec::Lengths>(arguments, row) : 0;
      if constexpr (Spec::kHasStarts)
        given = greater<i64>(given, 0) + lesser<i64>(givenStartOf<Spec>(arguments, row), 0);
      length = lesser<i64>(greater<i64>(given, 0), length);
    }
    return static_cast<typename Spec::Col>(length);
  } else {
    return Spec::cols(arguments);
  }
}

/// A tile's position in a launch's grid.
struct TilePosition {
  i64 rowTile;
  u32 slice;
};

/// A thread names its elements by row slot `r` and slot `s`. The slots below kBodySlots are the body's, for
/// all the repeats of one pass, and the others hold edge elements.
template <class Spec>
struct TileView {
  using Tile = typename Spec::Tile;
  using Col = typename Spec::Col;
  static constexpr int kRowSlots = Tile::kRowSlots;
  static constexpr int kBusyRows = Spec::kBusyRows > 0 ? Spec::kBusyRows : Tile::kRows;
  static constexpr int kFolds = Spec::kFolds;
  static constexpr int kVector = Spec::kAlongRows ? 1 : Spec::kVector;
  static constexpr int kBodySlots = Spec::kRepeats * Tile::kColSlots;
  static constexpr int kEdgeSlots = (Spec::kEdgeCols + Tile::kThreadsPerRow - 1) / Tile::kThreadsPerRow;
  static constexpr int kSlots = kBodySlots + kEdgeSlots;
  static constexpr Col kPassCols = Col{Spec::kRepeats} * Tile::kCols;
  static constexpr Col kSliceCols = kPassCols * Spec::kPasses;
  static constexpr Col kShortestBody =
      Spec::kEndsAtLength || Spec::kAnyLength ? 0 : Spec::kCols / kFolds - Spec::kEdgeCols;
  /// Whether every slot of the body lies within its row.
  static constexpr bool kIsFull = Spec::kSlices * kSliceCols <= kShortestBody;

  const Arguments& arguments;
  const int thread = threadInTile<Tile>();
  i64 firstRow;
  int slice;
  Col origin;  ///< The first column of the current pass, counted from the start of the body.
  Col length[kRowSlots];
  int head[kRowSlots];
  bool isPassWhole = false;  ///< For products: whether all the slots of the pass are within the row.

  /// `tilesPerRow` consecutive tiles of the grid work on the same rows, each on one slice if the rows are
  /// split. A persistent tile, which takes several row tiles in turn, moves on by `skipped` row tiles.
  XL_FN explicit TileView(const Arguments& launch, u32 tilesPerRow = Spec::kSlices, i64 skipped = 0)
      : TileView(launch, TilePosition{skipped + tileInGrid() / tilesPerRow,
                                      tileInGrid() % tilesPerRow % Spec::kSlices}) {}

  /// The other order of the grid, in which consecutive tiles take the same slice of neighbouring rows. Down
  /// an outer axis that is the order of memory, so two tiles that share a sector run at the same time.
  XL_FN static TileView acrossRows(const Arguments& launch) {
    const u32 rowTiles = blocksInGrid() / Tile::kBlocks / Spec::kSlices;
    return TileView(launch, TilePosition{tileInGrid() % rowTiles, tileInGrid() / rowTiles % Spec::kSlices});
  }

  XL_FN TileView(const Arguments& launch, TilePosition position) : arguments(launch) {
    firstRow = (arguments.firstRowTile + position.rowTile) * kBusyRows;
    if constexpr (Spec::kRowsPerBatch > 0) {
      constexpr i64 kPaddedRows = (Spec::kRowsPerBatch + kBusyRows - 1) / kBusyRows * kBusyRows;
      firstRow -= firstRow / kPaddedRows * (kPaddedRows - Spec::kRowsPerBatch);
    }
    slice = static_cast<int>(position.slice);
    moveTo(0);
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      length[r] = lengthOf<Spec>(arguments, row(r));
      head[r] = 0;
      if constexpr (kFolds > 1) head[r] = subrow(r).head();
      if constexpr (Spec::kPeelsHead) {
        const auto* start = addressOf<typename Spec::Anchor>(arguments, row(r));
        head[r] = static_cast<int>(lesser<Col>(headOf<kVector>(start), length[r]));
      }
    }
  }

  /// The parts of a split row, each of which leaves a state in scratch memory.
  XL_FN int parts() const {
    if constexpr (Spec::kHasSegments) {
      return Spec::kParts > 1 ? static_cast<int>(cols() / Spec::window(arguments)) : 1;
    } else if constexpr (Spec::kSkipsSlicesOf > 0) {
      return static_cast<int>(greater<Col>(cols() - 1, 0) / Spec::kSkipsSlicesOf) + 1;
    } else {
      return Spec::kParts;
    }
  }
  XL_FN int passes() const {
    if constexpr (Spec::kHasSegments) {
      const Col width = slice + 1 < parts() ? Spec::window(arguments) : bodyLength(0) - originOf(0);
      return static_cast<int>(greater<Col>(width - 1, 0) / kPassCols) + 1;
    } else {
      return Spec::kPasses;
    }
  }
  XL_FN Col originOf(int pass) const {
    if constexpr (Spec::kHasSegments) return slice * Spec::window(arguments) + pass * kPassCols;
    return Spec::kInterleaves ? (pass * Spec::kSlices + slice) * kPassCols
                              : slice * kSliceCols + pass * kPassCols;
  }
  XL_FN void moveTo(int pass) { origin = originOf(pass); }

  XL_FN i64 batch() const {
    return Spec::kRowsPerBatch > 0 ? firstRow / greater<i64>(Spec::kRowsPerBatch, 1) : 0;
  }
  XL_FN i64 firstRowInBatch() const { return firstRow - batch() * Spec::kRowsPerBatch; }
  /// Like `hasRow`, for any row of a tile of products.
  XL_FN bool hasRowInTile(int index) const {
    return firstRowInBatch() + index < (Spec::kRowsPerBatch > 0 ? Spec::kRowsPerBatch : arguments.rows);
  }

  XL_FN Col cols() const { return Spec::cols(arguments); }
  XL_FN int rowInTile(int r) const { return Tile::row(thread, r * Tile::kColSlots); }
  XL_FN i64 row(int r) const {
    if constexpr (kFolds > 1) return subrow(r).row();
    return firstRow + rowInTile(r);
  }
  XL_FN int fold(int r) const {
    if constexpr (kFolds > 1) return subrow(r).fold();
    return 0;
  }
  XL_FN bool hasRow(int r) const {
    if constexpr (Spec::kRowsPerBatch > 0) return hasRowInTile(rowInTile(r));
    if constexpr (Spec::kHasSegments) return row(r) < arguments.rows;
    if constexpr (kFolds > 1) return firstRow + rowInTile(r - r % Spec::kVector) < arguments.rows * kFolds;
    return Tile::kRows == 1 ||
           ((kBusyRows == Tile::kRows || rowInTile(r) < kBusyRows) && row(r) < arguments.rows);
  }
  /// The length of the body, in the tile's columns. Each of those is kFolds of the row's.
  XL_FN Col bodyLength(int r) const { return ((length[r] - head[r]) & -(kVector * kFolds)) / kFolds; }

  XL_FN Col col(int r, int s) const {
    if (kEdgeSlots == 0 || s < kBodySlots)
      return head[r] + fold(r) + (origin + colInPass(thread, r, s)) * kFolds;
    return edgeCol(r, edgeItem(s) * kFolds + fold(r));
  }
  /// Which of the row's edge elements an edge slot holds. The head's come first.
  XL_FN int edgeItem(int s) const {
    return Tile::indexInRow(thread) + (s - kBodySlots) * Tile::kThreadsPerRow;
  }
  /// The column of a body slot of the thread `holder`, counted from the start of the pass.
  XL_FN static Col colInPass(int holder, int r, int s) {
    return Tile::col(holder, r * Tile::kColSlots + s % Tile::kColSlots) + s / Tile::kColSlots * Tile::kCols;
  }
  /// The columns from the row slot's first element to slot `s`. Most layouts make this a constant, which
  /// becomes the immediate offset of an address.
  XL_FN Col distance(int r, int s) const {
    if ((kEdgeSlots > 0 && s >= kBodySlots) || !Tile::kColsAdd) return col(r, s) - col(r, 0);
    return (colInPass(0, r, s) - colInPass(0, r, 0)) * kFolds;
  }
  XL_FN Col edgeCol(int r, int item) const { return item < head[r] ? item : bodyLength(r) * kFolds + item; }

  /// Whether the slot lies within its row's length.
  XL_FN bool holds(int r, int s) const {
    if constexpr (Spec::kTailIsLast && kEdgeSlots > 0) {
      if (s >= kBodySlots && edgeItem(s) >= head[r])
        return slice == Spec::kSlices - 1 && col(r, s) < length[r];
    }
    if (kEdgeSlots > 0 && s >= kBodySlots) return origin == 0 && col(r, s) < length[r];
    constexpr Col kLastOrigin = Spec::kSlices * kSliceCols - kPassCols;
    if (kSame<typename Spec::Lead, ProductRows> && isPassWhole) return true;
    if (kIsFull || kLastOrigin + Col{s / Tile::kColSlots + 1} * Tile::kCols <= kShortestBody) return true;
    return origin + colInPass(thread, r, s - s % kVector) < bodyLength(r);
  }

  /// The column of a gathered operand that a slot's index names, or -1 if the index is out of range.
  XL_FN i64 entry(int r, int s, bool isInside) const {
    const i64 named = isInside ? *addressOf<typename Spec::Gather>(arguments, row(r), col(r, s)) : -1;
    return static_cast<u64>(named) < static_cast<u64>(Spec::entries(arguments)) ? named : -1;
  }

  /// Whether this thread is the one that stores, of those that hold the same elements.
  XL_FN bool owns() const { return Tile::copy(thread) == 0; }
  /// Whether this thread is the one that stores the row's result, of those that share the row.
  XL_FN bool leads(int r) const { return owns() && Tile::indexInRow(thread) == 0 && hasRow(r); }

 private:
  XL_FN static u32 tileInGrid() { return blockInGrid() / Tile::kBlocks; }
  XL_FN auto subrow(int r) const {
    return Subrow<Spec>(firstRow + rowInTile(r - r % Spec::kVector), r % Spec::kVector);
  }
};

}  // namespace xl
