// The device function for top-k of each row of a tile that a caller's kernel holds in registers.
//
// 1. Each key becomes an unsigned word that ranks like it, and RowSelector finds a bound that exactly k words
//    reach, with ties going to the lower column.
// 2. A prefix sum gives each winner an index in shared memory.
// 3. For sorted results, each winner's place is the number of winners that beat it (see sort.cuh).
//
// For example, the row [4, 9, 4, 7] with k = 3 chooses columns 0, 1 and 3, which get places 2, 0 and 1.
#pragma once

#include "../select/order.cuh"
#include "../select/row_select.cuh"
#include "../select/sort.cuh"

namespace xl {

/// `DeviceHeader::addTopK` prints `Spec`, which has what RowSelector and Slots need, and also:
/// - `Element`, the keys' type, and `Value`, the type of the values that go with them, or `Absent`.
/// - `kLargest`, `kSorted`, and `kMostK`, which is the greatest k that a call may pass.
/// - `kHasBitRange`: whether only the bits from `kBeginBit` up to `kEndBit` of a word rank it.
/// - `Entry`, an unsigned type for sorting, whose low `kPlaceBits` can hold `kMostK`.
/// - `kSamples` and `kSortBinBits`, the sizes of the BinSorter that sorts a k above `kMostToCount`. With no
///   samples, every k is sorted by counting.
template <class Spec>
class BlockTopK {
  using Tile = typename Spec::Tile;
  using Key = typename Spec::Element;
  using Value = typename Spec::Value;
  /// A bit range refers to an f16's bits as they lie in memory. Reading those bits as a bf16 keeps them
  /// there, and ranks them in the same order.
  using Ranked = If<kSame<Key, f16> && Spec::kHasBitRange, bf16, Key>;
  using Ranking = Order<Ranked, u128, Spec::kLargest>;
  using Word = typename Ranking::Key;
  using Selector = RowSelector<Spec, Word>;
  /// From its high bits to its low bits, an Entry has a word, its inverted column, and 1 plus its index in
  /// `chosen`.
  using Entry = typename Spec::Entry;
  static constexpr int kMostK = Spec::kMostK;
  static constexpr bool kHasValues = kPresent<Value>;

  struct alignas(sizeof(Key) == 8 ? 16 : 8) Chosen {
    Key key;
    int col;
  };
  struct BinSorting {
    Histogram<typename Spec::Team, Entry, Spec::kSortBinBits> bins;
    BinSorter<typename Spec::Team, Entry, Spec::kSortBinBits, Spec::kSamples> sorter;
    alignas(16) Entry spare[(kMostK + 3) / 4 * 4];
  };

 public:
  struct Scratch {
    typename Selector::Scratch selector;
    ReduceScratch<Tile, u32> counts;
    Chosen chosen[Tile::kRows][kMostK];
    Value values[kHasValues ? Tile::kRows : 1][kHasValues ? kMostK : 1];
    Entry entries[Spec::kSorted ? Tile::kRows : 1][Spec::kSorted ? kMostK : 1];
    If<(Spec::kSamples > 0), BinSorting, Absent> sorting;
  };

  /// Calls `emit(row, place, key, value)` once for each of a row's best k. If there are no values, the last
  /// argument is the column.
  template <int kRegisters, class Emit>
  XL_FN static void run(const Key (&registers)[kRegisters], const Value (&valueRegisters)[kRegisters], int k,
                        Scratch& scratch, Emit emit, int cols) {
    k = lesser(lesser(k, int{kMostK}), lesser(cols, int{Tile::kCols}));
    if (k <= 0) return;
    const auto keys = Slots<Spec, Key>::of(registers);
    const auto values = Slots<Spec, Value>::of(valueRegisters);
    const auto choose = [&](int r, int s, Chosen* place) {
      if (Tile::copy(threadInBlock()) != 0) return;
      *place = {keys(r, s), keys.col(r, s)};
      if constexpr (kHasValues)
        scratch.values[keys.row(r)][place - scratch.chosen[keys.row(r)]] = values(r, s);
    };
    if (kMostK >= Tile::kCols && k == Tile::kCols) {
      forEachSlot([&](int r, int s) { choose(r, s, scratch.chosen[keys.row(r)] + keys.col(r, s)); });
    } else {
      chooseBest(keys, k, cols, scratch, choose);
    }
    Selector::sync();
    deliver(k, scratch, emit);
  }

