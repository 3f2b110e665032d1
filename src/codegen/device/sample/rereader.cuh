// Reads again the chunks that reach a floor.
#pragma once

#include "survey.cuh"

namespace xl::sampling {

/// Lives in shared memory.
template <class Spec>
class Rereader {
  using Row = Survey<Spec>;
  using Tile = typename Spec::Tile;
  static constexpr u32 kMostListed = lesser<u32>(Row::kMostChunks, 2048);

 public:
  /// One block's teams.
  using Teams = typename Spec::RereadTile;

  /// For this block alone. No more chunks than the list holds may reach `floor`.
  XL_FN void listAll(const Row& row, Entry floor) {
    list(0, row.chunks, [&, kept = Floor(floor)](u32 chunk) { return row.reaches(chunk, kept); });
  }

  /// A source of the listed chunks' tokens, as histogram.cuh has them. It may leave out those below `floor`.
  XL_FN auto listedTokens(const Row& row, Entry floor) const {
    constexpr int kBatch = 8;
    const f32 least = logitOf(floor);  // As an init-capture, it crashes NVRTC 12.0.
    return [this, &row, least](auto visit) {
      forListedChunks(row, [&](u32 chunk, const Values<Teams>& values) {
        XL_UNROLL
        for (int first = 0; first < Teams::kColSlots; first += kBatch) {
          if (!(maxOfSlots<kBatch>([&](int i) { return values.of[first + i]; }) >= least)) continue;
          Entry entries[kBatch];
          XL_UNROLL
          for (int i = 0; i < kBatch; ++i)
            entries[i] = entryOf(values.of[first + i], tokenAt<Teams>(chunk, first + i));
          visit(entries);
        }
      });
    };
  }

  // All of the row's blocks share the reads below.

  /// Calls `visit(entry)` in one thread for each token from `low` to `high`.
  template <class Visit>
  XL_FN void forEachToken(const Row& row, Entry low, Entry high, Visit visit) {
    const f32 least = logitOf(low);
    const f32 most = high == ~Entry{0} ? highest<f32>() : logitOf(high);
    const auto visitChunk = [&](u32 chunk, const Values<Teams>& values) {
      // Few pass as a rule. Reading those again from the cache keeps `visit` out of the unrolled code.
      u32 passing = 0;
      XL_UNROLL
      for (int s = 0; s < Teams::kColSlots; ++s) {
        if (values.of[s] >= least && values.of[s] <= most) passing |= 1U << s;
      }
      // Lanes that left this loop apart could stay so: CUDA 13.0 does not always rejoin them after its
      // atomics.
      XL_NO_UNROLL
      for (; inAnyLane<typename Row::Crew>(passing != 0); passing &= passing - 1) {
        if (passing == 0) continue;
        const u32 token = tokenAt<Teams>(chunk, bitWidth(passing & -passing) - 1);
        if (const Entry entry = entryOf(row.logits[token], token); entry >= low && entry <= high)
          visit(entry);
      }
    };
    forOwnShare(row, low, [](u32 /*chunk*/) {}, [&] { forListedChunks(row, visitChunk); });
  }

  /// The sum of the tokens' own weights, which has no error.
  XL_FN u64 exactMass(const Row& row, Entry floor) {
    u64 sum[1] = {0};
    forEachToken(row, floor, ~Entry{0}, [&](Entry entry) { sum[0] += row.weightOf(logitOf(entry)); });
    combineInRow(sum, sums_, [](int /*r*/, u64 a, u64 b) { return a + b; });
    return sum[0];
  }

  /// Makes the masses those of the tokens that `floor` keeps.
  XL_FN void weigh(const Row& row, Entry floor) {
    const Floor kept(floor);
    const f32 aboveTies = logitOf(floorAbove(kept.logit));
    rewriteMasses(row, floor, [&](u32 chunk, Values<Teams>& values) {
      // Ties are kept in the earlier chunks and dropped in the later ones, so one comparison does.
      const u32 lastOfTies = kept.lastTie / Row::kChunk;
      if (chunk == lastOfTies) {
        XL_UNROLL
        for (int s = 0; s < Teams::kColSlots; ++s)
          values.of[s] = kept.keeps(values.of[s], tokenAt<Teams>(chunk, s)) ? values.of[s] : lowest<f32>();
      }
      const f32 least = chunk <= lastOfTies ? kept.logit : aboveTies;
      return row.massOf(values, row.topOf(lesser(chunk, row.chunks - 1)), [&](f32 x) { return x >= least; });
    });
  }

