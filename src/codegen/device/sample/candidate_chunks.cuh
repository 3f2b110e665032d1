// The sampler's later reads. A candidate is a chunk whose maximum passes a cutoff, and no other chunk can
// hold a token that passes. A block lists the candidates in shared memory, and its lanes then read them, a
// few lanes to a chunk. If a cluster of n blocks shares a read, block b takes the candidates whose index is b
// modulo n.
#pragma once

#include "row_summary.cuh"

namespace xl::sampling {

/// Lies in shared memory.
template <class Spec>
class CandidateChunks {
  using Row = RowSummary<Spec>;
  using Tile = typename Spec::Tile;
  static constexpr u32 kMostListed = lesser<u32>(Row::kMostChunks, 2048);

 public:
  /// A tile of one block, with a chunk as each row.
  using Chunks = typename Spec::RereadTile;

  /// Whether one block would take longer to read the candidates than a cluster's barriers take.
  XL_FN bool areMany(const Row& row, Entry cutoff) {
    return reduceInLeaders<Row::kSummaries>(
               counts_, [&](u32 chunk) { return u32{row.mayPass(chunk, cutoff)}; }, 0U,
               [](u32 a, u32 b) { return a + b; }) > 3 * Chunks::kRows;
  }

  /// Calls `visit(chunk, values)` in the lanes that hold each candidate, and `skip(chunk)` in one thread for
  /// each other chunk. A warp's lanes call `visit` together, so some may get a chunk past the row's end,
  /// whose tokens are all masked. `Also` is a Tensor that `visit` loads too, which is prefetched with the
  /// logits.
  template <class Also, class Visit, class Skip>
  XL_FN void read(const Row& row, Entry cutoff, bool isShared, Visit visit, Skip skip) {
    const u32 blockBits = isShared ? Tile::kBlocks - 1 : 0;
    XL_NO_UNROLL
    for (u32 first = 0; first < row.chunks; first += kMostListed) {
      list(first, lesser(first + kMostListed, row.chunks), [&](u32 chunk) {
        const bool mayPass = row.mayPass(chunk, cutoff);
        if (!mayPass) skip(chunk);
        return mayPass && ((chunk ^ blockInGrid()) & blockBits) == 0;
      });
      readListed<Also>(row, visit);
      if (Row::kMostChunks <= kMostListed) return;
    }
  }
  template <class Visit>
  XL_FN void read(const Row& row, Entry cutoff, bool isShared, Visit visit) {
    read<Absent>(row, cutoff, isShared, visit, [](u32 /*chunk*/) {});
  }

  /// Like `read` in one block, for candidates that are few and certainly fit the list. A thread loads two
  /// chunks together.
  template <class Visit>
  XL_FN void readFew(const Row& row, Entry cutoff, Visit visit) {
    constexpr int kAtOnce = 2;
    list(0, row.chunks, [&](u32 chunk) { return row.mayPass(chunk, cutoff); });
    const u32 count = count_;
    XL_NO_UNROLL
    for (u32 done = 0; done + firstOfWarp() < count; done += kAtOnce * Chunks::kRows) {
      u32 chunks[kAtOnce];
      typename Logits<Spec>::template Loaded<Chunks> loaded[kAtOnce];
      XL_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        const u32 place = done + i * Chunks::kRows + chunkInTile<Chunks>();
        chunks[i] = place < count ? u32{chunks_[place]} : row.chunks;
        loaded[i] = row.logits.template load<Chunks>(chunks[i]);
      }
      // The penalties make this body long, so it is compiled once, and the second chunk moves into the first
      // one's registers.
      constexpr int kCopies = Logits<Spec>::kHasPenalties ? 1 : kAtOnce;
      XL_UNROLL_BY(kCopies)
      for (int i = 0; i < kAtOnce; ++i) {
        visit(chunks[0], row.logits.valuesOf(loaded[0]));
        chunks[0] = chunks[1];
        loaded[0] = loaded[1];
      }
    }
  }

  /// Adds up what the block's threads have counted during a read. It ends that read.
  XL_FN u32 sumOverBlock(u32 own) {
    using Block = typename Spec::BlockTile;
    own = reduceLanes<Block>(own, [](u32 a, u32 b) { return a + b; });
    syncBlock();
    if (threadInBlock() == 0) count_ = 0;
    syncBlock();
    if (threadInBlock() % (1 << Block::kLaneSteps) == 0) addTo(count_, own);
    syncBlock();
    return count_;
  }