 private:
  template <class Choose>
  XL_FN static void chooseBest(const Slots<Spec, Key>& keys, int k, int cols, Scratch& scratch,
                               Choose choose) {
    // A slot beyond `cols` gets the least word, and its column makes it lose every tie.
    Slots<Spec, Word> words;
    forEachSlot([&](int r, int s) {
      words(r, s) = cols >= Tile::kCols || keys.col(r, s) < cols ? wordOf(keys(r, s)) : 0;
    });
    Word bounds[Tile::kRowSlots];
    Selector::select(words, k, bounds, scratch.selector, [&](int r, int s) { return keys.col(r, s); });

    // A prefix sum gives the same places on every run, which an atomic counter would not.
    u32 places[Tile::kRowSlots] = {};
    forEachSlot([&](int r, int s) { places[r] += words(r, s) >= bounds[r] ? 1 : 0; });
    scanRows<Tile>(places, scratch.counts);
    Chosen* next = nullptr;
    forEachSlot([&](int r, int s) {
      if (s == 0) next = scratch.chosen[keys.row(r)] + places[r];
      if (words(r, s) >= bounds[r]) choose(r, s, next++);
    });
  }

  template <class Visit>
  XL_FN static void forEachSlot(Visit visit) {
    XL_UNROLL
    for (int i = 0; i < Tile::kRowSlots * Tile::kColSlots; ++i)
      visit(i / Tile::kColSlots, i % Tile::kColSlots);
  }

  /// Divides each row's k places among its threads, so that neighbouring threads get neighbouring places.
  template <class Visit>
  XL_FN static void forEachPlace(int k, Visit visit) {
    if (Tile::copy(threadInBlock()) != 0) return;
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      XL_NO_UNROLL
      for (int place = Tile::indexInRow(threadInBlock()); place < k; place += Tile::kThreadsPerRow)
        visit(Slots<Spec, Key>::row(r), place);
    }
  }

  XL_FN static Word wordOf(Key key) {
    Wide<Key> value = widen(key);
    if constexpr (!kSame<Ranked, Key>) value = widen(bf16{narrow<f16>(canonical(value)).bits});
    const Word word = Ranking::keyOf(value) >> Ranking::kSpareBits;
    if constexpr (!Spec::kHasBitRange) return word;
    return word >> Spec::kBeginBit & ~Word{0} >> (8 * sizeof(Word) - (Spec::kEndBit - Spec::kBeginBit));
  }

  XL_FN static auto payload(const Value& value, int col) {
    if constexpr (kHasValues) {
      return value;
    } else {
      return col;
    }
  }

  template <class Emit>
  XL_FN static void deliver(int k, Scratch& scratch, Emit emit) {
    const auto emitChosen = [&](int row, int place, int index) {
      const Chosen chosen = scratch.chosen[row][index];
      emit(row, place, chosen.key,
           payload(scratch.values[kHasValues ? row : 0][kHasValues ? index : 0], chosen.col));
    };
    if constexpr (!Spec::kSorted) {
      forEachPlace(k, [&](int row, int place) { emitChosen(row, place, place); });
    } else {
      forEachPlace(k, [&](int row, int index) {
        const Chosen chosen = scratch.chosen[row][index];
        scratch.entries[row][index] =
            (Entry{wordOf(chosen.key)} * Tile::kCols + (Tile::kCols - 1 - chosen.col)) << Spec::kPlaceBits |
            (index + 1);
      });
      Selector::sync();
      if constexpr (Spec::kSamples > 0) {
        if (k > Spec::kMostToCount) {
          BinSorting& sorting = scratch.sorting;
          sorting.sorter.template sort<kMostK>(
              sorting.bins, scratch.entries[0], sorting.spare, k, k, [&](u32 place, Entry entry) {
                emitChosen(0, place, static_cast<int>(entry % (1 << Spec::kPlaceBits)) - 1);
              });
          return;
        }
      }
      forEachPlace(k, [&](int row, int index) {
        emitChosen(row, countGreater<8>(scratch.entries[row], 0, k, scratch.entries[row][index]), index);
      });
    }
  }
};

}  // namespace xl
