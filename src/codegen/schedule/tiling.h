// What the schedules of all operations share: building a layout, and covering a row with it.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

inline constexpr int kBlockThreads = 256;  ///< Unless there is a reason for more or fewer.
inline constexpr int kMaxThreads = 1024;
/// Bounds the length of a serial sum, and so its rounding error.
inline constexpr int kMostPasses = 64;
inline constexpr int kSectorBytes = 32;
/// The lanes whose 16-byte vectors fill a 128-byte line.
inline constexpr int kLanesPerLine = 8;

/// In a block of 1024 a thread has 128 registers on AMD's GPUs, too few for what their compiler makes of
/// ours.
inline int mostUsefulThreads(const Target& target) {
  return target.vendor == Vendor::amd ? kMaxThreads / 2 : kMaxThreads;
}

/// The sizes of a plain, coalesced tile. All are powers of two.
struct TileShape {
  Along along = Along::cols;
  int vector = 1;
  int threads = 0;        ///< In a block.
  int threadsPerRow = 0;  ///< The threads of a block that share a row.
  int blocks = 1;
  int rowLanes = kLanesPerLine;  ///< Along rows: the lowest lanes, which lie side by side in memory.
  int rowSlots = 1;              ///< Rows for each thread, besides those in a vector.
};
LinearLayout layoutOf(const TileShape& shape, const Target& target);
/// A block, with a row for each `size` consecutive threads.
Tile teamsOf(int threads, int size, const Target& target);
inline Tile teamOf(int threads, const Target& target) { return teamsOf(threads, threads, target); }
/// Cuts the in dim "thread", which follows "register", into lanes and warps.
LinearLayout withWarps(const LinearLayout& layout, int blocks, const Target& target);

/// The largest cluster to choose. One of 16 needs that many multiprocessors in one group, which a GPU with
/// few may lack.
inline int mostUsefulCluster(const Target& target) {
  return target.multiprocessors >= 112 ? target.maxCluster : std::min(target.maxCluster, 8);
}

inline constexpr std::int64_t kMostTuningRows = 1 << 20;
/// The row count that a schedule is tuned for. It moves in powers of two, so that few counts need a new
/// kernel.
std::int64_t tuningRows(const Problem& problem);
/// The columns of a group that a tile must hold, or 0.
int groupColsOf(const Problem& problem);
/// `n` rounded up to a power of two, within bounds that are powers of two.
int pow2Between(std::int64_t n, std::int64_t low, std::int64_t high);

/// Whether, down an outer axis, a tile's stretch of one column starts or ends within a sector.
bool splitsSectors(const Problem& problem);

void requireNoStrategy(const Schedule& schedule);
/// Starts a Design from the caller's layout, or else from `fallback`, and checks it against the target.
Design startDesign(const Problem& problem, const Target& target, const Schedule& schedule,
                   const LinearLayout& fallback);
/// Sets the repeats, passes and slices that cover a row, as the caller's schedule says, or else with
/// `mostSlots` elements a thread and about `slices` slices.
void coverRow(Design& design, const Problem& problem, const Schedule& schedule, int mostSlots,
              std::int64_t slices);

/// The size of the device's `ReduceScratch`.
int reduceScratchBytes(const Tile& tile, int stateBytes);

}  // namespace xorlane
