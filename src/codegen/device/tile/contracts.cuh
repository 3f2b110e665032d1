// What device code expects of the template parameters `Tile`, `Tensor` and `Spec`. The host prints these
// structs at the head of each kernel's source (src/codegen/print), and all their members are static.
//
// Tile
// ----
// A Tile says which thread holds which element of a kRows x kCols tile. print/tile.cpp prints it from a
// layout. All sizes are powers of two. `thread` is `threadInTile<Tile>()`: the thread's index in its block,
// plus kThreads for each earlier block of the cluster. A thread holds kColSlots elements of each of kRowSlots
// rows, and its register `reg = r * kColSlots + s` is slot `s` of row slot `r`.
//
//   kRows, kCols           The size of the tile.
//   kRowSlots, kColSlots   The rows that a thread has a part of, and its elements in each.
//   kThreads, kBlocks      The threads of a block, and the blocks of the cluster (1 without a cluster).
//   row(thread, reg)       The row, within the tile, of the element in that register.
//   col(thread, reg)       The column of that element.
//   kColsAdd               Whether col(thread, reg) == col(thread, 0) + col(0, reg). The second term is then
//                          a constant, which becomes the immediate offset of an address.
//   kThreadsPerRow         The threads that hold different parts of one row.
//   indexInRow(thread)     Which of those threads this one is, from 0 to kThreadsPerRow - 1.
//   step(index)            The xor mask from a thread to the thread of the same row whose `indexInRow`
//                          differs by an xor with `index`. Step i of a row's reduction uses step(1 << i).
//   kLaneSteps, kWarpSteps, kBlockSteps
//                          How many of those steps stay within a warp, go between the warps of a block, and
//                          go between blocks. They come in that order, and add up to log2(kThreadsPerRow).
//   copy(thread)           A layout may give several threads the same elements. This is 0 for exactly one of
//                          them, which is the one that stores.
//
// For example, 128 threads may hold 2 rows of 256 columns, with 4 neighbouring elements each. Then kRowSlots
// is 1, kColSlots is 4, row(t, reg) is t / 64, and col(t, reg) is t % 64 * 4 + reg. A row has 64 threads, so
// reducing it takes 5 lane steps (shuffles with the masks 1 to 16) and 1 warp step (through shared memory).
//
// Tensor
// ------
// A Tensor says where one operand's elements are. `printTensor` in print/spec.cpp prints it. An optional
// operand that the call lacks is `Absent`. Rows and columns are the whole Problem's, and `a` is the launch's
// Arguments.
//
//   Element                The type in memory. With kIsBoolean, it is a byte that stands for a bool.
//   kIndex                 The operand's index in the operation's spec.
//   data(a)                The address of the first element.
//   rowOffset(a, row)      The distance to a row, in elements. It includes the start of the row's window.
//   colOffset(a, col)      The distance to a column within its row. `addressOf` adds up all three.
//   kAccess                The elements that one load or store moves. The tensor's strides and alignment may
//                          make it less than Spec::kVector.
//   kJoined                The elements that a Fragment holds as one vector. It is kAccess, or more for a
//                          contiguous input that is loaded in pieces (unaligned.cuh).
//   kGroup                 The neighbouring columns that share one element: a group's width for an operand by
//                          groups, 2 for a packed one, a vector for one that broadcasts along it, and
//                          otherwise 1.
//   kSameInRows            Whether all of a thread's row slots have the same elements, as a norm's weights
//                          do, so that the thread loads them once.
//   kRowsAlike             With Spec::kAlongRows, how many rows of a vector share one element (all, or 1).
//   kIsGathered            Whether the operand is read at the columns that Spec::Gather names.
//   has(a, row, col)       Only for a table, which has a shape of its own: whether that element exists.
//   width(a)               Only for a table, a lookup, a list or a vector: the number of its own columns.
//
// Spec
// ----
// A Spec holds all that is known about a kernel when it is compiled. `printCover` in print/spec.cpp prints
// the members below, which every operation has. Each family's printer adds its own, and a Tensor for each
// operand. tile_view.cuh shows how the tile covers a row.
//
//   Tile                   The layout with which the kernel reads its rows.
//   Lead                   The Tensor of the first operand.
//   Anchor                 Only with kPeelsHead: the Tensor whose address decides a row's head.
//   Real, Col              The type of arithmetic (f32 or f64), and of a column's index (i32 or i64).
//   cols(a)                The length of a row. It is the constant kCols unless kAnyLength is set, in which
//                          case the length comes with the launch and kCols is its upper bound.
//   kRepeats               The tiles that lie side by side in a pass. A thread holds a whole pass at once.
//   kPasses                The passes that a tile makes, one after another, to cover its slice of a row.
//   kSlices                The slices of a row, each of which goes to another block. A split row has several.
//   kSkipsSlicesOf         Only for bodies: the columns of a slice, if an any-length kernel skips the slices
//                          that lie past the row's end. It is otherwise 0.
//   kInterleaves           Whether the slices take the row's passes in turn, instead of one run each.
//   kBusyRows              The rows of the tile that are used, or 0 if all are.
//   kRowsPerBatch          If the rows are products, the rows that share their keys, which no tile crosses.
//                          It is 0 if all rows do, and for rows in memory.
//   kHasSegments           Whether the rows are segments (segment/segments.cuh). Their passes and slices then
//                          follow from their length, and `window(a)` is the width of a slice.
//   kVector                The neighbouring elements that the layout gives a thread, up to 16 bytes of Lead.
//   kAlongRows             Whether a vector's elements belong to neighbouring rows, as they do when the
//                          reduced axis is an outer one. Otherwise they are neighbouring columns.
//   kPeelsHead             Whether rows may start unaligned, so that the first few elements are read singly.
//   kEdgeCols              The most edge elements that a row has: those that are in no whole aligned vector.
//   kTailIsLast            Whether a row's tail goes with its last slice, as a scan needs, and not its first.
//   kFolds, kInner         The subrows of a folded row (1 if rows are not folded), and the extent of the
//                          inner dim. See subrow.cuh.
//   kColsAreLinear         Whether the columns have one stride, so that colOffset is a multiplication.
//   kEndsAtLength          Whether each row has a window of its own. The Spec then also has the Tensor
//                          Lengths, and if kHasStarts the Tensor Starts.
//   kReuse                 The cache hint for the loads of a row.
//   kSharedBytes           The dynamic shared memory of a block.
//   Words, words(a)        The type of the kernel's whole parameter (see arguments.cuh), and `a` as that
//   type.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// Stands for an operand that the call does not have, or a Tile that the kernel does not need.
struct Absent {
  using Element = u8;
  static constexpr int kAccess = 1, kJoined = 1, kGroup = 1, kRowsAlike = 1;
  static constexpr bool kSameInRows = false, kIsGathered = false;
};
template <class Tensor>
constexpr bool kPresent = !kSame<Tensor, Absent>;

/// Stands for the first operand if the rows are products (product/product_spec.cuh). It has no address.
struct ProductRows {
  using Element = f32;
  static constexpr int kIndex = 0;
  static constexpr bool kIsBoolean = false, kSameInRows = false, kIsGathered = false;
};

template <class Tensor>
XL_FN typename Tensor::Element* addressOf(const Arguments& arguments, i64 row, i64 col = 0) {
  return Tensor::data(arguments) + Tensor::rowOffset(arguments, row) + Tensor::colOffset(arguments, col);
}

/// A thread's index in its tile, which may span a cluster.
template <class Tile>
XL_FN int threadInTile() {
  return threadInBlock() + static_cast<int>(blockInGrid() % Tile::kBlocks) * Tile::kThreads;
}

}  // namespace xl
