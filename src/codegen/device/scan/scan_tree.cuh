// Gives each slice of a split row the total of the slices before it, within one launch, so that a scan reads
// a row of any length once.
//
// The slices are the leaves of a tree in scratch memory, in which a node has `kRadix` children. Each block
// posts its slice's total. It then reads, on each level, the siblings that come before its own node. The
// block of a node's last slice thereby has all of the node's children, and posts their total. For example,
// with a radix of 32, slice 70 reads slices 64 to 69, and the two nodes that slices 31 and 63 post. Unlike a
// decoupled look-back (select/look_back.cuh), this combines the same numbers in the same order on every run.
// No wait is behind more posts than the tree has levels.
//
// Progress. A block takes its slice from an atomic counter, as a ticket, and waits only for blocks with
// earlier tickets. Those are running or done, and they post before they wait on the same level. Consecutive
// tickets take the same slice of neighbouring rows, so with many rows the earlier slices have usually posted
// long ago.
//
// Ordering. Each 32 bits of a State travel with a flag in one atomic word of 64 bits. A word is cleared by an
// earlier launch and then written once. So a reader that sees every flag has the whole State, and no fence is
// needed. No other data passes between the blocks of a launch.
//
// Direction. The tickets go one way along the row, which is that of most of the body's scans. A scan the
// other way cannot wait for its earlier slices, so it is a stage: its own launch only fills the tree, and the
// launches after that only read it.
//
// `Spec::Scans` has these members for this file:
//
//   kRadixBits, kLevels        The tree's shape. Its root is not stored.
//   kAreTicketsReversed        Whether the first ticket of a row takes its last slice.
//   kScratchAt, kScratchPerRow The trees follow the stages' states, which take kScratchAt bytes for each row.
//   kCounterBytes, kTreeBytes  A row has room for a ticket counter for each launch, and then a tree for each
//                              scan. Only the first row's counters are used.
//   kTicketAt                  The offset in shared memory through which a block shares its ticket.
#pragma once

#include "../row/kernels.cuh"
#include "../tile/scan.cuh"

namespace xl::row {

template <class Spec>
XL_FN u8* scanScratchOf(const Arguments& arguments, i64 row) {
  return static_cast<u8*>(arguments.scratch) + arguments.rows * Spec::Scans::kScratchAt +
         row * Spec::Scans::kScratchPerRow;
}

/// The first kernel of a call, which zeroes the counters and the trees. Each thread clears 16 bytes.
template <class Spec, int kRowsPerTile, int kBlocksPerTile>
XL_FN void clearScans(const Arguments& arguments) {
  const i64 first = (arguments.firstRowTile + blockInGrid() / kBlocksPerTile) * kRowsPerTile;
  const i64 offset = (i64{blockInGrid() % kBlocksPerTile} * threadsInBlock() + threadInBlock()) * 16;
  storeIf(offset < lesser<i64>(arguments.rows - first, kRowsPerTile) * Spec::Scans::kScratchPerRow,
          scanScratchOf<Spec>(arguments, first) + offset, Packet<u32, 4>{});
}

/// Like `InGridOrder` (kernels.cuh), but a tile's place comes from a ticket.
template <class Spec, Phase kPhase>
class ByTicket {
  using Tile = typename Spec::Tile;
  using Scans = typename Spec::Scans;

 public:
  XL_FN explicit ByTicket(const Arguments& arguments) : arguments_(arguments) {
    u32& shared = sharedAs<u32, sizeof(u32), Scans::kTicketAt>();
    u32* const counters = reinterpret_cast<u32*>(scanScratchOf<Spec>(arguments, 0));
    const bool draws = threadInTile<Tile>() == 0;
    const u32 ticket =
        draws ? addInGrid(counters[kPhase == Phase::whole ? Spec::kStages : arguments.stage], 1) : 0;
    // Blocks start nearly in order, so some block is about to get the ticket that equals this one's index.
    if constexpr (kPhase == Phase::whole && !Spec::kMayLimitReads)
      prefetch(TileView<Spec>(arguments, positionOf(blockInGrid() / Tile::kBlocks)), typename Spec::Inputs{});
    // A launch of too many rows for one grid goes on counting in its next grid.
    if (draws) shared = ticket - static_cast<u32>(arguments.firstRowTile * Spec::kSlices);
    syncRow<Tile>();
    position_ = positionOf(inPeer<Tile>(shared, 0));
    if constexpr (Tile::kBlocks > 1)
      syncCluster();  // The first block must not exit before the others have read.
  }

  XL_FN TileView<Spec> view(i64 skipped = 0) const {
    return {arguments_, TilePosition{position_.rowTile + skipped, position_.slice}};
  }

 private:
  XL_FN static TilePosition positionOf(u32 ticket) {
    const u32 rowTiles = blocksInGrid() / Tile::kBlocks / Spec::kSlices;
    const u32 turn = ticket / rowTiles;
    return {ticket % rowTiles, Scans::kAreTicketsReversed ? Spec::kSlices - 1 - turn : turn};
  }
  template <class... Tensors>
  XL_FN static void prefetch(const TileView<Spec>& view, List<Tensors...> /*inputs*/) {
    (((Spec::kLoadedFirst >> Tensors::kIndex & 1) != 0 ? Fragment<Spec, Tensors>::prefetch(view) : void()),
     ...);
  }

  const Arguments& arguments_;
  TilePosition position_;
};

/// One scan's tree for one row of the tile. The row's `kRowLanes` lanes share the children of a node.
template <class Spec, class Rule, bool kIsReverse>
class ScanTree {
  using Scans = typename Spec::Scans;
  using State = typename Rule::State;
  using Lanes = AdjacentLanes<Scans::kRowLanes>;
  static constexpr int kRadix = 1 << Scans::kRadixBits, kLevels = Scans::kLevels,
                       kEach = kRadix / Scans::kRowLanes;
  static constexpr int kWords = (sizeof(State) + 3) / 4;
  static constexpr u64 kIsPosted = u64{1} << 32;
  struct Node {
    u64 words[kWords];
  };

