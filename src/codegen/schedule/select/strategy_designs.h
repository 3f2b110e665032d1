// The parts of a Design that only top-k has: the sizes and layouts that each strategy's kernels need.
//
// print/top_k.cpp prints each field into the kernels' Spec under the same name: `binBits` becomes `kBinBits`,
// and `teamTile` becomes `TeamTile`. device/select/top_k/top_k_spec.cuh describes the whole Spec and defines
// top-k's terms, such as Entry, team and place.
#pragma once

#include <optional>
#include <vector>

#include "codegen/schedule/access.h"

namespace xorlane {

/// The largest k of the network strategy, in which each thread keeps k Entries in registers.
inline constexpr int kMaxNetworkK = 32;
/// With more Entries than this in each thread, a bitonic network takes seconds to compile.
inline constexpr int kUsualBitonicSlots = 32;

/// The lists and histograms with which a team selects and sorts in shared memory. The threshold, radix and
/// sieve strategies have one.
struct SelectionDesign {
  /// The threads of the selecting block, with one row for each team.
  Tile teamTile;
  /// Threshold strategy: the Design's tile, reshaped so that each chunk is a row.
  std::optional<Tile> chunkTile;

  /// How many places of the result one block finds.
  int placesPerBlock = 0;
  /// Threshold strategy: the most chunks that are read a second time, which is a little over k.
  int maxListedChunks = 0;
  /// The capacity of a team's list of candidates, in Entries.
  int maxCandidates = 0;
  /// The samples that BinSorter takes when ties crowd its bins. With 0, lists are sorted by counting instead.
  int sortSamples = 0;
  /// Threshold strategy: the number of chunk maxima in shared memory. They are a whole row's, or one pass's
  /// on their way to scratch memory if the tile has several rows.
  int sharedMaxima = 0;
  /// A team's histogram has 2^binBits bins.
  int binBits = 0;
  /// Radix strategy: each lane scans 2^ownBinBits bins. This is nonzero only if registers hold the row.
  int ownBinBits = 0;
};

struct NetworkDesign {
  /// The columns in a chunk. With 1, the networks rank every element and nothing is read twice.
  int chunk = 1;
  /// Whether the networks work on doubles whose 52-bit fraction holds the Entry. Where a GPU has fast f64
  /// units, that is quicker than comparing 64-bit integers.
  bool sortsAsDoubles = false;
  /// How many rows have their results side by side in memory. This is over 1 only down an outer axis.
  int neighbouringRows = 1;
};

/// The steps of the bitonic network, and the way in which its result passes through shared memory.
struct BitonicDesign {
  /// One compare-exchange step between lanes. `Exchange` in top_k_bitonic.cuh describes the fields.
  struct Exchange {
    Word partnerXor;
    Word laterMask;
    bool reversesSlots;
    bool dropsWorseHalf = false;
    bool endsMerge = false;
  };

  /// The Entries that each thread starts with: a power of two, printed as its logarithm, `kRunBits`.
  int slotsPerThread;
  std::vector<Exchange> exchanges;
  /// A layout of (row, place) in which neighbouring threads write neighbouring results.
  Tile writerTile;
  /// Maps a (register, thread) of the sorted result to the index in shared memory at which it is stored.
  LinearLayout sorterAddresses;
  /// Maps a (register, thread) of `writerTile` to the index in shared memory from which it is loaded.
  LinearLayout writerAddresses;
};

/// The grid strategy's radix sort.
struct GridSortDesign {
  /// Returns the bytes that an Entry takes in the lists. See EntryArray in sort_scratch.cuh.
  static int listedBytes(int entryBytes) { return entryBytes < 16 ? entryBytes : 12; }

  /// The high bytes of an Entry that are sorted, each in one pass.
  int digits = 0;
  /// Whether the sort drops the input's Entries that are below the search's bound.
  bool filters = false;
  /// Whether the first pass reads a list instead of the input, and whether the last pass writes one.
  bool startsListed = false;
  bool endsListed = false;
  /// The number of lists in a row's scratch memory, and the Entries that each holds.
  int lists = 0;
  std::int64_t listCapacity = 0;
  /// The Entries that each thread holds of a tile, and the most tiles that a row has.
  int items = 0;
  std::int64_t sortTiles = 0;
  /// The blocks that count the digits of one row.
  std::int64_t countBlocks = 0;
  /// Down an outer axis: the tile that moves Entries to and from the lists, and its blocks along a row.
  std::optional<Tile> transposeTile;
  std::int64_t transposeBlocks = 0;
  /// The dynamic shared memory of the counting kernel and of a pass.
  int countSharedBytes = 0;
  int passSharedBytes = 0;
};

struct GridDesign {
  /// The bracket reaches this many standard deviations to each side of the k-th Entry's expected rank among
  /// the samples.
  static constexpr int kDeviations = 4;

  /// The threads of a block, as one team.
  Tile teamTile;
  /// The most histogram rounds that the search for the k-th Entry can need. With 0 there is no search, and
  /// the whole row is sorted.
  int rounds = 0;
  /// The search's histogram has 2^searchBinBits bins.
  int searchBinBits = 0;
  /// The number of samples from which the bracket is estimated.
  int bracketSamples = 0;
  /// The Entries that each slice can keep in scratch memory.
  std::int64_t segmentCapacity = 0;
  /// Whether the segments keep the Entries above the bracket too, so that the row is read only once.
  bool keepsWinners = false;
  /// The winners that a block gathers in shared memory before it writes them, if the segments lack them.
  int staged = 1;
  /// The dynamic shared memory of the search's kernels, and of the kernel that writes the winners.
  int searchSharedBytes = 0;
  int emitSharedBytes = 0;
  /// This is absent if the results are not sorted.
  std::optional<GridSortDesign> sort;
};

struct SieveDesign {
  /// The safety margin, in standard deviations, both of the bound's rank and of a list's capacity.
  double margin = 0;
  /// The samples come in this many sets, and only each set's greatest is kept. With 0 there are no samples,
  /// and the whole row is listed.
  int sampleSets = 0;
  /// The samples in each set, for a row of the full length.
  int samplesPerSet = 1;
  /// The most Entries that one block lists for one row.
  int listCapacity = 0;
  /// Whether the winners are sorted by value. Otherwise they are written in order of column.
  bool sorts = true;
  /// The block with each warp as a team. One warp finds a row's bound among its samples.
  std::optional<Tile> warpTile;
  /// That warp's histogram has 2^boundBinBits bins.
  int boundBinBits = 0;

  /// The buckets of a row. With 0, one kernel does all the work, and the fields below are not used.
  int buckets = 0;
  /// If a single pass overflows a list, the scatter kernel takes the pass in this many parts.
  int partsOfPass = 1;
  /// The block or cluster that loads a row's samples.
  std::optional<Tile> samplerTile;
  /// The sizes of the block that sorts the samples, to choose the splitters between buckets.
  std::optional<SelectionDesign> splitterSort;
  /// The scatter kernel's block, with one row for each team.
  std::optional<Tile> scatterTile;
  /// Each of those teams has a histogram of 2^scatterBinBits bins, at least one for each bucket.
  int scatterBinBits = 0;
  /// Down an outer axis, a last kernel writes the results with this many blocks for each row tile. With 0,
  /// the blocks that sort the buckets write the results.
  int writerBlocks = 0;
  /// The dynamic shared memory of the kernels that choose the splitters, scatter, and sort the buckets.
  int splitterSharedBytes = 0;
  int scatterSharedBytes = 0;
  int bucketSharedBytes = 0;
};

}  // namespace xorlane
