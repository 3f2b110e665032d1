// Top-k for a long row: stream it once, keep only each chunk's maximum, and read the best k chunks again.
//
// Chunks are runs of the row's body, ranked by their maximum and then by position. Each of the best k has an
// element that beats everything in any other chunk, so they hold the answer on any data, ties included. And
// as a chunk ranks like its maximum placed at its last column, their bound holds for elements too.
//
// Down an outer axis, a tile of several rows streams, so that its loads are of neighbours in memory.
#pragma once

#include "shortlist.cuh"

namespace xl {

/// Places a block on one row, as the second kernel needs where the first has several.
template <class Spec>
struct OnOneRow : Spec {
  using Tile = typename Spec::BlockTile;
};

template <class Spec, class Placing = Spec>
class ThresholdTopK {
  using Tile = typename Spec::Tile;
  using Chunks = typename Spec::ChunkTile;  // The same layout, with each chunk as a row.
  using Block = typename Spec::BlockTile;
  using Input = typename Spec::Input;
  using Col = typename Spec::Col;
  using Entry = typename Spec::Entry;
  using List = Shortlist<Spec>;
  using Result = Winners<Spec>;
  using Ranking = typename Result::Ranking;
  using Key = typename Ranking::Key;
  using Value = typename Ranking::Value;
  using Sum = typename Result::Sum;
  using Place = TileView<Spec>;
  static constexpr int kChunk = Chunks::kCols;
  static constexpr int kChunksInTile = Tile::kCols / kChunk;
  static constexpr int kOwnChunks = Place::kBodySlots / Chunks::kColSlots;
  static constexpr int kMaximaVector = Spec::kMaximaVector;
  static constexpr int kChunksInSlice = Place::kSliceCols / kChunk;
  /// More would barely speed up the largest blocks, and take long to compile.
  static constexpr int kItemsInFlight = lesser(16, 8192 / Block::kThreads);

  /// What a streamed range of the row comes to, besides its chunks' maxima.
  struct Summary {
    Sum sum;
    Key best;
  };
  /// What a split row's first kernel leaves for its second.
  struct Spill {
    Sum sums[Result::kNeedsSum ? Spec::kSlices : 1];
    Key best[Spec::kSlices];
    alignas(16) Key maxima[Spec::kSlices * kChunksInSlice];
  };
  struct Shared {
    List shortlist;
    ReduceScratch<Tile, Summary> tileParts;
    ReduceScratch<Block, Summary> blockParts;
  };

 public:
  XL_FN ThresholdTopK(const Arguments& arguments, u32 tilesPerRow)
      : arguments_(arguments), view_(arguments, tilesPerRow) {}

  /// A block or a cluster for each row. All blocks stream, and the first selects.
  XL_FN void run() {
    if constexpr (Tile::kBlocks > 1) joinCluster();
    Summary summary[1] = {stream(shared_.shortlist.maxima)};
    if constexpr (Result::kNeedsSum) {
      prepareAllReduce<Tile>();
      allReduce<Tile>(summary, shared_.tileParts, combiner());
    }
    if (view_.thread >= Tile::kThreads) return;
    syncBlock();
    Entry bound = 1;
    const u32 chunks =
        selectAll<kChunk>([&](u32 i) { return shared_.shortlist.maxima[i]; }, bound, shared_.shortlist.spare);
    finish(chunks, bound, summary[0].sum);
  }

  XL_FN void streamSlice() {
    Summary summary[1] = {stream(spill().maxima)};
    allReduce<Tile>(summary, shared_.tileParts, combiner());
    if (!view_.leads(0)) return;
    spill().best[view_.slice] = summary[0].best;
    if (Result::kNeedsSum) spill().sums[view_.slice] = summary[0].sum;
  }

  /// With many more slices than k, they serve as a coarser level of chunks.
  XL_FN void selectFromSlices() {
    const Spill& spilled = spill();
    List& list = shared_.shortlist;
    Summary summary[1] = {{Sum::none(), 0}};
    if constexpr (Result::kNeedsSum) {
      for (int i = threadInBlock(); i < Spec::kSlices; i += Block::kThreads)
        summary[0] = combiner()(0, summary[0], {spilled.sums[i], 0});
      allReduce<Block>(summary, shared_.blockParts, combiner());
    }
    Entry bound = 1;
    u32 chunks;
    if constexpr (Spec::kSlices > 2 * Spec::kMostChunks) {
      const u32 slices =
          selectAll<Place::kSliceCols>([&](u32 i) { return spilled.best[i]; }, bound, list.candidates);
      const auto chunksOfSlices =
          itemsOf<Place::kSliceCols, kChunk, lesser<int>(kChunksInSlice & -kChunksInSlice, 16 / sizeof(Key))>(
              list.candidates, slices, [&](Col start) { return spilled.maxima + start / kChunk; },
              [](Key key) { return key; });
      chunks = list.selector.gather(chunksOfSlices, k(), Spec::kMostChunks, bound, list.spare, true);
    } else {
      chunks = selectAll<kChunk>([&](u32 i) { return spilled.maxima[i]; }, bound, list.spare);
    }
    finish(chunks, bound, summary[0].sum);
  }

