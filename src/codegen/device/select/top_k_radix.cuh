// Top-k for any k, by selection over the whole row. A k beyond shared memory is cut into batches of places,
// each of which a block of its own finds between two exact bounds.
#pragma once

#include "shortlist.cuh"

namespace xl {

template <class Spec>
class RadixTopK {
  using Tile = typename Spec::Tile;
  using Entry = typename Spec::Entry;
  using Result = Winners<Spec>;
  using Ranking = typename Result::Ranking;
  using Sum = typename Result::Sum;
  static constexpr u32 kBatches = (Spec::kK + Spec::kBatch - 1) / Spec::kBatch;

  struct Shared {
    Shortlist<Spec> shortlist;
    ReduceScratch<Tile, Sum> sumParts;
  };

 public:
  XL_FN explicit RadixTopK(const Arguments& arguments)
      : arguments_(arguments), window_(arguments, kBatches) {}

  XL_FN void run() {
    if (Spec::kPasses == 1) load();
    const Sum sum = sumRow();
    const u32 first = blockInGrid() % kBatches * Spec::kBatch;
    const u32 k = lesser<u32>(Spec::kBatch, Spec::kK - first);
    const auto length = static_cast<u32>(window_.length[0]);

    Entry ceiling = ~Entry{0};
    const auto source = [&](auto visit) {
      forEachPass([&] {
        Entry entries[Window<Spec>::kSlots];
        XL_UNROLL
        for (int s = 0; s < Window<Spec>::kSlots; ++s) {
          const Entry entry = Ranking::entryOf(Ranking::keyOf(input_(0, s)), window_.col(0, s));
          entries[s] = window_.owns() && window_.holds(0, s) && entry <= ceiling ? entry : 0;
        }
        visit(entries);
      });
    };

    auto& list = shared_.shortlist;
    u32 count = 0;
    if (first < length) {
      if (kBatches > 1 && first > 0) ceiling = list.selector.raise(source, first, first, 1) - 1;
      Entry bound = 1;
      count = list.selector.gather(source, k, Spec::kCandidates, bound, list.candidates,
                                   length - first <= Spec::kCandidates);
    }
    list.finish(arguments_, window_.firstRow, first, k, count, sum);
  }

 private:
  XL_FN void load() { input_.load(window_, lowest<typename Result::Element>()); }

  template <class Visit>
  XL_FN void forEachPass(Visit visit) {
    XL_NO_UNROLL
    for (int pass = 0; pass < Spec::kPasses; ++pass) {
      window_.moveTo(pass);
      if (Spec::kPasses > 1) load();
      visit();
    }
  }

  XL_FN Sum sumRow() {
    Sum sum[1] = {Sum::none()};
    if constexpr (Result::kNeedsSum) {
      const Decay<typename Spec::Real> decay{scaleOf<Spec>(arguments_, window_.firstRow)};
      const auto combine = [&](int /*r*/, const Sum& a, const Sum& b) { return Sum::combine(a, b, decay); };
      forEachPass([&] { sum[0] = combine(0, sum[0], Result::sumOf(input_, 0, decay)); });
      allReduce<Tile>(sum, shared_.sumParts, combine);
    }
    return sum[0];
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  Window<Spec> window_;
  Fragment<Spec, typename Spec::Input> input_;
};

}  // namespace xl
