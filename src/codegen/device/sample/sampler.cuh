// A row's filters, and the draw from what they keep.
#pragma once

#include "best_tokens.cuh"
#include "descent.cuh"

namespace xl::sampling {

/// The distribution that a row's filters leave.
struct Distribution {
  Entry floor;
  /// The best token's probability.
  f32 peak;
  /// It is all on the token of `floor`, and nothing has been weighed.
  bool isCertain;
};

template <class Spec>
class Sampler {
  using Row = Survey<Spec>;
  using Tile = typename Spec::Tile;
  /// Until then, a token that the summaries refuse is simply drawn again.
  static constexpr u32 kBlindRounds = 3;

  struct Shared {
    typename Row::Shared survey;
    Rereader<Spec> rereader;
    RandomBits firstRoll;
    union {
      BestTokens<Spec> best;
      Descent<Spec> descent;
    };
  };
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();

 public:
  Row row;
  Rereader<Spec>& rereader = shared_.rereader;

  XL_FN Sampler(const Arguments& arguments, i64 index) : row(arguments, index, shared_.survey) {}

  /// Comes before `distribution`.
  XL_FN void read() {
    readFor([] { return Tile::kBlocks; });
  }
  /// Comes before `draw`. Returns whether this block is needed for it.
  XL_FN bool readToDraw(const Dice& dice) {
    return readFor([&] {
      // The last warp has the least to read.
      if (threadInBlock() == Tile::kThreads - 1) shared_.firstRoll = dice.roll(0);
      const Request<Spec>& request = row.request;
      const bool isPlain = !request.narrows() && !request.hasTopP();
      const bool isSorted = request.topK() > 0 && request.topK() <= kMostSorted;
      return request.isGreedy() || isPlain || isSorted ? 1 : Tile::kBlocks;
    });
  }
  /// Whether the row has a distribution to draw from: its settings are valid, it has no NaN, and some logit
  /// is above -inf.
  XL_FN bool isUsable() const { return isUsable_; }

  /// Finding where top-p ends takes several reads, so this draws first and then tests the token. If the
  /// nucleus ends before it, there is another draw, as a rule among the better tokens. Each draw, if kept,
  /// has the filtered distribution, and as the tokens get fewer the loop ends.
  XL_FN u32 draw(const Dice& dice) {
    if (isCertain()) return certainToken();
    auto [floor, sorted, wholeMass] = narrow();
    if (sorted > 0) {
      const auto list = weighList(sorted);
      const u64 mass = lastKept(list, sorted, wholeMass).through;
      return tokenOf(shared_.best.sorted[list.itemAt(uniformBelow(mass, shared_.firstRoll.first))]);
    }

    u64 nucleus = 0;
    u32 token = 0;
    bool hasRisen = row.request.narrows();
    XL_NO_UNROLL
    for (u32 round = 0;; ++round) {
      if (hasRisen) rereader.weigh(row, floor);
      const RandomBits bits = round == 0 ? shared_.firstRoll : dice.roll(round);
      const auto masses = row.masses();
      if (round == 0) nucleus = nucleusOf(masses.total(), wholeMass);
      const u64 mass = masses.total();
      const u32 chunk = mass > 0 ? masses.draw(bits.first) : 0;
      if (round > 0 && hasRisen && isLighter(floor, mass, nucleus)) return token;

      token = row.drawIn(chunk, floor, bits.second);
      if (!row.request.hasTopP()) return token;
      const f32 logit = row.logits[token];
      const Bounds before = row.massBefore(logit, token);
      if (before.most < nucleus) return token;
      hasRisen = before.least < nucleus || round >= kBlindRounds;
      if (hasRisen) floor = entryOf(logit, token) + 1;
    }
  }

