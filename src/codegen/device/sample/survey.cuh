// One read of a row keeps each chunk's greatest logit and mass. Those say which few chunks to read again.
//
// Masses are integers, so they add up alike in any order. Where a cluster may have to share a second read,
// each of its blocks gets all the summaries and takes the same decisions from them.
#pragma once

#include "crew.cuh"
#include "logits.cuh"
#include "request.cuh"

namespace xl::sampling {

struct alignas(8) Summary {
  f32 top;
  /// Of the tokens that were kept when it was last weighed, where `top` weighs 1.
  f32 mass;
};

/// What some tokens may weigh, as far as the summaries tell.
struct Bounds {
  u64 least;
  u64 most;
};

template <class Spec>
class Survey {
 public:
  using Tile = typename Spec::Tile;
  using Chunks = typename Spec::ChunkTile;  // The same layout, with each chunk as a row.
  using Crew = typename Spec::CrewTile;
  static constexpr u32 kChunk = Chunks::kCols;
  static constexpr u32 kMostChunks = greater<u32>((u32{Spec::kCols} + kChunk - 1) / kChunk, 1);

  /// With those of masked chunks after the row's own.
  static constexpr u32 kSummaries = Spec::kSummaries;

  /// Lives in shared memory.
  struct Shared {
    Summary summaries[Spec::kSlices > 1 ? 1 : kSummaries];
    CumulativeScratch<Crew> cumulative;
    ReduceScratch<Crew, f32> tops;
    ReduceScratch<Crew, Bounds> bounds;
  };

  const Logits<Spec> logits;
  const Request<Spec> request;
  const u32 chunks = (logits.length + kChunk - 1) / kChunk;
  Shared& shared;
  Summary* const summaries;

  XL_FN Survey(const Arguments& arguments, i64 row, Shared& memory)
      : logits(arguments, row),
        request(arguments, row, logits.length),
        shared(memory),
        summaries(Spec::kSlices > 1 ? static_cast<Summary*>(arguments.scratch) + row * kSummaries
                                    : memory.summaries) {}

  /// The first read, of one slice. `meanwhile()` runs once the first loads are on their way, and returns how
  /// many of the row's blocks need the summaries. Masses are left out if no filter will ask for them.
  template <class Meanwhile>
  XL_FN void stream(u32 slice, Meanwhile meanwhile) {
    constexpr u32 kPassChunks = Spec::kRepeats * Chunks::kRows;
    const u32 start = slice * Spec::kPasses * kPassChunks;
    const u32 end = lesser<u32>(start + Spec::kPasses * kPassChunks, chunks);
    const auto chunkOf = [](u32 first, int repeat) {
      return first + repeat * Chunks::kRows + teamOf<Chunks>();
    };
    typename Logits<Spec>::template Loaded<Chunks> loaded[Spec::kRepeats];
    const auto load = [&](u32 first) {
      XL_UNROLL
      for (int i = 0; i < Spec::kRepeats; ++i) loaded[i] = logits.template load<Chunks>(chunkOf(first, i));
    };
    load(start);
    if constexpr (Tile::kBlocks > 1) joinCluster();
    const int readers = meanwhile();
    scale_ = request.scale();
    if constexpr (Tile::kBlocks > 1) awaitCluster();
    XL_NO_UNROLL
    for (u32 first = start;; load(first)) {
      XL_UNROLL
      for (int i = 0; i < Spec::kRepeats; ++i) {
        if (i > 0 && !inAnyLane<Crew>(chunkOf(first, i) < chunks)) break;
        const Values<Chunks> values = logits.valuesOf(loaded[i]);
        const f32 top = reduceLanes<Chunks>(foldPairwise<Chunks::kColSlots>(values.of, higher()), higher());
        const Summary summary{
            top, request.needsWholeMass() ? massOf(values, top, [](f32 /*x*/) { return true; }) : 0};
        publish<Chunks>(chunkOf(first, i), readers, [&](Summary& own, int block) {
          if constexpr (kSendsToPeers) {
            sendToPeer(summary, own, block, 1);
          } else {
            inPeer<Tile>(own, block) = summary;
          }
        });
      }
      first += kPassChunks;
      if (Spec::kPasses == 1 || first >= end) return;
    }
  }

  /// Each block that is to decide does so for its own summaries.
  XL_FN void pad() const {
    XL_NO_UNROLL
    for (u32 chunk = chunks + threadInBlock(); chunk < kSummaries; chunk += Tile::kThreads)
      summaries[chunk] = {lowest<f32>(), 0};
  }

  /// A barrier, after which the first `readers` blocks have all the summaries.
  XL_FN void awaitSummaries(int readers) const {
    if constexpr (kSendsToPeers) {
      const bool isDue = threadInBlock() == 0 && static_cast<int>(blockInGrid() % Tile::kBlocks) < readers;
      awaitPeers(1, isDue ? chunks * sizeof(Summary) : 0);
    } else {
      syncRow<Tile>();
    }
  }

  /// Comes after the stream, the padding and that. Returns whether the row has a token to give.
  XL_FN bool findGreatest() {
    scale_ = request.scale();
    greatest_ = reduceInCrew<kSummaries>(
        shared.tops, [&](u32 chunk) { return topOf(chunk); }, lowest<f32>(), higher());
    return request.isValid() && greatest_ > lowest<f32>();
  }

  XL_FN f32 greatest() const { return greatest_; }
  XL_FN f32 topOf(u32 chunk) const { return summaries[chunk].top; }
  XL_FN bool reaches(u32 chunk, const Floor& floor) const {
    return floor.keeps(topOf(chunk), chunk * kChunk);
  }

