// The sampler's later reads. A candidate is a chunk whose maximum passes a cutoff, and no other chunk can
// hold a token that passes. A block lists the candidates in shared memory, and its lanes then read them, a
// few lanes to a chunk. In a cluster of n blocks, block b takes the candidates whose index is b modulo n,
// except in `listAll`.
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

  /// Lists all of the row's candidates in this block. The caller must know that they fit the list.
  XL_FN void listAll(const Row& row, Entry cutoff) {
    list(0, row.chunks, [&, kept = Cutoff(cutoff)](u32 chunk) { return row.mayPass(chunk, kept); });
  }

  /// The listed chunks' tokens, as a source of Entries for top-k's selection code. The source may leave out
  /// tokens that fail `cutoff`.
  XL_FN auto listedTokens(const Row& row, Entry cutoff) const {
    constexpr int kBatch = 8;
    const f32 least = logitOf(cutoff);  // NVRTC 12.0 crashes if this is an init-capture.
    return [this, &row, least](auto visit) {
      forListedChunks(row, [&](u32 chunk, const Values<Chunks>& values) {
        XL_UNROLL
        for (int first = 0; first < Chunks::kColSlots; first += kBatch) {
          if (!(maxOfSlots<kBatch>([&](int i) { return values.of[first + i]; }) >= least)) continue;
          Entry entries[kBatch];
          XL_UNROLL
          for (int i = 0; i < kBatch; ++i)
            entries[i] = entryOf(values.of[first + i], tokenAt<Chunks>(chunk, first + i));
          visit(entries);
        }
      });
    };
  }

  // All of the row's blocks must call the public functions below together. They share the reads.

  /// Calls `visit(entry)`, in one thread, for each token whose Entry is from `low` to `high`.
  template <class Visit>
  XL_FN void forEachToken(const Row& row, Entry low, Entry high, Visit visit) {
    const f32 least = logitOf(low);
    const f32 most = high == ~Entry{0} ? highest<f32>() : logitOf(high);
    const auto visitChunk = [&](u32 chunk, const Values<Chunks>& values) {
      // Few tokens pass as a rule, so this marks them and then loads them again from the cache. That keeps
      // `visit` out of the unrolled code.
      u32 passing = 0;
      XL_UNROLL
      for (int s = 0; s < Chunks::kColSlots; ++s) {
        if (values.of[s] >= least && values.of[s] <= most) passing |= 1U << s;
      }
      // The whole warp stays in this loop until every lane is done. Lanes that left it separately could stay
      // diverged, because CUDA 13.0 does not always reconverge them after the atomics in `visit`.
      XL_NO_UNROLL
      for (; inAnyLane<typename Row::Leaders>(passing != 0); passing &= passing - 1) {
        if (passing == 0) continue;
        const u32 token = tokenAt<Chunks>(chunk, bitWidth(passing & -passing) - 1);
        if (const Entry entry = entryOf(row.logits[token], token); entry >= low && entry <= high)
          visit(entry);
      }
    };
    forOwnCandidates(row, low, [](u32 /*chunk*/) {}, [&] { forListedChunks(row, visitChunk); });
  }

  /// The sum of the weights of the tokens that pass `cutoff`, without the rounding of the chunks' sums.
  XL_FN u64 exactWeight(const Row& row, Entry cutoff) {
    u64 sum[1] = {0};
    forEachToken(row, cutoff, ~Entry{0}, [&](Entry entry) { sum[0] += row.weightOf(logitOf(entry)); });
    combineInRow(sum, sums_, [](int /*r*/, u64 a, u64 b) { return a + b; });
    return sum[0];
  }

  /// Makes each chunk's sum count only the tokens that pass `cutoff`.
  XL_FN void reweigh(const Row& row, Entry cutoff) {
    const Cutoff kept(cutoff);
    const f32 aboveTies = logitOf(cutoffAbove(kept.logit));
    rewriteSums(row, cutoff, [&](u32 chunk, Values<Chunks>& values) {
      // Logits equal to the cutoff's pass in the chunks before its token, and fail in those after it. So only
      // the chunk of that token needs to compare token indices.
      const u32 lastOfTies = kept.lastTie / Row::kChunk;
      if (chunk == lastOfTies) {
        XL_UNROLL
        for (int s = 0; s < Chunks::kColSlots; ++s)
          values.of[s] = kept.keeps(values.of[s], tokenAt<Chunks>(chunk, s)) ? values.of[s] : lowest<f32>();
      }
      const f32 least = chunk <= lastOfTies ? kept.logit : aboveTies;
      return row.expSumOf(values, row.maxOf(lesser(chunk, row.chunks - 1)),
                          [&](f32 x) { return x >= least; });
    });
  }

  /// Sets each candidate's sum to `sumOf(chunk, values)`, which all of the chunk's lanes call. Other chunks
  /// get 0.
  template <class SumOf>
  XL_FN void rewriteSums(const Row& row, Entry cutoff, SumOf sumOf) {
    syncRow<Tile>();
    forOwnCandidates(
        row, cutoff, [&](u32 chunk) { row.summaries[chunk].sum = 0; },
        [&] {
          forListedChunksAhead(row, [&](u32 chunk, Values<Chunks>& values) {
            const f32 sum = sumOf(chunk, values);
            row.template publish<Chunks>(chunk, Tile::kBlocks, [&](ChunkSummary& own, int block) {
              inPeer<Tile>(own, block).sum = sum;
            });
          });
        });
    syncRow<Tile>();
  }

 private:
  /// Lists the chunks from `first` to `end` for which `wanted(chunk)` holds, in no fixed order.
  template <class Wanted>
  XL_FN void list(u32 first, u32 end, Wanted wanted) {
    syncBlock();
    if (threadInBlock() == 0) count_ = 0;
    syncBlock();
    constexpr u32 kBatch = lesser<u32>(kMostListed / Chunks::kThreads + 1, 8);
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

  /// Lists this block's share of the candidates, as many at a time as the list holds, and calls `read()` for
  /// each such part. `skip(chunk)` is called for every chunk that is no candidate.
  template <class Skip, class Read>
  XL_FN void forOwnCandidates(const Row& row, Entry cutoff, Skip skip, Read read) {
    XL_NO_UNROLL
    for (u32 first = 0; first < row.chunks; first += kMostListed) {
      list(first, lesser(first + kMostListed, row.chunks), [&, kept = Cutoff(cutoff)](u32 chunk) {
        const bool mayPass = row.mayPass(chunk, kept);
        if (!mayPass) skip(chunk);
        return mayPass && chunk % Tile::kBlocks == blockInGrid() % Tile::kBlocks;
      });
      read();
    }
  }

  XL_FN static u32 firstChunkOfWarp() {
    return Chunks::row(threadInBlock() & -(1 << Row::Leaders::kLaneSteps), 0);
  }
  /// The listed chunk at `place`. A warp's lanes loop together, so a place past the list's end gives a chunk
  /// past the row's end, whose tokens are all masked.
  XL_FN u32 chunkAt(const Row& row, u32 place, u32 count) const {
    return place < count ? u32{chunks_[place]} : row.chunks;
  }

  template <class Visit>
  XL_FN void forListedChunks(const Row& row, Visit visit) const {
    const u32 count = count_;
    XL_NO_UNROLL
    for (u32 done = 0; done + firstChunkOfWarp() < count; done += Chunks::kRows) {
      const u32 chunk = chunkAt(row, done + chunkInTile<Chunks>(), count);
      visit(chunk, row.logits.valuesOf(row.logits.template load<Chunks>(chunk)));
    }
  }

  /// Like `forListedChunks`, for a list that may be long: the next chunk loads while the current one is
  /// visited.
  template <class Visit>
  XL_FN void forListedChunksAhead(const Row& row, Visit visit) const {
    const u32 count = count_;
    if (firstChunkOfWarp() >= count) return;
    u32 next = chunkAt(row, chunkInTile<Chunks>(), count);
    auto loaded = row.logits.template load<Chunks>(next);
    XL_NO_UNROLL
    for (u32 done = 0; done + firstChunkOfWarp() < count; done += Chunks::kRows) {
      const u32 chunk = next;
      Values<Chunks> values = row.logits.valuesOf(loaded);
      next = chunkAt(row, done + Chunks::kRows + chunkInTile<Chunks>(), count);
      loaded = row.logits.template load<Chunks>(next);
      visit(chunk, values);
    }
  }

  ReduceScratch<Tile, u64> sums_;
  u32 count_;
  If<(Row::kMostChunks >> 16 == 0), u16, u32> chunks_[kMostListed];
};

}  // namespace xl::sampling
