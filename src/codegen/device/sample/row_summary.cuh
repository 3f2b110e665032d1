// The sampler's first read, which summarises each chunk of a row by its greatest logit and its sum of
// exponentials, and the questions that those summaries answer. sampler.cuh has the whole algorithm.
//
// A chunk's sum is relative to the chunk's own maximum, since the row's maximum is not yet known during the
// read. `chunkWeight` rescales it afterwards. If a cluster may have to share a second read, each of its
// blocks gets all the summaries, and so takes the same decisions with no further exchange.
#pragma once

#include "leader_warps.cuh"
#include "logits.cuh"
#include "weights.cuh"

namespace xl::sampling {

struct alignas(8) ChunkSummary {
  f32 max;
  /// The sum of exp((logit - max) / temperature) over the chunk's tokens that passed the cutoff when the
  /// chunk was last read.
  f32 sum;
};

/// Bounds on the weight of some tokens, as far as the summaries tell.
struct WeightBounds {
  u64 least;
  u64 most;
};

/// A row's logits, settings and summaries. Each thread has its own copy of this object, and the summaries
/// themselves lie in shared memory, or in scratch memory if the row is split.
template <class Spec>
class RowSummary {
 public:
  using Tile = typename Spec::Tile;
  using Chunks = typename Spec::ChunkTile;  // The same layout, with each chunk as a row.
  using Leaders = typename Spec::LeaderTile;
  static constexpr u32 kChunk = Chunks::kCols;
  static constexpr u32 kMostChunks = greater<u32>((u32{Spec::kCols} + kChunk - 1) / kChunk, 1);

  /// The number of summaries, including the padding after the row's own. Padding looks like masked chunks.
  static constexpr u32 kSummaries = Spec::kSummaries;

  /// The part that lies in shared memory.
  struct Shared {
    ChunkSummary summaries[Spec::kSlices > 1 ? 1 : kSummaries];
    CumulativeScratch<Leaders> cumulative;
    ReduceScratch<Leaders, f32> maxima;
    ReduceScratch<Leaders, WeightBounds> bounds;
    ReduceScratch<Leaders, u32> firsts[2];
  };

  Logits<Spec> logits;
  /// Valid after `loadSettings`.
  RowSettings<Spec> settings;
  const u32 chunks = (logits.length + kChunk - 1) / kChunk;
  Shared& shared;
  ChunkSummary* const summaries;

  XL_FN RowSummary(const Arguments& arguments, i64 row, Shared& memory)
      : logits(arguments, row),
        shared(memory),
        summaries(Spec::kSlices > 1 ? static_cast<ChunkSummary*>(arguments.scratch) +
                                          (row * Spec::kSummarySets + Spec::kSummarySet) * kSummaries
                                    : memory.summaries) {}

  /// All of the block's threads call this together.
  XL_FN void loadSettings() {
    logits.loadRequest([&] { settings = {logits.arguments, logits.inTables, logits.length}; });
  }

  /// Reads one slice of the row and writes its chunks' summaries. `meanwhile()` runs while the first loads
  /// are in flight. It must load the settings, and return how many of the row's blocks need the summaries.
  /// The sums are left at 0 if the row is greedy, or if min-p or top-k will replace them before any use.
  /// `seeRaw(chunk, values)` gets each chunk's raw logits.
  template <class Meanwhile, class SeeRaw>
  XL_FN void summarise(u32 slice, Meanwhile meanwhile, SeeRaw seeRaw) {
    constexpr u32 kSliceChunks = Spec::kPasses * Spec::kRepeats * Chunks::kRows;
    const u32 start = slice * kSliceChunks, end = lesser<u32>(start + kSliceChunks, chunks);
    // The first loads cannot wait to learn whether the row is penalised, so they assume that it is not.
    Pass<Spec::kRepeats, !Logits<Spec>::kMaySkipPenalties> pass;
    pass.load(logits, start);
    endLoads();
    if constexpr (Tile::kBlocks > 1) joinCluster();
    const int readers = meanwhile();
    useSettings();
    if constexpr (Tile::kBlocks > 1) awaitCluster();
    if constexpr (Logits<Spec>::kMaySkipPenalties) {
      if (logits.isPenalised()) {
        // The counts take the registers of the other repeats.
        Pass<1, true> penalised;
        penalised.load(logits, start);
        readPasses(penalised, start, end, readers, seeRaw);
        return;
      }
    }
    readPasses(pass, start, end, readers, seeRaw);
  }

  /// Comes after `loadSettings`, and before any `record`.
  XL_FN void useSettings() { scale_ = settings.scale(); }

  /// Writes a chunk's summary in the first `readers` blocks. All of the chunk's lanes call this.
  XL_FN void record(u32 chunk, const Values<Chunks>& values, int readers) const {
    const f32 chunkMax =
        reduceLanes<Chunks>(foldPairwise<Chunks::kColSlots>(values.of, maxOperator()), maxOperator());
    const ChunkSummary summary{chunkMax, settings.needsUnfilteredSums()
                                             ? expSumOf(values, chunkMax, [](f32 /*x*/) { return true; })
                                             : 0};
    publish<Chunks>(chunk, readers, [&](ChunkSummary& own, int block) {
      if constexpr (kSendsToPeers) {
        sendToPeer(summary, own, block, Spec::kSummaryBarrier);
      } else {
        inPeer<Tile>(own, block) = summary;
      }
    });
  }