 public:
  XL_FN ScanTree(const TileView<Spec>& view, const Rule& rule, ScanTurn turn, int rowInTile)
      : rule_(rule),
        nodes_(reinterpret_cast<Node*>(scanScratchOf<Spec>(view.arguments, view.firstRow + rowInTile) +
                                       Scans::kCounterBytes + turn.index * Scans::kTreeBytes)),
        slice_(view.slice),
        exists_(rowInTile < view.kBusyRows && view.firstRow + rowInTile < view.arguments.rows),
        fills_(turn.fillsTree) {}

  /// Returns the total of the earlier slices, given that of this one. Whole warps must call it.
  XL_FN State totalBefore(State own) const {
    const auto combine = [&](const State& a, const State& b) -> State { return rule_.combine(a, b); };
    bool posts = exists_ && fills_ && Lanes::indexInRow(threadInBlock()) == 0 &&
                 blockInGrid() % Spec::Tile::kBlocks == 0;
    if (posts) post(0, own);
    Node siblings[kLevels][kEach] = {};
    State before;
    XL_UNROLL
    for (int level = 0; level < kLevels; ++level) {
      await(level, siblings);
      const State share = foldSlots<kEach>(
          [&](int i) { return needs(level, i) ? stateOf(siblings[level][i]) : rule_.identity(); }, combine);
      const State others = scanLanes<Lanes, !Rule::kIsUserDefined>(share, rule_.identity(), combine).total;
      before = level == 0 ? State(others) : combine(others, before);
      if (level + 1 == kLevels) break;
      posts = posts && hasLastTicket(level);
      own = kIsReverse == Scans::kAreTicketsReversed ? combine(others, own) : combine(own, others);
      if (posts) post(level + 1, own);
    }
    return before;
  }

 private:
  XL_FN static u32 countOf(int level) { return ((Spec::kSlices - 1) >> level * Scans::kRadixBits) + 1; }
  /// The levels lie one after another, from the leaves up.
  XL_FN Node& nodeAt(int level, u32 index) const {
    XL_UNROLL
    for (int below = 0; below < kLevels; ++below) index += below < level ? countOf(below) : 0;
    return nodes_[index];
  }
  XL_FN u32 ownNode(int level) const { return slice_ >> level * Scans::kRadixBits; }
  /// This lane's i-th child of the own node's parent. The lanes take the children in the order of the scan.
  XL_FN u32 sibling(int level, int i) const {
    const u32 place = Lanes::indexInRow(threadInBlock()) * kEach + i;
    return ownNode(level) / kRadix * kRadix + (kIsReverse ? kRadix - 1 - place : place);
  }
  /// A launch that fills the tree reads the siblings with earlier tickets. Unless the scan is a stage, those
  /// are also the earlier ones in the scan.
  XL_FN bool needs(int level, int i) const {
    const u32 index = sibling(level, i);
    const bool looksRight = fills_ ? Scans::kAreTicketsReversed : kIsReverse;
    return exists_ &&
           (looksRight ? index > ownNode(level) && index < countOf(level) : index < ownNode(level));
  }
  XL_FN bool hasLastTicket(int level) const {
    const u32 index = ownNode(level);
    return Scans::kAreTicketsReversed ? index % kRadix == 0
                                      : index % kRadix == kRadix - 1 || index == countOf(level) - 1;
  }

  XL_FN void post(int level, const State& state) const {
    u32 words[kWords] = {};
    XL_COPY(words, &state, sizeof(State));
    XL_UNROLL
    for (int i = 0; i < kWords; ++i)
      storeInGrid(nodeAt(level, ownNode(level)).words[i], kIsPosted | words[i]);
  }
  XL_FN Node load(int level, int i) const {
    Node node;
    XL_UNROLL
    for (int word = 0; word < kWords; ++word)
      node.words[word] = loadInGrid(nodeAt(level, sibling(level, i)).words[word]);
    return node;
  }
  XL_FN bool lacks(int level, int i, const Node& node) const {
    u64 all = kIsPosted;
    XL_UNROLL
    for (const u64 word : node.words) all &= word;
    return needs(level, i) && all == 0;
  }
  /// If the registers allow, each try also asks for what the levels above still lack.
  XL_FN void await(int level, Node (&siblings)[kLevels][kEach]) const {
    const int end = kLevels * kEach * kWords <= 8 ? kLevels : level + 1;
    XL_NO_UNROLL
    for (bool isFirst = true;; isFirst = false) {
      bool waits = false;
      XL_UNROLL
      for (int i = 0; i < kEach; ++i) waits |= lacks(level, i, siblings[level][i]);
      if (!anyLane<Scans::kLanes>(waits)) return;
      if (!isFirst) backOff();
      XL_UNROLL
      for (int i = level * kEach; i < end * kEach; ++i) {
        Node& node = siblings[i / kEach][i % kEach];
        if (lacks(i / kEach, i % kEach, node)) node = load(i / kEach, i % kEach);
      }
    }
  }
  XL_FN static State stateOf(const Node& node) {
    u32 words[kWords];
    XL_UNROLL
    for (int i = 0; i < kWords; ++i) words[i] = static_cast<u32>(node.words[i]);
    State state;
    XL_COPY(&state, words, sizeof(State));
    return state;
  }

  const Rule& rule_;
  Node* const nodes_;
  const u32 slice_;
  const bool exists_, fills_;
};

}  // namespace xl::row
