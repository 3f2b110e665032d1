// One read of a row keeps each chunk's greatest logit and mass. Those say which few chunks to read again.
//
// Masses are integers, so they add up alike in any order. Each block of a cluster has all the summaries and
// takes the same decisions from them; the blocks share only the reading.
#pragma once

#include "cumulative.cuh"
#include "logits.cuh"
#include "request.cuh"

namespace xl::sampling {

struct alignas(8) Summary {
  f32 top;
  /// Of the tokens that the last floor kept, where `top` weighs 1.
  f32 mass;
};

template <class Spec>
class Survey {
 public:
  using Tile = typename Spec::Tile;
  using Chunks = typename Spec::ChunkTile;  // The same layout, with each chunk as a row.
  using Block = typename Spec::BlockTile;
  using Values = typename Logits<Spec>::Values;
  static constexpr u32 kChunk = Chunks::kCols;
  static constexpr u32 kMostChunks = greater<u32>((u32{Spec::kCols} + kChunk - 1) / kChunk, 1);
  static constexpr int kSlots = Logits<Spec>::kSlots;

  /// Lives in shared memory.
  struct Shared {
    Summary summaries[Spec::kSlices > 1 ? 1 : kMostChunks];
    CumulativeScratch<Block> cumulative;
    ReduceScratch<Block, Greatest<Entry, 1>> bestParts;
    ReduceScratch<Block, u64> blockSums;
    ReduceScratch<Tile, u64> tileSums;
  };

  const Logits<Spec> logits;
  const Request<Spec> request;
  const u32 chunks = (logits.length + kChunk - 1) / kChunk;

  XL_FN Survey(const Arguments& arguments, i64 row, Shared& shared)
      : logits(arguments, row),
        request(arguments, row, logits.length),
        shared_(shared),
        summaries_(Spec::kSlices > 1 ? static_cast<Summary*>(arguments.scratch) + row * kMostChunks
                                     : shared.summaries) {}

  /// The first read, of one slice. Masses are left out if no filter will ask for them.
  XL_FN void stream(u32 slice) const {
    if constexpr (Tile::kBlocks > 1) joinCluster();
    XL_NO_UNROLL
    for (u32 pass = 0; pass < Spec::kPasses; ++pass) {
      const u32 first = (slice * Spec::kPasses + pass) * Spec::kRepeats * Chunks::kRows;
      if ((Spec::kEndsAtLength || Spec::kBounded) && pass > 0 && first >= chunks) break;
      const auto chunkOf = [&](int repeat) { return first + repeat * Chunks::kRows + team(); };
      typename Logits<Spec>::Loaded loaded[Spec::kRepeats];
      XL_UNROLL
      for (int i = 0; i < Spec::kRepeats; ++i) loaded[i] = logits.load(chunkOf(i));
      if constexpr (Tile::kBlocks > 1) {
        if (pass == 0) awaitCluster();
      }
      XL_UNROLL
      for (int i = 0; i < Spec::kRepeats; ++i) {
        if (i > 0 && !inAnyLane(chunkOf(i) < chunks)) break;
        const Values values = logits.valuesOf(loaded[i]);
        const f32 top = reduceLanes<Chunks>(foldPairwise<kSlots>(values.of, higher()), higher());
        publish(chunkOf(i), {top, request.needsWholeMass() ? massOf(values, top, everyToken()) : 0});
      }
    }
  }

  /// Comes after the stream. Returns whether the row has a token to give.
  XL_FN bool findBest() {
    sync();
    Greatest<Entry, 1> best[1] = {};
    forEachSummary([&](u32 chunk, Summary summary) {
      best[0].values[0] = greater(best[0].values[0], entryOf(summary.top, chunk));
    });
    allReduce<Block>(best, shared_.bestParts, best[0].combiner());
    greatest_ = logitOf(best[0].values[0]);
    bestChunk_ = tokenOf(best[0].values[0]);
    return request.isValid && chunks > 0 && greatest_ > lowest<f32>();
  }

  XL_FN f32 greatest() const { return greatest_; }
  XL_FN f32 topOf(u32 chunk) const { return summaries_[chunk].top; }
  XL_FN u32 bestToken() const {
    return drawBy(bestChunk_, 0, [&](f32 x, u32 /*token*/) { return u64{x == greatest_}; });
  }

