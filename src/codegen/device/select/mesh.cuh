// Which of a thread's slots pass a sieve's bound. Each element of a row is tested, so this compares values
// where it can, and makes no Entries.
#pragma once

#include "winners.cuh"

namespace xl {

/// Those pass that reach the bound, and perhaps the next few: a vector's ties go together. Each thread has
/// one row, and slots outside it hold the worst value.
template <class Spec>
class Mesh {
  using Entry = typename Spec::Entry;
  using Element = typename Spec::Input::Element;
  using Ranking = typename Winners<Spec>::Ranking;
  using Value = typename Ranking::Value;
  using Place = TileView<Spec>;
  using Col = typename Place::Col;
  using Input = Fragment<Spec, typename Spec::Input>;
  static constexpr int kBodyWords = (Place::kBodySlots + 31) / 32;
  static constexpr bool kHasPairs = kHalf<Element> && Spec::Input::kAccess > 1;

 public:
  /// Of 32 bits, one for each slot. The fringe has a word to itself.
  static constexpr int kWords = kBodyWords + (Place::kEdgeSlots > 0 ? 1 : 0);
  XL_FN static int wordOf(int s) { return s < Place::kBodySlots ? s / 32 : kBodyWords; }
  XL_FN static u32 bitOf(int s) { return 1U << (s < Place::kBodySlots ? s % 32 : s - Place::kBodySlots); }

  /// A bound below all Entries becomes the least of them, which has a value. Ties end with the body, so that
  /// no padding passes.
  XL_FN Mesh(const Place& view, Entry bound)
      : view_(view),
        bound_(greater(bound, Ranking::entryOf(Ranking::keyOf(widen(Ranking::worst())),
                                               greater<Col>(view.cols(), 1) - 1))),
        tied_(Ranking::valueOf(bound_)),
        better_(Ranking::valueAfter(bound_)),
        lastTie_(
            static_cast<Col>(lesser<i64>(Ranking::colOf(bound_), view.head[0] + view.bodyLength(0) - 1))) {}

  XL_FN u32 passing(const Input& input, int word) const {
    if (word == kBodyWords)
      return slotsWhere(word, [&](int s) { return view_.holds(0, s) & (entryOf(input, s) >= bound_); });
    if (!(Spec::kLargest ? better_ > tied_ : better_ < tied_)) return passingByEntries(word);
    if constexpr (kHasPairs) {
      return pairsPassing(input, 32 * word) | pairsPassing(input, 32 * word + 16) << 16;
    } else {
      return slotsWhere(word, [&](int s) {
        const Value least = takesTies(s) ? tied_ : better_;
        return Spec::kLargest ? !(input(0, s) < least) : input(0, s) <= least;
      });
    }
  }

 private:
  XL_FN Entry entryOf(const Input& input, int s) const {
    return Ranking::entryOf(Ranking::keyOf(input(0, s)), view_.col(0, s));
  }
  XL_FN bool takesTies(int s) const {
    return view_.distance(0, s - s % Place::kVector) <= lastTie_ - view_.col(0, 0);
  }

  template <class Test>
  XL_FN static u32 slotsWhere(int word, Test test) {
    const int first = word < kBodyWords ? 32 * word : Place::kBodySlots;
    const int end = word < kBodyWords ? Place::kBodySlots : Place::kSlots;
    u32 bits = 0;
    XL_UNROLL
    for (int bit = 0; bit < 32; ++bit) {
      if (first + bit < end && test(first + bit)) bits |= 1U << bit;
    }
    return bits;
  }

  /// For a bound at NaN or at the end of its type's range. It reads the elements again, which keeps it short.
  XL_FN u32 passingByEntries(int word) const {
    u32 bits = 0;
    XL_UNROLL_BY(2)
    for (int s = 32 * word; s < lesser(32 * word + 32, Place::kBodySlots); ++s) {
      const Entry entry = Winners<Spec>::entryAt(view_.arguments, view_.row(0), view_.col(0, s),
                                                 view_.hasRow(0) && view_.holds(0, s));
      if (entry >= bound_) bits |= bitOf(s);
    }
    return bits;
  }

  /// Of the 16 slots from `first` on.
  XL_FN u32 pairsPassing(const Input& input, int first) const {
    const u32 tied = roundPair(Element{}, tied_, tied_);
    const u32 better = roundPair(Element{}, better_, better_);
    u32 halves = 0;
    XL_UNROLL
    for (int bit = 0; bit < 16; bit += 2) {
      if (first + bit >= Place::kBodySlots) break;
      const u32 pair = input.pair(0, first + bit);
      const u32 least = takesTies(first + bit) ? tied : better;
      halves |= (Spec::kLargest ? pairsAtLeast<true>(Element{}, pair, least)
                                : pairsAtLeast<false>(Element{}, least, pair)) &
                0x20001U << bit;
    }
    return (halves | halves >> 16) & 0xffff;
  }

  const Place& view_;
  const Entry bound_;
  const Value tied_;
  const Value better_;
  const Col lastTie_;
};

}  // namespace xl
