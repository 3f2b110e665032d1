// Loads a thread's elements one pass at a time, and turns them into Entries. As in TileView, `r` is a row
// slot and `s` is a slot.
#pragma once

#include "top_k_io.cuh"

namespace xl {

template <class Spec>
class EntryLoader {
  using Io = TopKIo<Spec>;
  using Ranking = typename Io::Ranking;
  using Real = typename Spec::Real;
  using Entry = typename Spec::Entry;
  using Sum = typename Io::Sum;

 public:
  static constexpr int kSlots = TileView<Spec>::kSlots;

  XL_FN EntryLoader(const Arguments& arguments, u32 tilesPerRow) : view(arguments, tilesPerRow) {}

  /// Must be called before `forEachPass`. A row that takes one pass is loaded here and stays in registers,
  /// however often it is visited.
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
  /// Returns this thread's part of the row's sum of exponentials, for the current pass.
  XL_FN Sum sumOf(int r) const { return Io::sumOf(input_, r, decay(r)); }
  XL_FN Real scoreAt(int r, int s, const Sum& sum) const { return Io::scoreOf(input_(r, s), sum, decay(r)); }

  /// `sum` is the whole row's, and is used only for softmax scores with a bias.
  XL_FN typename Ranking::Key keyAt(int r, int s, const Sum& sum) const {
    return Io::keyOf(input_(r, s), [&] { return bias_(r, s); }, sum, decay(r));
  }

  /// Returns a slot's Entry, or 0 if the slot is outside the row.
  XL_FN Entry at(int r, int s, const Sum& sum = {}) const {
    const Entry entry = Ranking::entryOf(keyAt(r, s, sum), view.col(r, s));
    return view.holds(r, s) ? entry : 0;
  }

  /// Returns the Entry of the chunk in the `kChunk` slots from `s` on, which must be consecutive columns. It
  /// has the Key of the chunk's best element, and the chunk's first column.
  template <int kChunk>
  XL_FN Entry chunkAt(int r, int s) const {
    const auto key = Ranking::keyOf(Io::template bestOf<kChunk>(input_, r, s));
    const Entry entry = Ranking::entryOf(key, view.col(r, s));
    return view.holds(r, s) ? entry : 0;
  }

  /// Returns a source (see team.cuh) that gives `entryAt(s)` for every slot of every pass. The tile must have
  /// one row.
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
      input_.load(view, lowest<typename Io::Element>());
    }
    bias_.load(view);
    endLoads();
  }

  Fragment<Spec, typename Spec::Input> input_;
  Fragment<Spec, typename Spec::Bias> bias_;
};

}  // namespace xl