  /// Beside the best token's.
  XL_FN f32 ratioOf(f32 x) const { return powerOf2((x - greatest_) * request.scale); }
  XL_FN u64 weightOf(f32 x) const { return fixed(ratioOf(x)); }
  /// The best token weighs 2^40, unless the sum of a very long row would then overflow.
  XL_FN f32 unit() const { return bitCast<f32>((127 + 63 - greater(bitWidth(logits.length), 23)) << 23); }
  XL_FN u64 fixed(f32 ratio) const { return static_cast<u64>(ratio * unit()); }
  /// How far a sum of chunks' masses may be from the sum of their tokens' weights.
  XL_FN u64 errorOf(u64 mass) const { return (mass >> 14) + logits.length; }

  /// Makes the masses those of the tokens that `floor` keeps.
  XL_FN void weigh(Entry floor) const {
    rewriteMasses(floor, [&, kept = Floor(floor)](u32 chunk, const Values& values, f32 top) {
      return massOf(values, top, [&](int s) { return kept.keeps(values.of[s], tokenAt<Chunks>(chunk, s)); });
    });
  }

  /// Of the chunks that reach `floor`. All of a team's lanes call `massOf(chunk, values, top)` together.
  template <class MassOf>
  XL_FN void rewriteMasses(Entry floor, MassOf massOf) const {
    sync();
    sweep(floor, [&](u32 chunk, const Values& values) {
      const f32 top = topOf(lesser(chunk, chunks - 1));
      const f32 mass = massOf(chunk, values, top);
      forOwnBlocks(chunk, [&](Summary& summary) { summary.mass = mass; });
    });
    sync();
  }

  /// Lays the masses of the chunks that reach `floor` end to end.
  XL_FN auto masses(Entry floor) const {
    return accumulate(floor, [this](Summary summary) { return massOf(summary); });
  }
  template <class MassOf>
  XL_FN auto accumulate(Entry floor, MassOf massOf) const {
    return xl::accumulate<kMostChunks>(shared_.cumulative, chunks,
                                       [this, massOf, kept = Floor(floor)](u32 chunk) {
                                         const Summary summary = summaries_[chunk];
                                         const u64 mass = massOf(summary);
                                         return kept.keeps(summary.top, chunk * kChunk) ? mass : 0;
                                       });
  }

  /// Their total alone. It has some tokens below the floor, if those were kept when last weighed.
  XL_FN u64 massReaching(Entry floor) const {
    u64 sum[1] = {0};
    forEachSummary([&, kept = Floor(floor)](u32 chunk, Summary summary) {
      const u64 mass = massOf(summary);
      sum[0] += kept.keeps(summary.top, chunk * kChunk) ? mass : 0;
    });
    syncBlock();
    allReduce<Block>(sum, shared_.blockSums, adder());
    return sum[0];
  }

  /// The sum of the tokens' own weights, which has no error but takes a read.
  XL_FN u64 exactMass(Entry floor) const {
    u64 sum[1] = {0};
    forEachToken(floor, ~Entry{0}, [&](Entry entry) { sum[0] += weightOf(logitOf(entry)); });
    combineInRow(sum, shared_.tileSums, adder());
    return sum[0];
  }

  /// Draws one of the chunk's tokens that `floor` keeps.
  XL_FN u32 drawIn(u32 chunk, Entry floor, u64 bits) const {
    return drawBy(chunk, bits, [&, kept = Floor(floor), top = topOf(chunk)](f32 x, u32 token) {
      return kept.keeps(x, token) ? fixed(powerOf2((x - top) * request.scale)) : 0;
    });
  }
  /// Draws one of the chunk's tokens by `weightOf(logit, token)`.
  template <class WeightOf>
  XL_FN u32 drawBy(u32 chunk, u64 bits, WeightOf weightOf) const {
    const u32 first = chunk * kChunk;
    const auto weight = [&](u32 i) { return weightOf(logits[first + i], first + i); };
    return first + xl::accumulate<kChunk>(shared_.cumulative, kChunk, weight).draw(bits);
  }

  /// Calls `visit(entry)` in one thread of the row for each token from `low` to `high`.
  template <class Visit>
  XL_FN void forEachToken(Entry low, Entry high, Visit visit) const {
    const f32 least = logitOf(low);
    const f32 most = logitOf(lesser(high, entryOf(greatest_, 0)));
    sweep(low, [&](u32 chunk, const Values& values) {
      // Few pass as a rule. Reading those again from the cache keeps `visit` out of the unrolled code.
      Unsigned<kSlots <= 32 ? 4 : 8> passing = 0;
      XL_UNROLL
      for (int s = 0; s < kSlots; ++s)
        passing |= decltype(passing){values.of[s] >= least && values.of[s] <= most} << s;
      XL_NO_UNROLL
      while (passing != 0) {
        const int s = bitWidth(passing) - 1;
        passing ^= decltype(passing){1} << s;
        const u32 token = tokenAt<Chunks>(chunk, s);
        if (const Entry entry = entryOf(logits[token], token); entry >= low && entry <= high) visit(entry);
      }
    });
  }

