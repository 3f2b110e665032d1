// The grid strategy's sort: a radix sort over the whole GPU, from the least significant digit to the most. A
// digit is one byte of an Entry, and its greatest value comes first.
//
// 1. `count` reads the Entries once, and makes a histogram of each digit. It also notes which digits vary.
// 2. `pass` is launched once for each digit, and returns at once if that digit does not vary. Each block
//    takes a tile of Entries and orders it by the digit in shared memory. It learns from the earlier tiles
//    where its run of each value goes (look_back.cuh), and writes the runs there.
//
// The first pass that runs reads the input, and the last one writes the results. So a sort of bytes is one
// pass with no list between, and int64 values below 65,536 take two passes and not eight.
//
// For example, sort [21, 12, 11, 22, 10] upwards by decimal digits, in tiles of 3. The last digit's histogram
// puts the 0s at place 0, the 1s at 1 and the 2s at 3. Tile 0 writes 21 and 11 from place 1 on, and 12 at
// place 3. Tile 1 learns that tile 0 had one 2, so it writes 22 at place 4, and 10 at place 0. The second
// pass turns [10, 21, 11, 12, 22] into [10, 11, 12, 21, 22].
//
// Each pass is stable. So if the Entries start in the order of their columns, only the Keys' digits need
// passes. The Entries come from one of four places:
// - The input, if most of the row is wanted.
// - The input, less the Entries below a bound that top_k_grid_select.cuh has found (`kFilters`).
// - A list of the winners, if they are a small part of the row. It is in no order, so the columns' digits get
//   passes too.
// - Down an outer axis, a list that `listInput` has filled. `writeList` does the reverse for the results.
//   Both take several rows at once, so that their accesses coalesce.
#pragma once

#include "../../tile/scan.cuh"
#include "../team.cuh"
#include "../top_k/sort_scratch.cuh"

namespace xl {

template <class Spec>
class GridSort {
  using Block = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  using Ranking = typename Io::Ranking;
  using Key = typename Ranking::Key;
  using Scratch = SortScratch<Spec>;
  using List = typename Scratch::List;
  static constexpr int kDigits = Spec::kDigits;
  static constexpr int kItems = Spec::kItems;
  static constexpr int kLanes = 1 << Block::kLaneSteps;
  static constexpr int kWarps = Block::kThreads / kLanes;
  static constexpr u32 kTileSize = Block::kThreads * kItems;
  /// Each of the block's first threads keeps the accounts of this many neighbouring values of the digit.
  static constexpr int kOwnValues = greater(kDigitValues / Block::kThreads, 1);

  struct Shared {
    EntryArray<Entry, kTileSize> ordered;
    /// At first, how many Entries of each value a warp has. Later, the place in `ordered` of its next one.
    u32 counters[kWarps][kDigitValues];
    /// For each value, the distance from a place in `ordered` to the place in the whole list.
    u32 distances[kDigitValues];
    ReduceScratch<Block, u32> warpTotals[2];
    u32 tile;
  };

  /// The runs of this thread's own values in `ordered`, and the length of all the tile's runs together.
  struct Runs {
    u32 starts[kOwnValues];
    u32 counts[kOwnValues];
    u32 total;
  };

 public:
  XL_FN GridSort(const Arguments& arguments, u32 blocksPerRow)
      : arguments_(arguments),
        row_(arguments.firstRowTile + blockInGrid() / blocksPerRow),
        block_(blockInGrid() % blocksPerRow) {}

  /// The kernel before `count`, with a block for each row. A selection's first kernel replaces it.
  XL_FN void clear() { scratch_.clear(); }