  /// Fills this block's summaries past the row's end.
  XL_FN void pad() const {
    XL_NO_UNROLL
    for (u32 chunk = chunks + threadInBlock(); chunk < kSummaries; chunk += Tile::kThreads)
      summaries[chunk] = {lowest<f32>(), 0};
  }

  /// A barrier, after which the first `readers` blocks have all the summaries. Each of those is due `sets`
  /// sets of them.
  XL_FN void awaitSummaries(int readers, u32 sets = 1) const {
    if constexpr (kSendsToPeers) {
      const bool isDue = threadInBlock() == 0 && static_cast<int>(blockInGrid() % Tile::kBlocks) < readers;
      awaitPeers(Spec::kSummaryBarrier, isDue ? sets * chunks * sizeof(ChunkSummary) : 0);
    } else {
      syncRow<Tile>();
    }
  }

  /// Comes after `pad` and `awaitSummaries`. Returns whether the row has a distribution to draw from. A NaN
  /// logit makes the maximum NaN, and so gives false.
  XL_FN bool findRowMax() {
    useSettings();
    rowMax_ = reduceInLeaders<kSummaries>(
        shared.maxima, [&](u32 chunk) { return maxOf(chunk); }, lowest<f32>(), maxOperator());
    return settings.isValid() && rowMax_ > lowest<f32>();
  }

  XL_FN f32 rowMax() const { return rowMax_; }
  XL_FN Weights weights() const { return {rowMax_, scale_, Weights::unitFor(logits.length)}; }
  XL_FN f32 maxOf(u32 chunk) const { return summaries[chunk].max; }
  /// Whether the chunk may have a token that passes the cutoff. The summary does not say where the maximum
  /// lies, so it counts as the chunk's first token, which wins the most ties.
  XL_FN bool mayPass(u32 chunk, Entry cutoff) const {
    return maxOf(chunk) >= leastLogit(cutoff, chunk * kChunk);
  }

  XL_FN u64 chunkWeight(u32 chunk) const {
    return weights().ofSum(summaries[chunk].sum * weights().ratioOf(maxOf(chunk)));
  }
  /// How far a sum of chunks' weights may be from the sum of their tokens' own weights, through rounding.
  XL_FN u64 errorOf(u64 weight) const { return (weight >> 14) + logits.length; }

  /// A ChunkSummary's sum, over the logits for which `keeps(logit)` holds. All of the chunk's lanes call
  /// this. The terms are added in fixed point, so that their order does not matter: adding 2^23 to a term
  /// times 2^23 leaves that integer in the float's fraction, with no conversion instruction.
  template <class ChunkTile, class Keeps>
  XL_FN f32 expSumOf(const Values<ChunkTile>& values, f32 chunkMax, Keeps keeps) const {
    constexpr f32 kOne = 0x1p23F;
    const f32 base = chunkMax == lowest<f32>() ? 0 : chunkMax;
    u32 sum = 0;
    XL_UNROLL
    for (const f32 x : values.of) {
      const f32 ratio = powerOf2((x - base) * scale_);
      sum += bitCast<u32>(fma(keeps(x) ? ratio : 0, kOne, kOne)) - bitCast<u32>(kOne);
    }
    return static_cast<f32>(reduceLanes<ChunkTile>(sum, [](u32 a, u32 b) { return a + b; })) * (1 / kOne);
  }

  /// The cumulative sums of `weightOf(chunk)`, from which a chunk can be drawn.
  template <class WeightOf>
  XL_FN auto chunksBy(WeightOf weightOf) const {
    return accumulate<kSummaries>(shared.cumulative, weightOf);
  }
  XL_FN auto chunkWeights() const {
    return chunksBy([this](u32 chunk) { return chunkWeight(chunk); });
  }

  /// Bounds the weight of the tokens that are better than this one. Those tokens include every chunk's
  /// maximum that is above `logit`, and they all lie in chunks whose maximum ranks no lower than the token.
  XL_FN WeightBounds weightAbove(f32 logit, u32 token) const {
    const auto ofChunk = [&, cutoff = entryOf(logit, token)](u32 chunk) {
      const WeightBounds own{weights().ofLogit(maxOf(chunk)), chunkWeight(chunk)};
      return WeightBounds{maxOf(chunk) > logit ? own.least : 0, mayPass(chunk, cutoff) ? own.most : 0};
    };
    const WeightBounds sums = reduceInLeaders<kSummaries>(
        shared.bounds, ofChunk, WeightBounds{},
        [](WeightBounds a, WeightBounds b) { return WeightBounds{a.least + b.least, a.most + b.most}; });
    return {sums.least, sums.most + errorOf(sums.most) - weights().ofLogit(logit)};
  }