  /// Calls `visit(chunk, values)` for each chunk that reaches `floor`. A warp's teams go in step, so some get
  /// a chunk past the row's end.
  template <class Visit>
  XL_FN void sweep(Entry floor, Visit visit) const {
    XL_NO_UNROLL
    for (u32 chunk = team();; chunk += Chunks::kRows) {
      while (chunk < chunks && entryOf(topOf(chunk), chunk * kChunk) < floor) chunk += Chunks::kRows;
      if (!inAnyLane(chunk < chunks)) return;
      chunk = lesser(chunk, chunks);
      visit(chunk, logits.valuesOf(logits.load(chunk)));
    }
  }

  /// Over the block: each thread gets some.
  template <class Visit>
  XL_FN void forEachSummary(Visit visit) const {
    constexpr u32 kShare = (kMostChunks + Block::kThreads - 1) / Block::kThreads;
    constexpr int kUnroll = kShare <= 8 ? kShare : 4;
    XL_UNROLL_BY(kUnroll)
    for (u32 i = 0; i < kShare; ++i) {
      if (const u32 chunk = i * Block::kThreads + threadInBlock(); chunk < chunks)
        visit(chunk, summaries_[chunk]);
    }
  }

  template <class State, class Combine>
  XL_FN static void combineInRow(State (&state)[1], ReduceScratch<Tile, State>& scratch, Combine combine) {
    syncBlock();
    prepareAllReduce<Tile>();
    allReduce<Tile>(state, scratch, combine);
  }

  XL_FN static void sync() {
    if constexpr (Tile::kBlocks > 1) {
      syncCluster();
    } else {
      syncBlock();
    }
  }

  /// `shared` as another of the row's blocks has it.
  template <class T>
  XL_FN static T& inPeer(T& shared, int block) {
    if constexpr (Tile::kBlocks > 1) return *static_cast<T*>(inBlock(&shared, block));
    return shared;
  }

  XL_FN static u32 team() { return Chunks::row(threadInTile<Tile>(), 0); }
  XL_FN CumulativeScratch<Block>& cumulativeScratch() const { return shared_.cumulative; }

 private:
  XL_FN static auto higher() {
    return [](f32 a, f32 b) { return maxOrNan(a, b); };
  }
  XL_FN static auto adder() {
    return [](int /*r*/, u64 a, u64 b) { return a + b; };
  }
  XL_FN static auto everyToken() {
    return [](int /*s*/) { return true; };
  }
  XL_FN static bool inAnyLane(bool holds) { return maxOfLanes<Block, Block::kLaneSteps>(u32{holds}) != 0; }

  XL_FN u64 massOf(Summary summary) const { return fixed(summary.mass * ratioOf(summary.top)); }

  /// Adding 2^23 leaves a term's 23 bits of fixed point in the float's fraction, with no conversion.
  template <class Keeps>
  XL_FN f32 massOf(const Values& values, f32 top, Keeps keeps) const {
    constexpr f32 kOne = 0x1p23F;
    const f32 base = top == lowest<f32>() ? 0 : top;
    u32 sum = 0;
    XL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      const f32 ratio = powerOf2((values.of[s] - base) * request.scale);
      sum += bitCast<u32>(fma(keeps(s) ? ratio : 0, kOne, kOne)) - bitCast<u32>(kOne);
    }
    return static_cast<f32>(reduceLanes<Chunks>(sum, [](u32 a, u32 b) { return a + b; })) * (1 / kOne);
  }

  XL_FN void publish(u32 chunk, Summary summary) const {
    forOwnBlocks(chunk, [&](Summary& theirs) { theirs = summary; });
  }

  /// A team's lanes share out the blocks, each of which has its own copy of the chunk's summary.
  template <class Write>
  XL_FN void forOwnBlocks(u32 chunk, Write write) const {
    XL_UNROLL
    for (int first = 0; first < Tile::kBlocks; first += Chunks::kRanks) {
      const int block = first + Chunks::rank(threadInTile<Tile>());
      if (chunk < chunks && block < Tile::kBlocks) write(inPeer(summaries_[chunk], block));
    }
  }

  Shared& shared_;
  Summary* const summaries_;
  f32 greatest_ = 0;
  u32 bestChunk_ = 0;
};

}  // namespace xl::sampling