  /// Chunks that do not reach `floor` get 0. For the others, all of a team's lanes call `massOf(chunk,
  /// values)`.
  template <class MassOf>
  XL_FN void rewriteMasses(const Row& row, Entry floor, MassOf massOf) {
    syncRow<Tile>();
    forOwnShare(
        row, floor, [&](u32 chunk) { row.summaries[chunk].mass = 0; },
        [&] {
          forListedChunksAhead(row, [&](u32 chunk, Values<Teams>& values) {
            const f32 mass = massOf(chunk, values);
            row.template publish<Teams>(
                chunk, Tile::kBlocks, [&](Summary& own, int block) { inPeer<Tile>(own, block).mass = mass; });
          });
        });
    syncRow<Tile>();
  }

 private:
  template <class Wanted>
  XL_FN void list(u32 first, u32 end, Wanted wanted) {
    syncBlock();
    if (threadInBlock() == 0) count_ = 0;
    syncBlock();
    constexpr u32 kBatch = lesser<u32>(kMostListed / Teams::kThreads + 1, 8);
    XL_NO_UNROLL
    for (; first < end; first += kBatch * Teams::kThreads) {
      const auto chunkOf = [&](u32 i) { return first + i * Teams::kThreads + threadInBlock(); };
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

  /// Lists this block's share of the chunks that reach `floor`, a part at a time, and calls `read` for each
  /// part.
  template <class Passed, class Read>
  XL_FN void forOwnShare(const Row& row, Entry floor, Passed passOver, Read read) {
    XL_NO_UNROLL
    for (u32 first = 0; first < row.chunks; first += kMostListed) {
      list(first, lesser(first + kMostListed, row.chunks), [&, kept = Floor(floor)](u32 chunk) {
        const bool reaches = row.reaches(chunk, kept);
        if (!reaches) passOver(chunk);
        return reaches && chunk % Tile::kBlocks == blockInGrid() % Tile::kBlocks;
      });
      read();
    }
  }

  XL_FN static u32 firstTeamOfWarp() {
    return Teams::row(threadInBlock() & -(1 << Row::Crew::kLaneSteps), 0);
  }
  /// A warp's teams go in step, so some get a chunk past the row's end.
  XL_FN u32 chunkAt(const Row& row, u32 place, u32 count) const {
    return place < count ? u32{chunks_[place]} : row.chunks;
  }

  template <class Visit>
  XL_FN void forListedChunks(const Row& row, Visit visit) const {
    const u32 count = count_;
    XL_NO_UNROLL
    for (u32 done = 0; done + firstTeamOfWarp() < count; done += Teams::kRows) {
      const u32 chunk = chunkAt(row, done + teamOf<Teams>(), count);
      visit(chunk, row.logits.valuesOf(row.logits.template load<Teams>(chunk)));
    }
  }

  /// For a list that may be long: each chunk loads while the one before it is visited.
  template <class Visit>
  XL_FN void forListedChunksAhead(const Row& row, Visit visit) const {
    const u32 count = count_;
    if (firstTeamOfWarp() >= count) return;
    u32 next = chunkAt(row, teamOf<Teams>(), count);
    auto loaded = row.logits.template load<Teams>(next);
    XL_NO_UNROLL
    for (u32 done = 0; done + firstTeamOfWarp() < count; done += Teams::kRows) {
      const u32 chunk = next;
      Values<Teams> values = row.logits.valuesOf(loaded);
      next = chunkAt(row, done + Teams::kRows + teamOf<Teams>(), count);
      loaded = row.logits.template load<Teams>(next);
      visit(chunk, values);
    }
  }

  ReduceScratch<Tile, u64> sums_;
  u32 count_;
  If<(Row::kMostChunks >> 16 == 0), u16, u32> chunks_[kMostListed];
};

}  // namespace xl::sampling
