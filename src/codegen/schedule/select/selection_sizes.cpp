#include "codegen/schedule/select/selection_sizes.h"

#include <algorithm>

#include "layout/fail.h"

namespace xorlane {
namespace {

/// Up to this k, counting the greater Entries is quicker than scattering them into bins.
constexpr int kMostToCount = 128;
/// The most places of a result that one block sorts.
constexpr int kMaxPlacesPerBlock = 4096;
/// The bytes for a team's spare bins, its counters and the alignment gaps between them.
constexpr int kTeamStorageSlack = 240;

DType keyTypeOf(const Problem& problem) {
  return problem.has("bias") ? problem.realType() : problem.type(kLead);
}

}  // namespace

int keyBytesOf(const Problem& problem) { return std::max(sizeOf(keyTypeOf(problem)), 4); }
int sumBytesOf(const Problem& problem) { return 2 * sizeOf(problem.realType()); }
Scores scoresOf(const Problem& problem) { return static_cast<Scores>(problem.constant("scores")); }

int keyBitsOf(const Problem& problem) { return 8 * sizeOf(keyTypeOf(problem)); }

int entryBytesOf(const Problem& problem, std::int64_t cols) {
  return pow2Between(ceilDiv(keyBitsOf(problem) + bitWidth(cols + 1), 8), 4, 16);
}

int maxPlacesPerBlockOf(const Problem& problem, const Target& target) {
  return static_cast<int>(floorPow2(
      std::min(target.sharedBytes / 5 / entryBytesOf(problem, 2 * problem.colCount()), kMaxPlacesPerBlock)));
}

/// Results with a payload are always sorted: the payload hides the columns, so a gradient must find them
/// again, in the same order.
bool sortsResults(const Problem& problem) {
  return !problem.isUnordered() || problem.batchInvariant || problem.has("payload") ||
         scoresOf(problem) != Scores::raw;
}

int groupsOf(const Problem& problem) {
  const int kept = problem.constant("topGroups");
  return kept > 0 && kept < problem.constant("groups") ? problem.constant("groups") : 1;
}

Design startOneRow(const Problem& problem, const Target& target, const Schedule& schedule,
                   const LinearLayout& fallback) {
  Design design = startDesign(problem, target, schedule, fallback);
  if (design.tile.rows() > 1)
    fail("the radix and grid strategies take a layout of one row, not {}", design.tile.rows());
  return design;
}

void setEntries(Design& design, const Problem& problem, int bytes, std::int64_t lastCol) {
  design.entryBytes = bytes;
  design.colShift =
      std::max(8 * bytes - keyBitsOf(problem) - bitWidth(std::max<std::int64_t>(lastCol, 1)), 0);
}

int threadsToSort(std::int64_t count, int entryBytes) {
  return static_cast<int>(ceilPow2(ceilDiv(count, kSortingBytes / (entryBytes + 4) / 2 * 2)));
}

int registersToSort(const Tile& teams, int count, int entryBytes) {
  const std::int64_t held = roundUp(ceilDiv(count, teams.threadsPerRow()), 2) * (entryBytes + 4);
  return static_cast<int>(64 + roundUp(std::max<std::int64_t>(held - kSortingBytes, 0) / 4, 16));
}

int samplesToSort(std::int64_t likely) { return pow2Between(likely / 32, 16, 64); }

SelectionDesign selectionFor(Tile teams, std::int64_t likely, int candidates) {
  const int teamBits = ceilLog2(teams.threadsPerRow());
  const int binBits = std::clamp<int>(ceilLog2(likely), std::max(teamBits + 2, 8), std::max(teamBits + 3, 8));
  return {.teamTile = std::move(teams),
          .maxCandidates = candidates,
          .sortSamples = samplesToSort(likely),
          .binBits = binBits};
}

int teamStorageBytes(const SelectionDesign& selection, int entryBytes) {
  return (selection.maxCandidates + 2 * selection.sortSamples + 2) * entryBytes +
         selection.sortSamples * std::max(2 * entryBytes, 12) + (4 << selection.binBits) +
         reduceScratchBytes(selection.teamTile, 2 * entryBytes) + reduceScratchBytes(selection.teamTile, 4) +
         kTeamStorageSlack;
}

SelectionDesign& addSelection(Design& design, const Problem& problem, const Target& target, int threads,
                              int places, int candidates) {
  SelectionDesign& selection =
      design.selection.emplace(selectionFor(teamOf(threads, target), places, candidates));
  selection.placesPerBlock = places;
  if (places <= std::min(threads, kMostToCount)) selection.sortSamples = 0;
  const int keyBytes = keyBytesOf(problem);
  const int sumBytes = sumBytesOf(problem);
  design.sharedBytes = candidates * design.entryBytes + teamStorageBytes(selection, design.entryBytes) +
                       reduceScratchBytes(selection.teamTile, 2 * sumBytes + keyBytes) +
                       reduceScratchBytes(design.tile, sumBytes + 2 * keyBytes) + kSharedSlack -
                       kTeamStorageSlack;
  return selection;
}

/// The block's threads are divided among its rows' groups, and each thread takes up to 8 experts at a time.
void addExpertGroups(Design& design, const Problem& problem, const Target& target) {
  const int groups = groupsOf(problem);
  if (groups == 1) return;
  const std::int64_t size = std::max<std::int64_t>(problem.colCount() / groups, 1);
  const int threads = design.tile.threads();
  const int lanes = pow2Between(threads / design.tile.rows() / ceilPow2(groups), 1,
                                std::min<std::int64_t>(ceilPow2(size), target.warpSize));
  design.expertGroups.emplace(layoutOf({.threads = threads, .threadsPerRow = lanes}, target) *
                                  identity1D(pow2Between(ceilDiv(size, lanes), 1, 8), "register", "col"),
                              target.warpSize);
  design.sharedBytes += design.tile.rows() * groups * (sumBytesOf(problem) / 2 + 3);
}

}  // namespace xorlane
