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

  struct Shared {
    typename Row::Shared survey;
    BestTokens<Spec> best;
    Descent<Spec> descent;
  };
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();

 public:
  Row row;

  XL_FN Sampler(const Arguments& arguments, i64 index) : row(arguments, index, shared_.survey) {}

  /// Comes first. Returns whether the row has a token to give; if not, it gives token 0.
  XL_FN bool read() {
    shared_.best.clear();
    if constexpr (Spec::kSlices == 1) row.stream(0);
    return isUsable_ = row.findBest();
  }

  /// Finding where top-p ends takes several reads, so this draws first and then tests the token. If the
  /// nucleus ends before it, the next draw is among the better tokens. Each draw, if kept, has the filtered
  /// distribution, and as each leaves fewer tokens the loop ends.
  XL_FN u32 draw(const Dice& dice) {
    if (isCertain()) return certainToken();
    auto [floor, listed, wholeMass] = narrow();
    if (listed > 0) {
      const auto list = weighList(listed);
      const u64 mass = lastKept(list, listed, wholeMass).through;
      return tokenOf(shared_.best.sorted[list.find(uniformBelow(mass, dice.roll(0).first)).item]);
    }

    u64 nucleus = 0;
    u32 token = 0;
    XL_NO_UNROLL
    for (u32 round = 0;; ++round) {
      if (round > 0 || row.request.narrows()) row.weigh(floor);
      const RandomBits bits = dice.roll(round);
      const auto masses = row.masses(floor);
      if (round == 0) nucleus = nucleusOf(masses.total(), wholeMass);
      if (round > 0 && isLighter(floor, masses.total(), nucleus)) return token;

      token = row.drawIn(masses.draw(bits.first), floor, bits.second);
      if (!row.request.hasTopP()) return token;
      // The chunks that reach the token hold all that is better. Mostly even they weigh too little.
      const f32 logit = row.logits[token];
      const u64 reaching = row.massReaching(entryOf(logit, token));
      if (reaching + row.errorOf(reaching) - row.weightOf(logit) < nucleus) return token;
      floor = entryOf(logit, token) + 1;
    }
  }

  /// It keeps just the tokens that `draw` can give, and leaves their masses in the row.
  XL_FN Distribution distribution() {
    if (isCertain()) return {entryOf(0, certainToken()), 1, true};
    auto [floor, listed, wholeMass] = narrow();
    if (listed > 0) floor = shared_.best.sorted[lastKept(weighList(listed), listed, wholeMass).item];
    XL_NO_UNROLL
    for (bool isLast = listed > 0 || !row.request.hasTopP(), isStale = row.request.narrows();;
         isLast = isStale = true) {
      if (isStale) row.weigh(floor);
      const u64 mass = row.massReaching(floor);
      if (isLast) return {floor, row.unit() / static_cast<f32>(mass), false};
      floor = shared_.descent.raise(row, floor, nucleusOf(mass, wholeMass),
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
    u32 listed;
    /// Of the row before that, if top-p is measured on it.
    u64 wholeMass;
  };

  XL_FN bool isCertain() const {
    return !isUsable_ || row.request.isGreedy || row.greatest() == highest<f32>();
  }
  XL_FN u32 certainToken() const { return isUsable_ ? row.bestToken() : 0; }

  XL_FN Narrowed narrow() {
    const u64 wholeMass =
        Spec::kJoint && row.request.hasTopP() ? row.massReaching(floorAbove(lowest<f32>())) : 0;
    Entry floor = row.request.minPFloor(row.greatest());
    const u32 k = row.request.topK;
    if (k == 0) return {floor, 0, wholeMass};

    floor = greater(floor, shared_.best.boundFromChunks(row));
    XL_NO_UNROLL
    for (bool needsExact = k > kMostListed;; needsExact = true) {
      if (needsExact) {
        floor = shared_.descent.raise(row, floor, k, [](Entry /*entry*/) { return u64{1}; });
        if (k > kMostListed) return {floor, 0, wholeMass};
        shared_.best.clear();
        Row::sync();
      }
      if (shared_.best.gather(row, floor)) return {floor, shared_.best.sort(k), wholeMass};
    }
  }

  XL_FN u64 nucleusOf(u64 narrowedMass, u64 wholeMass) const {
    return row.request.nucleusOf(Spec::kJoint ? wholeMass : narrowedMass);
  }

  XL_FN auto weighList(u32 listed) const {
    return accumulate<kMostListed>(row.cumulativeScratch(), listed, [this](u32 place) {
      return row.weightOf(logitOf(shared_.best.sorted[place]));
    });
  }

  template <class List>
  XL_FN Covering lastKept(const List& list, u32 listed, u64 wholeMass) const {
    const u64 nucleus = nucleusOf(list.total(), wholeMass);
    return nucleus <= list.total() ? list.find(nucleus - 1) : Covering{listed - 1, 0, list.total()};
  }

  /// Whether the tokens that reach `floor`, whose chunks have `mass`, weigh less than `nucleus`.
  XL_FN bool isLighter(Entry floor, u64 mass, u64 nucleus) const {
    if (mass == 0 || mass + row.errorOf(mass) < nucleus) return true;
    return mass < nucleus + row.errorOf(mass) && row.exactMass(floor) < nucleus;
  }

  bool isUsable_ = false;
};

}  // namespace xl::sampling