  /// Has `kCountBlocks` blocks for each row, which take its tiles in turn. They also pad short rows' results.
  XL_FN void count() {
    const i64 share = (Spec::k(arguments_) - wanted() + Spec::kCountBlocks - 1) / Spec::kCountBlocks;
    const i64 firstPadded = wanted() + block_ * share;
    Io::template pad<Block::kThreads>(arguments_, row_, firstPadded,
                                      lesser<i64>(firstPadded + share, Spec::k(arguments_)));
    const u32 length = lengthBefore(0);
    if (u64{block_} * kTileSize >= length) return;

    auto& counts = sharedAs<u32[kDigits][kDigitValues], Spec::kCountSharedBytes>();
    for (int i = thread_; i < kDigits * kDigitValues; i += Block::kThreads)
      counts[i / kDigitValues][i % kDigitValues] = 0;
    const Entry first = Spec::kStartsListed ? scratch_.lists[0][0] : Io::entryAt(arguments_, row_, 0);
    syncBlock();
    Key differs = 0;
    Key differsFolded = 0;
    XL_NO_UNROLL
    for (u32 tile = block_; u64{tile} * kTileSize < length; tile += Spec::kCountBlocks) {
      Entry entries[kItems];
      load(entries, 0, tile, first);
      clearLookBack(0, tile);
      XL_UNROLL
      for (const Entry entry : entries) {
        // An Entry that is filtered out has the value 0 in every digit, and nothing reads that value's count.
        XL_UNROLL
        for (int digit = 0; digit < kDigits; ++digit) countIn(counts[digit], valueOf(entry, digit), 0);
        const Key key = keyOf(takesPart(entry) ? entry : first);
        differs |= key ^ keyOf(first);
        differsFolded |= folded(key) ^ folded(keyOf(first));
      }
      // Copies of the first Entry fill the last tile, because they make no digit vary. Take them out again.
      const u32 left = length - tile * kTileSize;
      if (left < kTileSize && thread_ < kDigits)
        addTo(counts[thread_][valueOf(first, thread_)], left - kTileSize);
    }
    if constexpr (kDigits > 1) {
      const u32 variation =
          reduceLanes<Block>(variationOf(differs, differsFolded), [](u32 a, u32 b) { return a | b; });
      if (lane() == 0 && (variation & ~loadInGrid(scratch_.variation)) != 0)
        orInGrid(scratch_.variation, variation);
    }
    syncBlock();
    for (int i = thread_; i < kDigits * kDigitValues; i += Block::kThreads) {
      const u32 own = counts[i / kDigitValues][i % kDigitValues];
      if (own != 0) addInGrid(scratch_.counts[i / kDigitValues][i % kDigitValues], own);
    }
  }

  /// Has a block for each tile of each row.
  XL_FN void pass() {
    if (u64{block_} * kTileSize >= lengthBefore(0)) return;
    const u32 ticket = thread_ == 0 ? addInGrid(scratch_.tickets[digit_], 1) : 0;
    const u32 passes = passesOf(scratch_);
    if ((passes >> digit_ & 1) == 0) return;
    const int turn = countOnes(passes & ((1U << digit_) - 1));
    XL_UNROLL
    for (int value = 0; value < kDigitValues; value += kLanes) shared().counters[warp()][value + lane()] = 0;
    if (thread_ == 0) shared().tile = ticket;
    syncBlock();
    const u32 tile = shared().tile;
    if (tile * kTileSize >= lengthBefore(turn)) return;

    Entry entries[kItems];
    load(entries, turn, tile, 0);
    clearLookBack(turn + 1, tile);
    const Runs runs = findRuns(entries, turn, tile);
    // Otherwise the compiler keeps each Entry's value from the counting, and spills.
    u32 digit = digit_;
    makeOpaque(digit, bitCast<f32>(runs.total));
    order(entries, static_cast<int>(digit));
    if (tile > 0) {
      forOwnValues([&](int i, u32 value) {
        shared().distances[value] =
            scratch_.lookBacks[turn % 2].sumBefore(tile, value, runs.counts[i]) - runs.starts[i];
      });
    }
    syncBlock();

    const u32 count = lesser(runs.total, lengthBefore(turn) - tile * kTileSize);
    if (!Spec::kEndsListed && (Spec::kLists == 0 || passes >> digit_ == 1)) {
      write(count, [&](u32 place, Entry entry) {
        if (place < Spec::k(arguments_)) Io::write(arguments_, row_, place, entry);
      });
    } else {
      List& list = listBefore(scratch_, turn + 1);
      write(count, [&](u32 place, Entry entry) { list.set(place, entry); });
    }
  }

