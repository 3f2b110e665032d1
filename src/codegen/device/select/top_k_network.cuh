// Top-k for a small k, as a reduction whose state is a sorted list. It takes the same time on any data.
#pragma once

#include "best_list.cuh"
#include "winners.cuh"

namespace xl {

template <class Spec>
class NetworkTopK {
  using Tile = typename Spec::Tile;
  using Real = typename Spec::Real;
  using Entry = typename Spec::Entry;
  using Result = Winners<Spec>;
  using Ranking = typename Result::Ranking;
  using Sum = typename Result::Sum;
  using List = BestList<Entry, Spec::kK, Spec::kRunBits>;
  static constexpr int kRowSlots = Tile::kRowSlots;

  struct Shared {
    List lists[Tile::kRows];
    ReduceScratch<Tile, List> listParts;
    Sum sums[Result::kNeedsSum ? Tile::kRows : 1];
    ReduceScratch<Tile, If<Result::kNeedsSum, Sum, u8>> sumParts;
    Real scores[Spec::kRenormalizes ? Tile::kRows * Spec::kK : 1];
  };

 public:
  XL_FN explicit NetworkTopK(const Arguments& arguments) : arguments_(arguments), window_(arguments) {}

  XL_FN void run() {
    if (Spec::kPasses == 1) load();
    // A biased choice among softmax scores needs each row's sum first. Any other finds it on the way.
    constexpr bool kSumsFirst = Result::kNeedsSum && Result::kBiased;
    if constexpr (kSumsFirst) {
      forEachPass([&](int r, bool first) { addToSum(r, first); });
      finishSums();
    }
    List lists[kRowSlots] = {};
    forEachPass([&](int r, bool first) {
      if constexpr (Result::kNeedsSum && !kSumsFirst) addToSum(r, first);
      const List part = List::template of<Window<Spec>::kSlots>([&](int s) { return entryAt(r, s); });
      lists[r] = first ? part : List::merge(lists[r], part);
    });
    if constexpr (Result::kNeedsSum && !kSumsFirst) finishSums();
    allReduce<Tile>(lists, shared_.listParts,
                    [](int /*r*/, const List& a, const List& b) { return List::merge(a, b); });

    // Through shared memory, so that neighbouring threads write neighbouring results.
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      if (window_.leads(r)) shared_.lists[window_.rowInTile(r)] = lists[r];
    }
    syncBlock();
    if constexpr (Spec::kRenormalizes) {
      writeRenormalized();
    } else {
      forEachWinner([&](int r, int place, i64 row, Entry entry) {
        Result::write(arguments_, row, place, entry, sumOf(r));
      });
    }
  }

 private:
  XL_FN void load() {
    using Element = typename Result::Element;
    input_.load(window_, lowest<Element>());
    bias_.load(window_);
  }

  template <class Visit>
  XL_FN void forEachPass(Visit visit) {
    XL_NO_UNROLL
    for (int pass = 0; pass < Spec::kPasses; ++pass) {
      window_.moveTo(pass);
      if (Spec::kPasses > 1) load();
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) visit(r, pass == 0);
    }
  }

  template <class Visit>
  XL_FN void forEachWinner(Visit visit) const {
    const int count =
        static_cast<int>(lesser<i64>(arguments_.rows - window_.firstRow, Tile::kRows)) * Spec::kK;
    for (int i = threadInBlock(); i < count; i += Tile::kThreads) {
      const int r = i / Spec::kK;
      visit(r, i % Spec::kK, window_.firstRow + r, shared_.lists[r].entries[i % Spec::kK]);
    }
  }

  XL_FN Decay<Real> decay(int r) const { return {scaleOf<Spec>(arguments_, window_.row(r))}; }
  XL_FN Sum sumOf(int rowInTile) const { return Result::kNeedsSum ? shared_.sums[rowInTile] : Sum{}; }

  XL_FN void addToSum(int r, bool first) {
    const Sum part = Result::sumOf(input_, r, decay(r));
    sums_[r] = first ? part : Sum::combine(sums_[r], part, decay(r));
  }

  XL_FN void finishSums() {
    allReduce<Tile>(sums_, shared_.sumParts,
                    [&](int r, const Sum& a, const Sum& b) { return Sum::combine(a, b, decay(r)); });
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      if (!window_.leads(r)) continue;
      shared_.sums[window_.rowInTile(r)] = sums_[r];
      Result::writeLogSumExp(arguments_, window_.row(r), sums_[r]);
    }
  }

  XL_FN Entry entryAt(int r, int s) const {
    typename Ranking::Value value = input_(r, s);
    if constexpr (Result::kBiased)
      value = Result::quickScoreOf(value, sums_[r], decay(r)) + static_cast<Real>(bias_(r, s));
    return window_.holds(r, s) ? Ranking::entryOf(Ranking::keyOf(value), window_.col(r, s)) : 0;
  }

  XL_FN void writeRenormalized() const {
    forEachWinner([&](int r, int place, i64 row, Entry entry) {
      Sum sum = sumOf(r);
      if constexpr (Spec::kScores == Scores::softmax && !Result::kNeedsSum) {
        sum.max = Ranking::valueOf(shared_.lists[r].entries[0]);
      }
      shared_.scores[r * Spec::kK + place] = Result::scoreAt(arguments_, row, entry, sum);
      Result::writeIndex(arguments_, row, place, entry);
    });
    syncBlock();
    forEachWinner([&](int r, int place, i64 row, Entry /*entry*/) {
      using Output = typename Spec::Output;
      const Real* scores = shared_.scores + r * Spec::kK;
      const Real total =
          foldSlots<Spec::kK>([&](int i) { return scores[i]; }, [](Real a, Real b) { return a + b; });
      *addressOf<Output>(arguments_, row, place) =
          narrow<typename Output::Element>(total == 0 ? 0 : scores[place] / total);
    });
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  Window<Spec> window_;
  Fragment<Spec, typename Spec::Input> input_;
  Fragment<Spec, typename Spec::Bias> bias_;
  Sum sums_[kRowSlots] = {};
};

}  // namespace xl
