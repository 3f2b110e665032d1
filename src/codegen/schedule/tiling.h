// What the schedules of all operations share: building a layout, and covering a row with it.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

inline constexpr int kBlockThreads = 256;  ///< The usual size of a block.
inline constexpr int kMaxThreads = 1024;
/// The limit on a thread's passes bounds the length of its serial sum, and so the rounding error.
inline constexpr int kMostPasses = 64;
inline constexpr int kSectorBytes = 32;
/// The lanes whose 16-byte vectors fill a 128-byte line.
inline constexpr int kLanesPerLine = 8;
inline constexpr int kLineBytes = kLanesPerLine * kVectorBytes;

/// On AMD's GPUs a thread in a block of 1024 has 128 registers, which is too few for the code that their
/// compiler makes of these kernels.
inline int mostUsefulThreads(const Target& target) {
  return target.vendor == Vendor::amd ? kMaxThreads / 2 : kMaxThreads;
}

/// The sizes of a plain, coalesced tile. All are powers of two.
struct TileShape {
  Along along = Along::cols;
  int vector = 1;
  int threads = 0;        ///< In a block.
  int threadsPerRow = 0;  ///< The threads of one block that share a row.
  int blocks = 1;
  /// If `along` is rows: how many of the lowest lanes take adjacent rows.
  int rowLanes = kLanesPerLine;
  int rowSlots = 1;  ///< The rows of each thread, not counting those within a vector.
  /// For scans: after the first `runLanes` threads of a row, this many columns or vectors lie in one thread.
  int run = 1;
  int runLanes = 1;
};
LinearLayout layoutOf(const TileShape& shape, const Target& target);
/// The tile of a block in which each `size` consecutive threads share a row.
Tile teamsOf(int threads, int size, const Target& target);
inline Tile teamOf(int threads, const Target& target) { return teamsOf(threads, threads, target); }
/// Cuts the in dim "thread", which follows "register", into lanes and warps.
LinearLayout withWarps(const LinearLayout& layout, int blocks, const Target& target);

/// The largest cluster to choose. A cluster of 16 needs 16 multiprocessors in one GPC, which a small GPU may
/// lack.
inline int mostUsefulCluster(const Target& target) {
  return target.multiprocessors >= 112 ? target.maxCluster : std::min(target.maxCluster, 8);
}

inline constexpr std::int64_t kMostTuningRows = 1 << 20;
/// The row count that a schedule is chosen for. It is rounded up to a power of two, so that few counts need a
/// new kernel.
std::int64_t tuningRows(const Problem& problem);
/// The width of a group of `size` columns, which is less in a shorter row.
int withinRow(const Problem& problem, int size);
/// The columns that the threads of a row should hold side by side, or 0. A tile must hold whole groups. The
/// farthest partners may lie in two vectors of one thread, which saves their exchange.
int groupColsOf(const Problem& problem);
/// `n` rounded up to a power of two, within bounds that are powers of two.
int pow2Between(std::int64_t n, std::int64_t low, std::int64_t high);

void requireNoStrategy(const Schedule& schedule);
/// Starts a Design from the caller's layout, or else from `fallback`, and checks it against the target.
Design startDesign(const Problem& problem, const Target& target, const Schedule& schedule,
                   const LinearLayout& fallback);
/// Sets the repeats, passes and slices that cover a row. Where the caller's schedule leaves them open, a
/// thread holds up to `mostSlots` elements and the row has about `slices` slices.
void coverRow(Design& design, const Problem& problem, const Schedule& schedule, int mostSlots,
              std::int64_t slices);

/// The size of the device's `ReduceScratch`.
int reduceScratchBytes(const Tile& tile, int stateBytes);

}  // namespace xorlane