  /// Down an outer axis, the kernel before `count`.
  XL_FN static void listInput(const Arguments& arguments) {
    transpose(
        arguments, ~0U,
        [&](i64 row, u32 col, bool exists) { return Io::entryAt(arguments, row, col, exists); },
        [&](i64 row, u32 col, Entry entry) { Scratch::of(arguments, row).lists[0].set(col, entry); });
  }

  /// Down an outer axis, the last kernel.
  XL_FN static void writeList(const Arguments& arguments) {
    transpose(
        arguments, Spec::k(arguments),
        [&](i64 row, u32 place, bool exists) {
          Scratch& scratch = Scratch::of(arguments, row);
          return listBefore(scratch, countOnes(passesOf(scratch))).load(exists, place);
        },
        [&](i64 row, u32 place, Entry entry) { Io::write(arguments, row, place, entry); });
  }

 private:
  XL_FN static Shared& shared() { return sharedAs<Shared, Spec::kPassSharedBytes>(); }
  XL_FN u32 lane() const { return thread_ % kLanes; }
  XL_FN u32 warp() const { return thread_ / kLanes; }
  XL_FN u32 wanted() const { return lesser<u32>(Spec::k(arguments_), cols_); }

  /// A `turn` counts the passes that have run so far. These two give what the next one reads.
  XL_FN u32 lengthBefore(int turn) const {
    return Spec::kRounds > 0 && (Spec::kStartsListed || turn > 0) ? wanted() : cols_;
  }
  XL_FN static List& listBefore(Scratch& scratch, int turn) {
    return scratch.lists[Spec::kLists < 2 ? 0 : (turn + (Spec::kStartsListed ? 0 : 1)) % 2];
  }

  XL_FN static Key keyOf(Entry entry) { return static_cast<Key>(entry >> Ranking::kKeyShift); }
  XL_FN static u32 valueOf(Entry entry, int digit) {
    const int shift = kDigitBits * (static_cast<int>(sizeof(Entry)) - kDigits + digit);
    if constexpr (sizeof(Entry) == 16) {
      const auto half = static_cast<u64>(kDigits <= 8 || shift >= 64 ? entry >> 64 : entry);
      return static_cast<u32>(half >> (shift & 63)) % kDigitValues;
    } else {
      return static_cast<u32>(entry >> shift) % kDigitValues;
    }
  }

  /// Inverts a Key whose top bit is set. Small integers of both signs differ in every digit, but their folded
  /// Keys agree in the high ones.
  XL_FN static Key folded(Key key) { return key ^ -(key >> (8 * sizeof(Key) - 1)); }

  /// Takes the bits in which Keys differ, and those in which folded Keys do. Returns a bit for each digit of
  /// the first in the low half, and of the second in the high half.
  XL_FN static u32 variationOf(Key differs, Key differsFolded) {
    u32 variation = 0;
    XL_UNROLL
    for (int digit = kDigits - Ranking::kKeyBits / kDigitBits; digit < kDigits; ++digit) {
      const Key mask = Key{kDigitValues - 1} << kDigitBits * (sizeof(Key) - kDigits + digit);
      variation |= ((differs & mask) != 0 ? 1U : 0) << digit | ((differsFolded & mask) != 0 ? 1U << 16 : 0)
                                                                   << digit;
    }
    return variation;
  }

  /// Returns a bit for each digit that needs a pass. If the folded Keys agree in a digit, then it follows
  /// from the top bit, and the top digit's pass orders it too. At least one pass runs, to write the results.
  XL_FN static u32 passesOf(const Scratch& scratch) {
    constexpr u32 kTop = 1U << (kDigits - 1);
    constexpr u32 kOfColumns = (1U << (kDigits - Ranking::kKeyBits / kDigitBits)) - 1;
    if (kDigits == 1) return kTop;
    const u32 passes = (scratch.variation & (scratch.variation >> 16 | kTop)) | kOfColumns;
    return passes != 0 ? passes : kTop;
  }

