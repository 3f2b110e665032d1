// A Schedule with every choice made, and what follows from it. All heuristics are behind the last three
// functions, which are pure.
#pragma once

#include "codegen/schedule/access.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

inline constexpr int kMaxNetworkK = 32;
inline constexpr int kRegistersPerMultiprocessor = 1 << 16;
/// What a block of a cluster has besides its dynamic shared memory.
inline constexpr int kMbarrierBytes = 32;

/// The sizes of a block's lists in all strategies but the networks.
struct Selection {
  Tile block;                  ///< A row for each team of the selecting block's threads.
  std::optional<Tile> chunks;  ///< For the threshold strategy.

  int batch = 0;  ///< The places of the result that one block finds.
  int mostChunks = 0;
  int candidates = 0;
  int samples = 0;       ///< For sorting by bins; with none, a list is sorted by counting.
  int sharedMaxima = 0;  ///< With none, they go through scratch memory to a second kernel.
  int maximaVector = 1;  ///< Those that a thread stores at once.
  int binBits = 0;
  int ownBinBits = 0;  ///< If the radix strategy holds its row: those of the bins that each lane scans.
};

/// The sizes of the network strategy.
struct Network {
  int chunk = 1;
  bool ranksDoubles = false;  ///< Its Entries fit the fraction of one.
  int neighbouringRows = 1;   ///< Those whose results lie side by side in memory.
};

/// The network of the bitonic strategy, and its way out through shared memory.
struct Bitonic {
  /// As the device's.
  struct Exchange {
    Word partner;
    Word later;
    bool mirrors;
    bool halves = false;
    bool ends = false;
  };

  int slots;  ///< That a thread sorts: a power of two.
  std::vector<Exchange> exchanges;
  Tile writers;
  /// From each side's registers and threads to shared memory.
  LinearLayout fromSorters;
  LinearLayout toWriters;
};

/// The sizes of the grid strategy.
struct Grid {
  static constexpr int kDeviations = 4;  ///< Of the k-th value's place in a sample, on each side.

  int rounds = 0;  ///< Of selection. With none, the whole row is sorted.
  int searchBits = 0;
  int samples = 0;
  std::int64_t segment = 0;
  bool sorts = false;
  std::int64_t listed = 0;  ///< The places that are sorted.
  int merges = 0;
  int searchBytes = 0;  ///< In shared memory, as the next.
  int mergeBytes = 0;
};

/// The sizes of the sieve strategy.
struct Sieve {
  double margin = 0;  ///< The deviations by which a bound or a list's length may be off.
  int groups = 0;     ///< Of samples. With none, the whole row is listed.
  int groupSize = 1;
  int listed = 0;  ///< The most, for one row in one block.
  bool sorts = true;
  std::optional<Tile> warps;  ///< Each finds a row's bound.
  int bounderBinBits = 0;

  int buckets = 0;  ///< With none, one kernel does all.
  int partsOfPass = 1;
  std::optional<Tile> samplers;
  std::optional<Selection> choice;  ///< Of the block that sorts their samples.
  std::optional<Tile> dealers;
  int dealerBinBits = 0;
  int writers = 0;      ///< The blocks for a tile's results, if a last kernel writes those across its rows.
  int choiceBytes = 0;  ///< Of each kernel's shared memory.
  int dealerBytes = 0;
  int bucketBytes = 0;
};

/// The scratch memory of a launch: what each row's slices leave, and then the partial sums of columns.
struct ScratchNeed {
  std::int64_t perRow = 0;
  std::int64_t partialRows = 0;  ///< The most that there are.
  std::int64_t perPartialRow = 0;

  std::int64_t bytes(std::int64_t rows) const {
    if (partialRows == 0) return perRow * rows;
    return roundUp(perRow * rows, kVectorBytes) + std::min(rows, partialRows) * perPartialRow;
  }
};

struct Design {
  Strategy strategy = Strategy::automatic;
  Tile tile;
  Access access;
  int busyRows = 0;  ///< Of a tile, if it leaves some of its rows idle.
  int repeats = 1;
  std::int64_t passes = 1;
  int slices = 1;
  bool interleaves = false;  ///< The slices take a row's passes in turn, and so share any run of winners.
  int registers = 0;
  bool releasesEarly = false;  ///< Under dependent launch: it leaves the GPU nearly free for the next kernel.
  int sharedBytes = 0;
  ScratchNeed scratch;
  int entryBytes = 0;  ///< For top-k, as is all that follows.
  int colShift = 0;
  std::optional<Selection> selection;
  std::optional<Tile> expertGroups;  ///< Each of its rows is a group.
  std::optional<Network> network;
  std::optional<Bitonic> bitonic;
  std::optional<Grid> grid;
  std::optional<Sieve> sieve;

  /// All the shared memory that a block takes, which is what must fit the Target.
  int blockBytes() const { return sharedBytes + mbarrierBytes(); }
  int mbarrierBytes() const { return tile.blocks() > 1 ? kMbarrierBytes : 0; }
  std::int64_t sliceCols() const { return passes * repeats * tile.cols(); }
  /// Of a row, each of which leaves a state in scratch memory if there are several.
  int parts() const { return slices * access.folds; }
  int chunk() const {
    if (network) return network->chunk;
    return selection && selection->chunks ? selection->chunks->cols() : 0;
  }
};

/// What the row language's engine needs besides.
struct Stages {
  int stateBytes = 0;
  int exchangeBytes = 0;  ///< Of each of the buffers in shared memory that stages take in turn.
  /// The inputs that are loaded with the first verb. The others wait until they are used.
  OperandSet loadedFirst = 0;
  std::optional<Tile> finish;  ///< For the kernel that totals a split row's states, if there is one.

  std::optional<Tile> groups;
  int groupsSharedAt = 0;

  std::optional<Tile> columns;  ///< For the kernel that adds up the columns' partial sums.
  int persistentTiles = 0;
  std::int64_t partialCols = 0;
  /// The inputs that reach a band through shared memory, and where each lies there.
  OperandSet staged = 0;
  ByOperand<int> stagedAt{};
  bool isSmall = false;  ///< All of the call's blocks run at once, so its time is that of one.
};

/// What the sampler needs besides.
struct Teams {
  Tile block;     ///< One row over a block's threads.
  Tile crew;      ///< The same over those that work on the summaries.
  Tile chunks;    ///< The Design's tile, with each chunk as a row.
  Tile reread;    ///< Likewise, but of one block, for the chunks that are read again.
  Tile counters;  ///< A row for each token of a sorted list, whose place its lanes count.
  std::int64_t summaries = 0;
  int binBits = 0;
};

std::pair<Design, Stages> designRows(const Problem& problem, const Target& target, const Schedule& schedule);
Design designTopK(const Problem& problem, const Target& target, const Schedule& schedule);
std::pair<Design, Teams> designSampling(const Problem& problem, const Target& target,
                                        const Schedule& schedule);

}  // namespace xorlane
