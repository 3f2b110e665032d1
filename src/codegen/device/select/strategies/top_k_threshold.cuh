// The threshold strategy: top-k for a k that is a small part of a long row.
//
// 1. The row's body, which is its whole aligned vectors (tile_view.cuh), is cut into chunks of neighbouring
//    elements. One read keeps only each chunk's maximum.
// 2. Radix selection (select.cuh) lists the best k chunks, or a few more, and gives a bound that they reach.
// 3. Those chunks are read again, with the few edge elements before and after the body. The elements that
//    reach the bound become candidates.
// 4. The candidates are sorted, and the best k are written.
//
// For example, take k = 2 and the row [3 1 4 1 | 5 9 2 8 | 5 3 7 0 | 6 2 0 6] in chunks of 4. The maxima are
// 4, 9, 7 and 6, so the second and third chunks are the best, and the bound is 7. Reading them again gives
// the candidates 9, 8 and 7, and the result is 9 and 8.
//
// The result is exact on any data, ties included. Chunks are ranked by their maximum and then by their
// position, so the maximum of each of the best k chunks beats every element of every unlisted chunk. An
// element of an unlisted chunk thus has k better elements, and cannot win. A chunk's Entry is its maximum
// placed at its last column, which is no greater than the maximum's own Entry, so k elements reach the
// chunks' bound too. If too many elements reach it, selection raises the bound until they fit.
//
// `run` does all this in one kernel, with the maxima in shared memory. A split row takes two kernels,
// `streamSlice` and `selectFromSlices`, with the maxima in scratch memory. So does an outer axis, where the
// first kernel's tile has several rows so that its loads coalesce, and a vector holds one column of several.
#pragma once

#include "../top_k/candidate_list.cuh"

namespace xl {

/// The Spec with a tile of one row. The second kernel uses it if the first kernel's tile has several rows.
template <class Spec>
struct OnOneRow : Spec {
  using Tile = typename Spec::TeamTile;
};

/// `ViewSpec` says how this kernel's blocks map to rows.
template <class Spec, class ViewSpec = Spec>
class ThresholdTopK {
  using Tile = typename Spec::Tile;
  /// The same layout as `Tile`, with each chunk as a row.
  using Chunks = typename Spec::ChunkTile;
  using Block = typename Spec::TeamTile;
  using Input = typename Spec::Input;
  using Col = typename Spec::Col;
  using Entry = typename Spec::Entry;
  using List = CandidateList<Spec>;
  using Io = TopKIo<Spec>;
  using Ranking = typename Io::Ranking;
  using Key = typename Ranking::Key;
  using Value = typename Ranking::Value;
  using Sum = typename Io::Sum;
  using View = TileView<Spec>;
  static constexpr int kRowSlots = Tile::kRowSlots;
  static constexpr int kChunk = Chunks::kCols;
  static constexpr int kChunksInTile = Tile::kCols / kChunk;
  static constexpr int kOwnChunks = View::kBodySlots / Chunks::kColSlots;
  static constexpr int kChunksInPass = View::kPassCols / kChunk;
  /// The distance between two rows' maxima in shared memory. It is odd, which spreads the rows over the
  /// banks.
  static constexpr int kPitch = kChunksInPass | 1;
  static constexpr int kChunksInSlice = View::kSliceCols / kChunk;
  /// The items that a thread loads at once in the second read. More would barely speed up the largest blocks,
  /// and would take long to compile.
  static constexpr int kItemsInFlight = lesser(16, 8192 / Block::kThreads);

  /// What reading part of a row gives besides the chunks' maxima: its sum of exponentials and its best Key.
  struct Summary {
    Sum sum;
    Key best;
  };
  /// One row's scratch memory, which the first kernel leaves for the second.
  struct Scratch {
    alignas(16) Key maxima[Spec::kSlices * kChunksInSlice];
    Sum sums[Io::kNeedsSum ? Spec::kSlices : 1];
    Key best[Spec::kSlices];
  };
  struct Shared {
    List list;
    ReduceScratch<Tile, Summary> tileParts;
    ReduceScratch<Block, Summary> blockParts;
  };

 public:
  XL_FN ThresholdTopK(const Arguments& arguments, u32 tilesPerRow)
      : arguments_(arguments),
        view_(ViewSpec::Tile::kRows > 1 ? TileView<ViewSpec>::acrossRows(arguments)
                                        : TileView<ViewSpec>(arguments, tilesPerRow)) {}