  template <class Visit>
  XL_FN void forOwnValues(Visit visit) const {
    if (Block::kThreads > kDigitValues && thread_ >= kDigitValues) return;
    XL_UNROLL
    for (int i = 0; i < kOwnValues; ++i) visit(i, kDigitValues - 1 - (thread_ * kOwnValues + i));
  }

  XL_FN void clearLookBack(int turn, u32 tile) {
    forOwnValues([&](int /*i*/, u32 value) { scratch_.lookBacks[turn % 2].clear(tile, value); });
  }

  /// Loads a tile, with 0 for each Entry that is filtered out, and `fill` past the end. Each warp has one run
  /// of the tile, in which item `i` of lane `l` is at `i * kLanes + l`.
  XL_FN void load(Entry (&entries)[kItems], int turn, u32 tile, Entry fill) const {
    const u32 own = warp() * kLanes * kItems + lane();
    const u32 count = lesser(lengthBefore(turn) - tile * kTileSize, kTileSize);
    const auto exists = [left = static_cast<int>(count - own)](int i) { return i * kLanes < left; };
    const i64 first = i64{tile} * kTileSize + own;
    // A full tile's loads need no predicates.
    const auto loadAll = [&](auto& items, auto loadOne) {
      if (count == kTileSize) {
        XL_UNROLL
        for (int i = 0; i < kItems; ++i) items[i] = loadOne(true, first + i * kLanes);
      } else {
        XL_UNROLL
        for (int i = 0; i < kItems; ++i) items[i] = loadOne(exists(i), first + i * kLanes);
      }
      endLoads();
    };
    if (Spec::kStartsListed || (Spec::kLists > 0 && turn > 0)) {
      const List& list = listBefore(scratch_, turn);
      loadAll(entries, [&](bool wanted, i64 place) { return list.load(wanted, place); });
    } else {
      Entry bound = 0;
      if constexpr (Spec::kFilters) bound = scratch_.bound;
      Vector<typename Io::Element, 1> elements[kItems];
      loadAll(elements, [&](bool wanted, i64 col) {
        return loadVector<1>(wanted, addressOf<typename Spec::Input>(arguments_, row_, col));
      });
      XL_UNROLL
      for (int i = 0; i < kItems; ++i) {
        const Entry entry =
            Ranking::entryOf(Ranking::keyOf(elements[i][0]), static_cast<u32>(first) + i * kLanes);
        entries[i] = Spec::kFilters && entry < bound ? 0 : entry;
      }
    }
    if (count == kTileSize) return;
    XL_UNROLL
    for (int i = 0; i < kItems; ++i) entries[i] = exists(i) ? entries[i] : fill;
  }

  /// Without a filter, the Entries of 0 come last in the tile and have the last value. They then stay last in
  /// `ordered`, and need no special case.
  XL_FN static bool takesPart(Entry entry) { return !Spec::kFilters || entry != 0; }

  /// Counts the tile's values, posts the counts for later tiles, and sets each warp's first place for each
  /// value.
  XL_FN Runs findRuns(const Entry (&entries)[kItems], int turn, u32 tile) {
    auto& counters = shared().counters;
    XL_UNROLL
    for (const Entry entry : entries) {
      if (takesPart(entry)) countIn(counters[warp()], valueOf(entry, digit_), kDigitValues);
    }
    syncBlock();
    Runs runs{};
    auto& lookBack = scratch_.lookBacks[turn % 2];
    forOwnValues([&](int i, u32 value) {
      XL_UNROLL
      for (const auto& ofWarp : counters) runs.counts[i] += ofWarp[value];
      runs.total += runs.counts[i];
      if (tile > 0) lookBack.postCount(tile, value, runs.counts[i]);
    });
    const Prefix<u32> prefix = scanBlock<Block>(runs.total, shared().warpTotals[0]);
    runs.total = prefix.total;
    u32 place = prefix.earlier;
    forOwnValues([&](int i, u32 value) {
      runs.starts[i] = place;
      XL_UNROLL
      for (auto& ofWarp : counters) {
        const u32 count = ofWarp[value];
        ofWarp[value] = place;
        place += count;
      }
    });
    if (tile == 0) {
      // The first tile starts each value's running total at the place where that value starts in the list.
      u32 own = 0;
      forOwnValues([&](int /*i*/, u32 value) { own += scratch_.counts[digit_][value]; });
      u32 start = scanBlock<Block>(own, shared().warpTotals[1]).earlier;
      forOwnValues([&](int i, u32 value) {
        lookBack.postTotal(0, value, start + runs.counts[i]);
        shared().distances[value] = start - runs.starts[i];
        start += scratch_.counts[digit_][value];
      });
    }
    syncBlock();
    return runs;
  }