  /// It keeps just the tokens that `draw` can give, and leaves their masses in the row.
  XL_FN Distribution distribution() {
    if (isCertain()) return {entryOf(0, certainToken()), 1, true};
    auto [floor, sorted, wholeMass] = narrow();
    if (sorted > 0) floor = shared_.best.sorted[lastKept(weighList(sorted), sorted, wholeMass).item];
    bool isLast = sorted > 0 || !row.request.hasTopP();
    XL_NO_UNROLL
    for (bool hasRisen = row.request.narrows();; hasRisen = isLast = true) {
      if (hasRisen) rereader.weigh(row, floor);
      const u64 mass = row.masses().total();
      if (isLast) return {floor, row.unit() / static_cast<f32>(mass), false};
      floor = shared_.descent.raise(row, rereader, floor, nucleusOf(mass, wholeMass),
                                    [&](Entry entry) { return row.weightOf(logitOf(entry)); });
    }
  }

  XL_FN f32 probabilityOf(const Distribution& distribution, f32 logit, u32 token) const {
    if (distribution.isCertain) return token == tokenOf(distribution.floor) ? 1 : 0;
    return Floor(distribution.floor).keeps(logit, token) ? row.ratioOf(logit) * distribution.peak : 0;
  }

 private:
  /// What min-p and top-k leave.
  struct Narrowed {
    Entry floor;
    /// If any, the sorted list has these tokens, and `floor` is only a bound.
    u32 sorted;
    /// Of the row before that, if top-p is measured on it.
    u64 wholeMass;
  };

  /// `countReaders()` is how many of the row's blocks go on.
  template <class CountReaders>
  XL_FN bool readFor(CountReaders countReaders) {
    int readers = 0;
    const auto meanwhile = [&] {
      row.pad();
      return readers = countReaders();
    };
    if constexpr (Spec::kSlices == 1) {
      row.stream(0, meanwhile);
    } else {
      meanwhile();
    }
    row.awaitSummaries(readers);
    if (static_cast<int>(blockInGrid() % Tile::kBlocks) >= readers) return false;
    isUsable_ = row.findGreatest();
    return true;
  }

  XL_FN bool isCertain() const {
    return !isUsable_ || row.request.isGreedy() || row.greatest() == highest<f32>();
  }
  /// A row that is not usable still gives a token that its masks permit, since an engine that does not look
  /// at the flag will feed that token to its grammar.
  XL_FN u32 certainToken() const {
    if (row.greatest() == lowest<f32>()) return row.firstAllowed();
    return row.firstToken([&](f32 x) { return isUsable_ ? x == row.greatest() : x != lowest<f32>(); });
  }

  XL_FN Narrowed narrow() {
    const u64 wholeMass = Spec::kJoint && row.request.hasTopP() ? row.masses().total() : 0;
    Entry floor = row.request.minPFloor(row.greatest());
    const u32 k = row.request.topK();
    if (k == 0) return {floor, 0, wholeMass};
    floor = greater(floor, shared_.best.boundFromChunks(row));
    if (k <= kMostSorted) return {floor, shared_.best.sort(row, rereader, floor), wholeMass};
    return {shared_.descent.raise(row, rereader, floor, k, [](Entry /*entry*/) { return u64{1}; }), 0,
            wholeMass};
  }

  XL_FN u64 nucleusOf(u64 narrowedMass, u64 wholeMass) const {
    return row.request.nucleusOf(Spec::kJoint ? wholeMass : narrowedMass);
  }

  XL_FN auto weighList(u32 sorted) const {
    return accumulate<kMostSorted>(row.shared.cumulative, [this, sorted](u32 place) {
      return place < sorted ? row.weightOf(logitOf(shared_.best.sorted[place])) : 0;
    });
  }

  template <class List>
  XL_FN Covering lastKept(const List& list, u32 sorted, u64 wholeMass) const {
    const u64 nucleus = nucleusOf(list.total(), wholeMass);
    return nucleus <= list.total() ? list.find(nucleus - 1) : Covering{sorted - 1, 0, list.total()};
  }

  /// Whether the tokens that reach `floor`, whose chunks have `mass`, weigh less than `nucleus`.
  XL_FN bool isLighter(Entry floor, u64 mass, u64 nucleus) const {
    if (mass == 0 || mass + row.errorOf(mass) < nucleus) return true;
    return mass < nucleus + row.errorOf(mass) && rereader.exactMass(row, floor) < nucleus;
  }

  bool isUsable_ = false;
};

}  // namespace xl::sampling
