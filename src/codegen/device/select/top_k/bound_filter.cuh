// Tests which of a thread's slots reach the bound of the sieve strategy.
//
// The sieve tests every element of the row, so the filter avoids making Entries and compares values instead.
// If the bound is the value 7 at column 100, then an element up to column 100 must be at least 7, and a later
// element must be at least the next value after 7.
//
// That choice is made once for each vector. A 7 at column 101 therefore also passes if it shares a vector
// with column 100. Such ties are the very next Entries below the bound, so whatever passes is still the best
// n of the row for some n, which is all that the sieve needs.
#pragma once

#include "top_k_io.cuh"

namespace xl {

/// Each thread must have one row, and slots outside the row must hold the worst value.
template <class Spec>
class BoundFilter {
  using Entry = typename Spec::Entry;
  using Element = typename Spec::Input::Element;
  using Ranking = typename TopKIo<Spec>::Ranking;
  using Value = typename Ranking::Value;
  using View = TileView<Spec>;
  using Col = typename View::Col;
  using Input = Fragment<Spec, typename Spec::Input>;
  static constexpr int kBodyWords = (View::kBodySlots + 31) / 32;
  static constexpr bool kHasPairs = kHalf<Element> && Spec::Input::kAccess > 1;

 public:
  /// The results are masks of 32 bits, with one bit for each slot. The edge elements have their own word.
  static constexpr int kWords = kBodyWords + (View::kEdgeSlots > 0 ? 1 : 0);
  XL_FN static int wordOf(int s) { return s < View::kBodySlots ? s / 32 : kBodyWords; }
  XL_FN static u32 bitOf(int s) { return 1U << (s < View::kBodySlots ? s % 32 : s - View::kBodySlots); }

  /// A bound below every possible Entry is raised to the least possible one, so that it stands for a value.
  /// Ties stop passing at the end of the body, so that the padding beyond it never passes.
  XL_FN BoundFilter(const View& view, Entry bound)
      : view_(view),
        bound_(greater(bound, Ranking::entryOf(Ranking::keyOf(widen(Ranking::worst())),
                                               greater<Col>(view.cols(), 1) - 1))),
        tied_(Ranking::valueOf(bound_)),
        better_(Ranking::valueAfter(bound_)),
        lastTie_(
            static_cast<Col>(lesser<i64>(Ranking::colOf(bound_), view.head[0] + view.bodyLength(0) - 1))) {}

  /// Returns one word of the mask of the slots that pass.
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
  /// Returns whether the vector that has slot `s` starts at or before the last column at which a tie passes.
  XL_FN bool takesTies(int s) const {
    return view_.distance(0, s - s % View::kVector) <= lastTie_ - view_.col(0, 0);
  }

  template <class Test>
  XL_FN static u32 slotsWhere(int word, Test test) {
    const int first = word < kBodyWords ? 32 * word : View::kBodySlots;
    const int end = word < kBodyWords ? View::kBodySlots : View::kSlots;
    u32 bits = 0;
    XL_UNROLL
    for (int bit = 0; bit < 32; ++bit) {
      if (first + bit < end && test(first + bit)) bits |= 1U << bit;
    }
    return bits;
  }

  /// The slow path, for a bound that is NaN or at the end of its type's range, where comparing values does
  /// not work. It loads the elements again, so that its loop need not be unrolled.
  XL_FN u32 passingByEntries(int word) const {
    u32 bits = 0;
    XL_UNROLL_BY(2)
    for (int s = 32 * word; s < lesser(32 * word + 32, View::kBodySlots); ++s) {
      const Entry entry = TopKIo<Spec>::entryAt(view_.arguments, view_.row(0), view_.col(0, s),
                                                view_.hasRow(0) && view_.holds(0, s));
      if (entry >= bound_) bits |= bitOf(s);
    }
    return bits;
  }

  /// Tests the 16 slots from `first` on, comparing two 16-bit floats with each instruction.
  XL_FN u32 pairsPassing(const Input& input, int first) const {
    const u32 tied = roundPair(Element{}, tied_, tied_);
    const u32 better = roundPair(Element{}, better_, better_);
    u32 halves = 0;
    XL_UNROLL
    for (int bit = 0; bit < 16; bit += 2) {
      if (first + bit >= View::kBodySlots) break;
      const u32 pair = input.pair(0, first + bit);
      const u32 least = takesTies(first + bit) ? tied : better;
      halves |= (Spec::kLargest ? pairsAtLeast<true>(Element{}, pair, least)
                                : pairsAtLeast<false>(Element{}, least, pair)) &
                0x20001U << bit;
    }
    return (halves | halves >> 16) & 0xffff;
  }

  const View& view_;
  const Entry bound_;
  const Value tied_;
  const Value better_;
  const Col lastTie_;
};

}  // namespace xl