  /// The single kernel, with a block or a cluster for each row. Every block reads, and the first one selects.
  XL_FN void run() {
    if constexpr (Tile::kBlocks > 1) joinCluster();
    Summary summary[1];
    stream(summary, shared_.list.maxima);
    if constexpr (Io::kNeedsSum) {
      prepareAllReduce<Tile>();
      allReduce<Tile>(summary, shared_.tileParts, combiner());
    }
    if (view_.thread >= Tile::kThreads) return;
    syncBlock();
    Entry bound = 1;
    const u32 chunks =
        selectAll<kChunk>([&](u32 i) { return shared_.list.maxima[i]; }, bound, shared_.list.spare);
    finish(chunks, bound, summary[0].sum);
  }

  /// The first of two kernels, with a block for each slice of a row tile.
  XL_FN void streamSlice() {
    Summary summaries[kRowSlots];
    stream(summaries, Tile::kRows > 1 ? shared_.list.maxima : scratchOf(row()).maxima);
    allReduce<Tile>(summaries, shared_.tileParts, combiner());
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      if (!view_.leads(r)) continue;
      scratchOf(row(r)).best[view_.slice] = summaries[r].best;
      if (Io::kNeedsSum) scratchOf(row(r)).sums[view_.slice] = summaries[r].sum;
    }
  }

  /// The second of two kernels, with a block for each row. If there are many more slices than k, the slices
  /// serve as a coarser level of chunks: only the chunk maxima of the best slices are read.
  XL_FN void selectFromSlices() {
    const Scratch& saved = scratchOf(row());
    List& list = shared_.list;
    Summary summary[1] = {{Sum::none(), 0}};
    if constexpr (Io::kNeedsSum) {
      for (int i = threadInBlock(); i < Spec::kSlices; i += Block::kThreads)
        summary[0] = combiner()(0, summary[0], {saved.sums[i], 0});
      allReduce<Block>(summary, shared_.blockParts, combiner());
    }
    Entry bound = 1;
    u32 chunks;
    if constexpr (Spec::kSlices > 2 * Spec::kMaxListedChunks) {
      const u32 slices =
          selectAll<View::kSliceCols>([&](u32 i) { return saved.best[i]; }, bound, list.candidates);
      const auto chunksOfSlices =
          itemsOf<View::kSliceCols, kChunk, lesser<int>(kChunksInSlice & -kChunksInSlice, 16 / sizeof(Key))>(
              list.candidates, slices, [&](Col start) { return saved.maxima + start / kChunk; },
              [](Key key) { return key; });
      chunks = list.selector.gather(chunksOfSlices, k(), Spec::kMaxListedChunks, bound, list.spare, true);
    } else {
      chunks = selectAll<kChunk>([&](u32 i) { return saved.maxima[i]; }, bound, list.spare);
    }
    finish(chunks, bound, summary[0].sum);
  }

 private:
  XL_FN i64 row(int r = 0) const { return ViewSpec::Tile::kRows == 1 ? view_.firstRow : view_.row(r); }
  XL_FN int k() const { return Spec::k(arguments_); }
  XL_FN Scratch& scratchOf(i64 ofRow) const {
    return scratchAs<Scratch, Spec::kScratchBytes>(arguments_, ofRow);
  }
  XL_FN Decay<typename Spec::Real> decay(int r) const { return {scaleOf<Spec>(arguments_, row(r))}; }
  XL_FN auto combiner() const {
    return [this, ofFirst = decay(0)](int r, const Summary& a, const Summary& b) {
      const Sum sum = Io::kNeedsSum ? Sum::combine(a.sum, b.sum, r == 0 ? ofFirst : decay(r)) : Sum{};
      return Summary{sum, greater(a.best, b.best)};
    };
  }

  /// Returns the Entry that ranks a range: a slice, a chunk or one element. The range has `kCols` columns
  /// from column `start` of the body on, and its Entry has its best Key and its last column.
  template <Col kCols>
  XL_FN Entry rangeEntry(Key best, Col start) const {
    return Ranking::entryOf(best, view_.head[0] + start + (kCols - 1));
  }

