// The sizes that top-k's strategies share: of Entries, lists, histograms and teams.
#pragma once

#include "codegen/schedule/tiling.h"
#include "xorlane/scores.h"

namespace xorlane {

/// The bytes for the alignment gaps and small members of a kernel's shared memory.
inline constexpr int kSharedSlack = 640;

/// The bytes that a sorting thread with 64 registers may hold of its Entries and their bins. With more it
/// spills, and in a kernel that spills heavily, CUDA 13.0 has been seen to restore a register over one that
/// is in use.
inline constexpr int kSortingBytes = 96;

/// Returns the size of an Entry that has room for a Key and for every column up to `cols`.
int entryBytesOf(const Problem& problem, std::int64_t cols);
/// Returns the bits that a Key takes in an Entry.
int keyBitsOf(const Problem& problem);
/// Returns the size of a Key by itself, which is at least a register.
int keyBytesOf(const Problem& problem);
/// Returns the size of a row's maximum and its sum of exponentials.
int sumBytesOf(const Problem& problem);
Scores scoresOf(const Problem& problem);
/// Returns the largest k that one block sorts. Its two lists must leave shared memory for bins and maxima.
int maxPlacesPerBlockOf(const Problem& problem, const Target& target);
/// Returns whether the results must be written best first.
bool sortsResults(const Problem& problem);
/// Returns the number of expert groups among which a row chooses, or 1 if it keeps them all.
int groupsOf(const Problem& problem);

/// Returns the capacity of a list from which `places` results are taken. The slack lets a selection end in
/// fewer rounds, and BinSorter needs a multiple of four.
inline int candidatesFor(int places) { return (places + places / 2 + 32 + 3) / 4 * 4; }

/// Sets the size of an Entry, and the greatest shift of its column that leaves room for `lastCol`.
void setEntries(Design& design, const Problem& problem, int bytes, std::int64_t lastCol);
/// Returns the fewest threads that can sort `count` Entries with 64 registers each.
int threadsToSort(std::int64_t count, int entryBytes);
/// Returns the fewest registers with which each of `teams` can sort `count` Entries.
int registersToSort(const Tile& teams, int count, int entryBytes);
/// Returns the samples that BinSorter takes from a crowded list of about `likely` Entries.
int samplesToSort(std::int64_t likely);
/// Returns the sizes for teams that usually sort about `likely` Entries, with lists of up to `candidates`.
SelectionDesign selectionFor(Tile teams, std::int64_t likely, int candidates);
/// Returns one team's shared memory for selecting and sorting, which includes one list of `maxCandidates`.
int teamStorageBytes(const SelectionDesign& selection, int entryBytes);
/// Gives the Design a SelectionDesign for a block that finds `places` results, and sets its shared memory.
SelectionDesign& addSelection(Design& design, const Problem& problem, const Target& target, int threads,
                              int places, int candidates);
/// Starts a Design, and checks that its tile is one row.
Design startOneRow(const Problem& problem, const Target& target, const Schedule& schedule,
                   const LinearLayout& fallback);
void addExpertGroups(Design& design, const Problem& problem, const Target& target);

}  // namespace xorlane