 private:
  XL_FN i64 row() const { return Placing::Tile::kRows == 1 ? view_.firstRow : view_.row(0); }
  XL_FN int k() const { return Spec::k(arguments_); }
  XL_FN Spill& spill() const { return static_cast<Spill*>(arguments_.scratch)[row()]; }
  XL_FN Decay<typename Spec::Real> decay() const { return {scaleOf<Spec>(arguments_, row())}; }
  XL_FN auto combiner() const {
    return [decay = decay()](int /*r*/, const Summary& a, const Summary& b) {
      return Summary{Result::kNeedsSum ? Sum::combine(a.sum, b.sum, decay) : Sum{}, greater(a.best, b.best)};
    };
  }

  /// The Entry of the `kCols` columns from `start` of the body on.
  template <Col kCols>
  XL_FN Entry rangeEntry(Key best, Col start) const {
    return Ranking::entryOf(best, view_.head[0] + start + (kCols - 1));
  }

  /// Those of a cluster go to its first block.
  XL_FN Summary stream(Key* maxima) {
    const auto combine = combiner();
    const auto rowDecay = decay();
    const auto better = [](Value a, Value b) { return Ranking::better(a, b); };
    const bool writes = Chunks::indexInRow(view_.thread) == 0 && view_.owns() && view_.hasRow(0);
    Summary summary{Sum::none(), 0};
    int pass = 0;
    XL_NO_UNROLL
    for (; pass < Spec::kPasses; ++pass) {
      view_.moveTo(pass);
      const Col end = Tile::kRows == 1 ? view_.length[0] : view_.cols();  // The same for all lanes.
      if ((Spec::kEndsAtLength || Spec::kAnyLength) && pass > 0 && view_.origin >= end) break;
      Fragment<Spec, Input> input;
      input.load(view_, Ranking::worst());
      if constexpr (Tile::kBlocks > 1) {
        if (pass == 0) awaitCluster();
      }
      Summary part{};
      Key keys[kOwnChunks];
      XL_UNROLL
      for (int i = 0; i < kOwnChunks; ++i) {
        const Value mine = Result::template bestOf<Chunks::kColSlots>(input, 0, i * Chunks::kColSlots);
        keys[i] = Ranking::keyOf(reduceLanes<Chunks>(mine, better));
        part.best = greater(part.best, keys[i]);
      }
      if (writes) put(keys, maxima + view_.origin / kChunk);
      if constexpr (Result::kNeedsSum) part.sum = Result::sumOf(input, 0, rowDecay);
      summary = combine(0, summary, part);
    }
    if constexpr (Tile::kBlocks > 1)
      awaitPeers(1, view_.thread == 0 ? pass * sizeof(Key[Place::kPassCols / kChunk]) : 0);
    return summary;
  }

  /// Leaves the maxima of this thread's chunks among those of a pass.
  XL_FN void put(const Key (&keys)[kOwnChunks], Key* ofPass) const {
    XL_UNROLL
    for (int i = 0; i < kOwnChunks; i += kMaximaVector) {
      const int slot = i * Chunks::kColSlots;
      Key& to = ofPass[slot / Tile::kColSlots * kChunksInTile +
                       Chunks::row(view_.thread, slot % Tile::kColSlots) % kChunksInTile];
      if constexpr (Tile::kBlocks > 1) {
        sendToPeer(keys[i], to, 0, 1);
      } else if constexpr (kMaximaVector > 1) {
        Vector<Key, kMaximaVector>::of([&](int j) { return keys[i + j]; }).store(true, &to);
      } else {
        to = keys[i];
      }
    }
  }

  /// Lists the best of all the body's ranges of `kCols` columns, given the Key of the i-th.
  template <Col kCols, class KeyOf>
  XL_FN u32 selectAll(KeyOf keyOf, Entry& bound, Entry* list) const {
    constexpr int kBatch = lesser<i64>(Spec::kCols / kCols / Block::kThreads + 1, 8);
    const auto count = static_cast<u32>((view_.bodyLength(0) + kCols - 1) / kCols);
    const auto ranges = sourceOf<Block, kBatch>(
        count, [&](u32 i) { return rangeEntry<kCols>(keyOf(i), static_cast<Col>(i) * kCols); });
    return shared_.shortlist.selector.gather(ranges, k(), Spec::kMostChunks, bound, list,
                                             count <= Spec::kMostChunks);
  }

  /// The source of the listed ranges' items, of `kItemCols` columns each. `address(start)` has their values,
  /// and `keyOf` makes a Key of one.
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
          // The body is whole vectors of elements, but a vector of chunks may reach past it.
          const bool exists = (kItemCols == 1 ? starts[i / kAccess] : start) < end;
          const Entry entry = rangeEntry<kItemCols>(keyOf(parts[i / kAccess][i % kAccess]), start);
          entries[i] = exists ? entry : 0;  // Made either way, which spares a branch for each.
        }
        visit(entries);
      }
    };
  }

  /// Reads the listed chunks again, and the fringe, which is in no chunk.
  XL_FN void finish(u32 chunks, Entry bound, const Sum& sum) const {
    List& list = shared_.shortlist;
    const auto body = itemsOf<kChunk, 1, lesser(Input::kAccess, kChunk)>(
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
    // The first k columns beat any later worst value, which keeps a masked row's ties from flooding the list.
    bound = greater(bound, Ranking::entryOf(Ranking::keyOf(widen(Ranking::worst())), k() - 1));
    const u32 count = list.selector.gather(elements, k(), Spec::kCandidates, bound, list.candidates, true);
    list.finish(arguments_, row(), 0, k(), count, sum);
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  TileView<Placing> view_;
};

}  // namespace xl