  /// Reads this block's part of each row, and stores each chunk's maximum in `maxima`. The
  /// blocks of a cluster store theirs in the first block's shared memory. For a tile of several rows,
  /// `maxima` holds only the current pass, which `flush` then copies out.
  XL_FN void stream(Summary (&summaries)[kRowSlots], Key* maxima) {
    const auto combine = combiner();
    const auto ofFirst = decay(0);
    const auto better = [](Value a, Value b) { return Ranking::better(a, b); };
    const bool writes = Chunks::indexInRow(view_.thread) == 0 && view_.owns();
    XL_UNROLL
    for (Summary& summary : summaries) summary = {Sum::none(), 0};
    int pass = 0;
    XL_NO_UNROLL
    for (; pass < Spec::kPasses; ++pass) {
      view_.moveTo(pass);
      // `end` must be the same in all lanes, because the loop has shuffles.
      const Col end = Tile::kRows == 1 ? view_.length[0] : view_.cols();
      if ((Spec::kEndsAtLength || Spec::kAnyLength) && pass > 0 && view_.origin >= end) break;
      Fragment<Spec, Input> input;
      input.load(view_, Ranking::worst());
      if constexpr (Tile::kBlocks > 1) {
        if (pass == 0) awaitCluster();
      }
      if (Tile::kRows > 1 && pass > 0) syncBlock();
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) {
        Summary part{};
        Key keys[kOwnChunks];
        XL_UNROLL
        for (int i = 0; i < kOwnChunks; ++i) {
          const Value mine = Io::template bestOf<Chunks::kColSlots>(input, r, i * Chunks::kColSlots);
          keys[i] = Ranking::keyOf(reduceLanes<Chunks>(mine, better));
          part.best = greater(part.best, keys[i]);
        }
        if (writes)
          put(keys, maxima + (Tile::kRows > 1 ? view_.rowInTile(r) * kPitch : view_.origin / kChunk));
        if constexpr (Io::kNeedsSum) part.sum = Io::sumOf(input, r, r == 0 ? ofFirst : decay(r));
        summaries[r] = combine(r, summaries[r], part);
      }
      if constexpr (Tile::kRows > 1) flush(maxima);
    }
    if constexpr (Tile::kBlocks > 1) awaitPeers(1, view_.thread == 0 ? pass * sizeof(Key[kChunksInPass]) : 0);
  }

  /// Stores the maxima of this thread's chunks. `ofPass` points to the maxima of the current pass.
  XL_FN void put(const Key (&keys)[kOwnChunks], Key* ofPass) const {
    XL_UNROLL
    for (int i = 0; i < kOwnChunks; ++i) {
      const int slot = i * Chunks::kColSlots;
      Key& to = ofPass[slot / Tile::kColSlots * kChunksInTile +
                       Chunks::row(view_.thread, slot % Tile::kColSlots) % kChunksInTile];
      if constexpr (Tile::kBlocks > 1) {
        sendToPeer(keys[i], to, 0, 1);
      } else {
        to = keys[i];
      }
    }
  }

  /// Copies a pass's maxima from shared to scratch memory, with neighbouring threads on neighbouring chunks.
  /// A warp loads many rows, so storing its own maxima would write a small part of many sectors.
  XL_FN void flush(const Key* maxima) const {
    static_assert(Tile::kRows * kPitch <= Spec::kSharedMaxima);
    syncBlock();
    XL_UNROLL_BY(4)
    for (u32 i = threadInBlock(); i < Tile::kRows * kChunksInPass; i += Tile::kThreads) {
      const u32 rowInTile = i / kChunksInPass;
      const u32 chunk = i % kChunksInPass;
      if (view_.firstRow + rowInTile < arguments_.rows)
        scratchOf(view_.firstRow + rowInTile).maxima[view_.origin / kChunk + chunk] =
            maxima[rowInTile * kPitch + chunk];
    }
  }

  /// Cuts the body into ranges of `kCols` columns, of which the i-th has the Key `keyOf(i)`. Lists the best k
  /// ranges or a few more, updates `bound`, and returns the length of the list.
  template <Col kCols, class KeyOf>
  XL_FN u32 selectAll(KeyOf keyOf, Entry& bound, Entry* list) const {
    constexpr int kBatch = lesser<i64>(Spec::kCols / kCols / Block::kThreads + 1, 8);
    const auto count = static_cast<u32>((view_.bodyLength(0) + kCols - 1) / kCols);
    const auto ranges = sourceOf<Block, kBatch>(
        count, [&](u32 i) { return rangeEntry<kCols>(keyOf(i), static_cast<Col>(i) * kCols); });
    return shared_.list.selector.gather(ranges, k(), Spec::kMaxListedChunks, bound, list,
                                        count <= Spec::kMaxListedChunks);
  }

  /// Returns a source of the items within `count` listed ranges: the chunks of slices, or the elements of
  /// chunks. An item has `kItemCols` columns. `address(start)` points to the value of the item at a column of
  /// the body, `keyOf` turns that value into a Key, and each load takes `kAccess` values.
  template <Col kRangeCols, int kItemCols, int kAccess, class AddressOf, class KeyOf>
  XL_FN auto itemsOf(const Entry* ranges, u32 count, AddressOf address, KeyOf keyOf) const {
    constexpr u32 kParts = kRangeCols / kItemCols / kAccess;
    constexpr int kLoads =
        lesser<i64>(i64{Spec::kK} * kParts / Block::kThreads + 1, greater(kItemsInFlight / kAccess, 2));
    return [=](auto visit) {
      const Col end = view_.bodyLength(0);
      XL_NO_UNROLL
      for (u32 first = threadInBlock(); warpHasItem(first, count * kParts);
           first += kLoads * Block::kThreads) {
        Col starts[kLoads];
        decltype(loadVector<kAccess>(true, address(0))) parts[kLoads];
        XL_UNROLL
        for (int i = 0; i < kLoads; ++i) {
          const u32 part = first + i * Block::kThreads;
          const auto last = static_cast<Col>(Ranking::colOf(ranges[lesser(part / kParts, count - 1)]));
          const Col start =
              last - view_.head[0] - (kRangeCols - 1) + static_cast<Col>(part % kParts) * kAccess * kItemCols;
          starts[i] = part < count * kParts ? start : end;
          parts[i] = loadVector<kAccess>(starts[i] < end, address(start));
        }
        Entry entries[kLoads * kAccess];
        XL_UNROLL
        for (int i = 0; i < kLoads * kAccess; ++i) {
          const Col start = starts[i / kAccess] + i % kAccess * kItemCols;
          // The body is whole vectors of elements, but a vector of chunk maxima may extend past its end.
          const bool exists = (kItemCols == 1 ? starts[i / kAccess] : start) < end;
          const Entry entry = rangeEntry<kItemCols>(keyOf(parts[i / kAccess][i % kAccess]), start);
          // The Entry is computed even if it does not exist, which avoids a branch for each item.
          entries[i] = exists ? entry : 0;
        }
        visit(entries);
      }
    };
  }

  /// Reads the listed chunks again, and the edge elements, which belong to no chunk. Then selects, sorts and
  /// writes.
  XL_FN void finish(u32 chunks, Entry bound, const Sum& sum) const {
    List& list = shared_.list;
    const auto body = itemsOf<kChunk, 1, Spec::kAlongRows ? 1 : lesser(Input::kAccess, kChunk)>(
        list.spare, chunks,
        [&](Col start) { return addressOf<Input>(arguments_, row(), view_.head[0] + start); },
        [](Value value) { return Ranking::keyOf(value); });
    const Col col = view_.edgeCol(0, threadInBlock());
    const bool hasEdges = Spec::kEdgeCols > 0 && col < view_.length[0];
    const auto edgeCols = loadVector<1>(hasEdges, addressOf<Input>(arguments_, row(), col));
    const auto elements = [&](auto visit) {
      body(visit);
      const Entry entry[] = {Ranking::entryOf(Ranking::keyOf(edgeCols[0]), col)};
      if (hasEdges) visit(entry);
    };
    // The first k columns beat the worst value at any later column. Raising the bound to that Entry keeps the
    // many -inf of a masked row from flooding the list.
    bound = greater(bound, Ranking::entryOf(Ranking::keyOf(widen(Ranking::worst())), k() - 1));
    const u32 count = list.selector.gather(elements, k(), Spec::kMaxCandidates, bound, list.candidates, true);
    list.finish(arguments_, row(), 0, k(), count, sum);
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  TileView<ViewSpec> view_;
};

}  // namespace xl