  /// A token's weight on the scale of its chunk's maximum, or 0 if it fails `cutoff`.
  XL_FN u64 weightInChunk(u32 chunk, Entry cutoff, f32 x, u32 token) const {
    return x >= leastLogit(cutoff, token) ? weights().ofSum(powerOf2((x - maxOf(chunk)) * scale_)) : 0;
  }
  /// Draws one of the chunk's tokens that pass `cutoff`, in proportion to its probability.
  XL_FN u32 drawIn(u32 chunk, Entry cutoff, u64 bits) const {
    return drawBy(chunk, bits, [&](f32 x, u32 token) { return weightInChunk(chunk, cutoff, x, token); });
  }
  /// Draws one of the chunk's tokens, in proportion to `weightOf(logit, token)`.
  template <class WeightOf>
  XL_FN u32 drawBy(u32 chunk, u64 bits, WeightOf weightOf) const {
    const u32 first = chunk * kChunk;
    const auto weight = [&](u32 i) { return weightOf(logits[first + i], first + i); };
    return first + accumulate<kChunk>(shared.cumulative, weight).draw(bits);
  }

  /// The first token for which `matches(logit)` holds. There must be one, and a chunk's maximum must match
  /// whenever one of its logits does.
  template <class Matches>
  XL_FN u32 firstToken(Matches matches) const {
    const u32 start = kChunk * leastOf<kSummaries>(0, [&](u32 i) { return matches(maxOf(i)) ? i : ~0U; });
    return leastOf<kChunk>(1, [&](u32 i) { return matches(logits[start + i]) ? start + i : ~0U; });
  }

  /// The first token that `allowed` permits, whatever its logit, or 0 if there is none.
  XL_FN u32 firstAllowed() const {
    if constexpr (!kPresent<typename Spec::Allowed>) return 0;
    const u32 first = leastOf<Leaders::kThreads>(
        0, [&](u32 thread) { return logits.firstAllowed(thread, Leaders::kThreads); });
    return first < logits.length ? first : 0;
  }

  /// Calls `write(summary, block)` for each of the first `readers` blocks, since each has its own copy of the
  /// chunk's summary. The chunk's lanes divide those blocks among themselves.
  template <class ChunkTile, class Write>
  XL_FN void publish(u32 chunk, int readers, Write write) const {
    if (chunk >= chunks) return;
    XL_NO_UNROLL
    for (int block = ChunkTile::indexInRow(threadInTile<ChunkTile>()); block < lesser(readers, Tile::kBlocks);
         block += ChunkTile::kThreadsPerRow)
      write(summaries[chunk], block);
  }

 private:
  static constexpr bool kSendsToPeers = Tile::kBlocks > 1 && Spec::kSlices == 1;

  /// The chunks that a thread has in flight during the first read.
  template <int kRepeats, bool kPenalises>
  struct Pass {
    typename Logits<Spec>::template Loaded<Chunks, kPenalises> loaded[kRepeats];

    XL_FN void load(const Logits<Spec>& from, u32 first) {
      XL_UNROLL
      for (int i = 0; i < kRepeats; ++i)
        loaded[i] = from.template load<Chunks, kPenalises>(chunkOf(first, i));
    }
  };

  XL_FN static u32 chunkOf(u32 first, int repeat) {
    return first + repeat * Chunks::kRows + chunkInTile<Chunks>();
  }

  /// Summarises the chunks from `start` to `end`, of which `pass` has loaded the first.
  template <int kRepeats, bool kPenalises, class SeeRaw>
  XL_FN void readPasses(Pass<kRepeats, kPenalises>& pass, u32 start, u32 end, int readers,
                        SeeRaw seeRaw) const {
    constexpr u32 kPassChunks = kRepeats * Chunks::kRows;
    constexpr bool kIsOnePass = Spec::kPasses * Spec::kRepeats == kRepeats;
    XL_NO_UNROLL
    for (u32 first = start;;) {
      XL_UNROLL
      for (int i = 0; i < kRepeats; ++i) {
        if (i > 0 && !inAnyLane<Leaders>(chunkOf(first, i) < chunks)) break;
        const Values<Chunks> values = logits.valuesOf(
            pass.loaded[i], [&](const Values<Chunks>& raw) { seeRaw(chunkOf(first, i), raw); });
        // The next pass's chunk loads into the registers that have just become free.
        if (!kIsOnePass) {
          const u32 next = chunkOf(first + kPassChunks, i);
          pass.loaded[i] =
              logits.template load<Chunks, kPenalises>(Spec::kSlices == 1 || next < end ? next : chunks);
        }
        record(chunkOf(first, i), values, readers);
      }
      first += kPassChunks;
      if (kIsOnePass || first >= end) return;
    }
  }

  template <u32 kCount, class Value>
  XL_FN u32 leastOf(int scratch, Value value) const {
    return reduceInLeaders<kCount>(shared.firsts[scratch], value, ~0U,
                                   [](u32 a, u32 b) { return lesser(a, b); });
  }

  XL_FN static auto maxOperator() {
    return [](f32 a, f32 b) { return maxOrNan(a, b); };
  }

  f32 scale_ = 0;
  f32 rowMax_ = 0;
};

}  // namespace xl::sampling
