// A thread's elements as Entries, one pass at a time.
#pragma once

#include "winners.cuh"

namespace xl {

template <class Spec>
class Contenders {
  using Result = Winners<Spec>;
  using Ranking = typename Result::Ranking;
  using Real = typename Spec::Real;
  using Entry = typename Spec::Entry;
  using Sum = typename Result::Sum;

 public:
  static constexpr int kSlots = TileView<Spec>::kSlots;

  XL_FN Contenders(const Arguments& arguments, u32 tilesPerRow) : view(arguments, tilesPerRow) {}

  /// Comes before `forEachPass`, which then reads a single pass no more.
  XL_FN void start() {
    if (Spec::kPasses == 1) load();
  }

  template <class Visit>
  XL_FN void forEachPass(Visit visit) {
    XL_NO_UNROLL
    for (int pass = 0; pass < Spec::kPasses; ++pass) {
      view.moveTo(pass);
      if (Spec::kPasses > 1) load();
      visit(pass);
    }
  }

  XL_FN Decay<Real> decay(int r) const { return {scaleOf<Spec>(view.arguments, view.row(r))}; }
  /// This pass's part of the row's.
  XL_FN Sum sumOf(int r) const { return Result::sumOf(input_, r, decay(r)); }
  XL_FN Real scoreAt(int r, int s, const Sum& sum) const {
    return Result::scoreOf(input_(r, s), sum, decay(r));
  }

  /// Only biased softmax scores need the row's Sum.
  XL_FN typename Ranking::Key keyAt(int r, int s, const Sum& sum) const {
    return Result::keyOf(input_(r, s), [&] { return bias_(r, s); }, sum, decay(r));
  }

  /// 0 outside the row.
  XL_FN Entry at(int r, int s, const Sum& sum = {}) const {
    const Entry entry = Ranking::entryOf(keyAt(r, s, sum), view.col(r, s));
    return view.holds(r, s) ? entry : 0;
  }

  /// Ranks the `kChunk` slots from `s` on, which are consecutive columns, as their best in the first of
  /// those.
  template <int kChunk>
  XL_FN Entry chunkAt(int r, int s) const {
    const auto key = Ranking::keyOf(Result::template bestOf<kChunk>(input_, r, s));
    const Entry entry = Ranking::entryOf(key, view.col(r, s));
    return view.holds(r, s) ? entry : 0;
  }

  /// The source, as team.cuh has them, of a tile of one row. `entryAt(s)` gives each.
  template <class EntryAt>
  XL_FN auto sourceOf(EntryAt entryAt) {
    return [this, entryAt](auto visit) {
      forEachPass([&](int /*pass*/) {
        Entry entries[kSlots];
        XL_UNROLL
        for (int s = 0; s < kSlots; ++s) entries[s] = view.owns() ? entryAt(s) : 0;
        visit(entries);
      });
    };
  }

  TileView<Spec> view;

 private:
  XL_FN void load() {
    if constexpr (Spec::kScores == Scores::raw) {
      input_.load(view, Ranking::worst());
    } else {
      input_.load(view, lowest<typename Result::Element>());
    }
    bias_.load(view);
    endLoads();
  }

  Fragment<Spec, typename Spec::Input> input_;
  Fragment<Spec, typename Spec::Bias> bias_;
};

}  // namespace xl
