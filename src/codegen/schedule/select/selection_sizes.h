// The sizes that top-k's strategies share: of Entries, lists, bins and teams.
#pragma once

#include "codegen/schedule/tiling.h"
#include "xorlane/scores.h"

namespace xorlane {

/// The alignment gaps and small members of a kernel's shared memory.
inline constexpr int kSharedSlack = 640;

/// What a sorting thread may hold of its list, and of their places, if it has 64 registers. With more it
/// spills, and where a kernel spills much, CUDA 13.0 has been seen to restore a register over one that is in
/// use.
inline constexpr int kSortingBytes = 96;

/// An Entry has room for a key and for every column up to `cols`.
int entryBytesOf(const Problem& problem, std::int64_t cols);
int keyBitsOf(const Problem& problem);
int keyBytesOf(const Problem& problem);
int sumBytesOf(const Problem& problem);
Scores scoresOf(const Problem& problem);
/// The largest k whose two lists leave room in shared memory for bins and maxima.
int maxBatchOf(const Problem& problem, const Target& target);
/// Whether the order of the results must be the ranking's.
bool sortsResults(const Problem& problem);
/// The groups of experts among which a row chooses, or 1 if it keeps them all.
int groupsOf(const Problem& problem);

/// Sets the size of an Entry, and moves its column up as far as leaves room for `lastCol`.
void setEntries(Design& design, const Problem& problem, int bytes, std::int64_t lastCol);
/// The fewest that sort a list with 64 registers each.
int threadsToSort(std::int64_t count, int entryBytes);
/// The fewest with which `teams` sort as long a list.
int registersToSort(const Tile& teams, int count, int entryBytes);
/// Those that set the bins of a crowded list.
int samplesToSort(std::int64_t likely);
/// For teams that sort about `likely` Entries, and up to `candidates`.
SelectionDesign selectionFor(Tile teams, std::int64_t likely, int candidates);
/// One team's shared memory for selecting and sorting, without the list.
int deskBytes(const SelectionDesign& selection, int entryBytes);
/// Sizes the lists of a block that finds `batch` places, and adds their shared memory.
SelectionDesign& addSelection(Design& design, const Problem& problem, const Target& target, int threads,
                              int batch, int candidates);
/// Starts a Design whose tile is one row.
Design startOneRow(const Problem& problem, const Target& target, const Schedule& schedule,
                   const LinearLayout& fallback);
void addExpertGroups(Design& design, const Problem& problem, const Target& target);

}  // namespace xorlane