  // All of the row's blocks must call the two functions below together. They share the reads.

  /// Makes each chunk's sum count only the tokens that pass `cutoff`.
  XL_FN void reweigh(const Row& row, Entry cutoff) {
    rewriteSums(row, cutoff, [&](u32 chunk, Values<Chunks>& values) {
      const f32 least = row.logits.dropLateTies(values, chunk, cutoff);
      return row.expSumOf(values, row.maxOf(lesser(chunk, row.chunks - 1)),
                          [&](f32 x) { return x >= least; });
    });
  }

  /// Sets each candidate's sum to `sumOf(chunk, values)`, which all of the chunk's lanes call. Other chunks
  /// get 0.
  template <class Also = Absent, class SumOf>
  XL_FN void rewriteSums(const Row& row, Entry cutoff, SumOf sumOf) {
    syncRow<Tile>();
    read<Also>(
        row, cutoff, true,
        [&](u32 chunk, Values<Chunks>& values) {
          const f32 sum = sumOf(chunk, values);
          row.template publish<Chunks>(chunk, Tile::kBlocks, [&](ChunkSummary& own, int block) {
            inPeer<Tile>(own, block).sum = sum;
          });
        },
        [&](u32 chunk) { row.summaries[chunk].sum = 0; });
    syncRow<Tile>();
  }

 private:
  XL_FN static u32 firstOfWarp() {
    return Chunks::row(threadInBlock() & -(1 << Row::Leaders::kLaneSteps), 0);
  }

  /// Lists the chunks from `first` to `end` for which `wanted(chunk)` holds, in no fixed order.
  template <class Wanted>
  XL_FN void list(u32 first, u32 end, Wanted wanted) {
    syncBlock();
    if (threadInBlock() == 0) count_ = 0;
    syncBlock();
    constexpr u32 kBatch = lesser<u32>(kMostListed / Chunks::kThreads + 1, 5);
    XL_NO_UNROLL
    for (; first < end; first += kBatch * Chunks::kThreads) {
      const auto chunkOf = [&](u32 i) { return first + i * Chunks::kThreads + threadInBlock(); };
      bool isWanted[kBatch];
      u32 count = 0;
      XL_UNROLL
      for (u32 i = 0; i < kBatch; ++i) {
        isWanted[i] = chunkOf(i) < end && wanted(chunkOf(i));
        count += isWanted[i] ? 1 : 0;
      }
      u32 place = count > 0 ? addTo(count_, count) : 0;
      XL_UNROLL
      for (u32 i = 0; i < kBatch; ++i) {
        if (isWanted[i]) chunks_[place++] = chunkOf(i);
      }
    }
    syncBlock();
  }

  /// The next chunk loads while the current one is visited, and two more are on their way to the L2 cache.
  template <class Also, class Visit>
  XL_FN void readListed(const Row& row, Visit visit) const {
    const u32 count = count_;
    if (firstOfWarp() >= count) return;
    // The list's end comes first, since the row's last chunks are the likeliest to be still in the L2 cache.
    const auto chunkAt = [&](u32 place) {
      return place < count ? u32{chunks_[count - 1 - place]} : row.chunks;
    };
    u32 next = chunkAt(chunkInTile<Chunks>());
    auto loaded = row.logits.template load<Chunks>(next);
    const auto prefetch = [&](u32 first) {
      const u32 chunk = chunkAt(first + chunkInTile<Chunks>());
      row.logits.template prefetch<Chunks>(chunk);
      ChunkFragment<Spec, Chunks, Also>::prefetch(row.logits, chunk, row.logits.length);
    };
    prefetch(Chunks::kRows);
    prefetch(2 * Chunks::kRows);
    XL_NO_UNROLL
    for (u32 done = 0; done + firstOfWarp() < count; done += Chunks::kRows) {
      const u32 chunk = next;
      Values<Chunks> values = row.logits.valuesOf(loaded);
      next = chunkAt(done + Chunks::kRows + chunkInTile<Chunks>());
      loaded = row.logits.template load<Chunks>(next);
      prefetch(done + 3 * Chunks::kRows);
      visit(chunk, values);
    }
  }

  ReduceScratch<typename Row::Leaders, u32> counts_;
  u32 count_;
  If<(Row::kMostChunks >> 16 == 0), u16, u32> chunks_[kMostListed];
};

}  // namespace xl::sampling
