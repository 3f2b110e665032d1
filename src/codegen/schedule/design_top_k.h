// What the schedules of top-k's strategies share.
#pragma once

#include "codegen/schedule/tiling.h"

namespace xorlane {

/// The alignment gaps and small members of a kernel's shared memory.
inline constexpr int kSharedSlack = 640;

/// An Entry has room for a key and for every column up to `cols`.
int entryBytesOf(const Problem& problem, std::int64_t cols);
int keyBitsOf(const Problem& problem);
/// The largest k whose two lists leave room in shared memory for bins and maxima.
int maxBatchOf(const Problem& problem, const Target& target);
/// Whether the order of the results must be the ranking's.
bool sortsResults(const Problem& problem);
/// The groups of experts among which a row chooses, or 1 if it keeps them all.
int groupsOf(const Problem& problem);

/// Sizes the lists of a block that finds `batch` places, and adds their shared memory.
Selection& addSelection(Design& design, const Problem& problem, const Target& target, int threads, int batch,
                        int candidates);
/// Starts a Design whose tile is one row.
Design startOneRow(const Problem& problem, const Target& target, const Schedule& schedule,
                   const LinearLayout& fallback);

Design designBitonic(const Problem& problem, const Target& target, const Schedule& schedule);
Design designGrid(const Problem& problem, const Target& target, const Schedule& schedule);
/// Whether a count of their passes says that the grid is twice as quick as blocks that each read a whole row.
bool gridBeatsRadix(const Problem& problem, const Target& target);

}  // namespace xorlane