  /// Puts the tile in `ordered`. A warp places one item of each lane at a time. The lanes whose items have
  /// the same value take the next places of that value in the order of the lanes, which makes the pass
  /// stable.
  XL_FN void order(const Entry (&entries)[kItems], int digit) {
    using Lanes = LaneSet<kLanes>;
    const Lanes lower = (Lanes{1} << lane()) - 1;
    XL_UNROLL
    for (const Entry entry : entries) {
      const u32 value = valueOf(entry, kDigits == 1 ? 0 : digit);
      const Lanes peers = lanesWithByte(Spec::kFilters ? ballot<kLanes>(takesPart(entry)) : ~Lanes{0}, value);
      u32& next = shared().counters[warp()][value];
      const u32 place = next + countLanes(peers & lower);
      syncWarp();
      if (peers >> lane() == 1) next = place + 1;
      if (takesPart(entry)) shared().ordered.set(place, entry);
      syncWarp();
    }
  }

  /// Calls `put(place, entry)` for the first `count` Entries of `ordered`, with their places in the whole
  /// list.
  template <class Put>
  XL_FN void write(u32 count, Put put) const {
    const auto move = [&](u32 index) {
      const Entry entry = shared().ordered[index];
      put(index + shared().distances[valueOf(entry, digit_)], entry);
    };
    if (count == kTileSize) {
      XL_UNROLL_BY(8)
      for (int i = 0; i < kItems; ++i) move(i * Block::kThreads + thread_);
    } else {
      XL_NO_UNROLL
      for (u32 index = thread_; index < count; index += Block::kThreads) move(index);
    }
  }

  /// Moves up to `most` Entries of each row from `get` to `put`, with the layout `TransposeTile`.
  template <class Get, class Put>
  XL_FN static void transpose(const Arguments& arguments, u32 most, Get get, Put put) {
    using Tile = typename Spec::TransposeTile;
    const i64 row = (arguments.firstRowTile + blockInGrid() / Spec::kTransposeBlocks) * Tile::kRows +
                    Tile::row(threadInBlock(), 0);
    if (row >= arguments.rows) return;
    const u32 length = lesser(static_cast<u32>(lengthOf<Spec>(arguments, row)), most);
    const auto colOf = [](int s) -> u32 {
      return blockInGrid() % Spec::kTransposeBlocks * Tile::kCols + Tile::col(threadInBlock(), s);
    };
    Entry entries[Tile::kColSlots];
    XL_UNROLL
    for (int s = 0; s < Tile::kColSlots; ++s) entries[s] = get(row, colOf(s), colOf(s) < length);
    XL_UNROLL
    for (int s = 0; s < Tile::kColSlots; ++s) {
      if (colOf(s) < length) put(row, colOf(s), entries[s]);
    }
  }

  const Arguments& arguments_;
  const i64 row_;
  const u32 block_;
  const u32 thread_ = threadInBlock();
  const int digit_ = kDigits == 1 ? 0 : static_cast<int>(arguments_.stage);
  const u32 cols_ = static_cast<u32>(lengthOf<Spec>(arguments_, row_));
  Scratch& scratch_ = Scratch::of(arguments_, row_);
};

}  // namespace xl