  /// Beside the best token's.
  XL_FN f32 ratioOf(f32 x) const { return powerOf2((x - greatest_) * scale_); }
  XL_FN u64 weightOf(f32 x) const { return fixed(ratioOf(x)); }
  /// The best token weighs 2^40, unless the sum of a very long row would then overflow.
  XL_FN f32 unit() const { return bitCast<f32>((127 + 63 - greater(bitWidth(logits.length), 23)) << 23); }
  XL_FN u64 fixed(f32 ratio) const { return static_cast<u64>(ratio * unit()); }
  XL_FN u64 massOf(u32 chunk) const { return fixed(summaries[chunk].mass * ratioOf(topOf(chunk))); }
  /// How far a sum of chunks' masses may be from the sum of their tokens' weights.
  XL_FN u64 errorOf(u64 mass) const { return (mass >> 14) + logits.length; }

  /// A Summary's mass, from all of a team's lanes. Adding 2^23 leaves a term's 23 bits of fixed point in the
  /// float's fraction, with no conversion.
  template <class Teams, class Keeps>
  XL_FN f32 massOf(const Values<Teams>& values, f32 top, Keeps keeps) const {
    constexpr f32 kOne = 0x1p23F;
    const f32 base = top == lowest<f32>() ? 0 : top;
    u32 sum = 0;
    XL_UNROLL
    for (const f32 x : values.of) {
      const f32 ratio = powerOf2((x - base) * scale_);
      sum += bitCast<u32>(fma(keeps(x) ? ratio : 0, kOne, kOne)) - bitCast<u32>(kOne);
    }
    return static_cast<f32>(reduceLanes<Teams>(sum, [](u32 a, u32 b) { return a + b; })) * (1 / kOne);
  }

  /// Lays the chunks end to end, by `weightOf(chunk)`.
  template <class WeightOf>
  XL_FN auto chunksBy(WeightOf weightOf) const {
    return accumulate<kSummaries>(shared.cumulative, weightOf);
  }
  XL_FN auto masses() const {
    return chunksBy([this](u32 chunk) { return massOf(chunk); });
  }

  /// Of the tokens that are better than this one. They are among those of the chunks that reach it, and
  /// include the tops that are above it.
  XL_FN Bounds massBefore(f32 logit, u32 token) const {
    const auto ofChunk = [&, floor = Floor(logit, token)](u32 chunk) {
      const Bounds own{weightOf(topOf(chunk)), massOf(chunk)};
      return Bounds{topOf(chunk) > logit ? own.least : 0, reaches(chunk, floor) ? own.most : 0};
    };
    const Bounds sums = reduceInCrew<kSummaries>(shared.bounds, ofChunk, Bounds{}, [](Bounds a, Bounds b) {
      return Bounds{a.least + b.least, a.most + b.most};
    });
    return {sums.least, sums.most + errorOf(sums.most) - weightOf(logit)};
  }

  /// Draws one of the chunk's tokens that `floor` keeps.
  XL_FN u32 drawIn(u32 chunk, Entry floor, u64 bits) const {
    return drawBy(chunk, bits, [&, kept = Floor(floor), top = topOf(chunk)](f32 x, u32 token) {
      return kept.keeps(x, token) ? fixed(powerOf2((x - top) * scale_)) : 0;
    });
  }
  /// Draws one of the chunk's tokens by `weightOf(logit, token)`.
  template <class WeightOf>
  XL_FN u32 drawBy(u32 chunk, u64 bits, WeightOf weightOf) const {
    const u32 first = chunk * kChunk;
    const auto weight = [&](u32 i) { return weightOf(logits[first + i], first + i); };
    return first + accumulate<kChunk>(shared.cumulative, weight).draw(bits);
  }

  /// The first token whose logit `matches`. Some logit must, and so must the maximum of its chunk.
  template <class Matches>
  XL_FN u32 firstToken(Matches matches) const {
    const u32 chunk = chunksBy([&](u32 i) { return u64{matches(topOf(i))}; }).itemAt(0);
    return drawBy(chunk, 0, [&](f32 x, u32 /*token*/) { return u64{matches(x)}; });
  }

  /// The first token that `allowed` permits, whatever its logit, or 0 if there is none.
  XL_FN u32 firstAllowed() const {
    if constexpr (!kPresent<typename Spec::Allowed>) return 0;
    const u64 first = reduceInCrew<Crew::kThreads>(
        shared.cumulative.warpTotals,
        [&](u32 thread) { return u64{logits.firstAllowed(thread, Crew::kThreads)}; }, ~u64{0},
        [](u64 a, u64 b) { return lesser(a, b); });
    return first < logits.length ? static_cast<u32>(first) : 0;
  }

  /// A team's lanes share out the first `readers` blocks, each of which has its own copy of the summary.
  template <class Teams, class Write>
  XL_FN void publish(u32 chunk, int readers, Write write) const {
    if (chunk >= chunks) return;
    XL_NO_UNROLL
    for (int block = Teams::indexInRow(threadInTile<Teams>()); block < lesser(readers, Tile::kBlocks);
         block += Teams::kThreadsPerRow)
      write(summaries[chunk], block);
  }

 private:
  static constexpr bool kSendsToPeers = Tile::kBlocks > 1 && Spec::kSlices == 1;

  XL_FN static auto higher() {
    return [](f32 a, f32 b) { return maxOrNan(a, b); };
  }

  f32 scale_ = 0;
  f32 greatest_ = 0;
};

}  // namespace xl::sampling
