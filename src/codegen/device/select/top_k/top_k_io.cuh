// The input and output that all of top-k's strategies share: how an element becomes an Entry, and how a
// winning Entry becomes a value or score and an index. All of top-k's options act here, so the strategies
// only select.
#pragma once

#include "../../tile/all_reduce.cuh"
#include "../../tile/exp_sum.cuh"
#include "../../tile/fragment.cuh"
#include "../order.cuh"
#include "top_k_spec.cuh"

namespace xl {

/// Returns the factor by which a row's logits are multiplied.
template <class Spec>
XL_FN typename Spec::Real scaleOf(const Arguments& arguments, i64 row) {
  using Real = typename Spec::Real;
  const auto scale = static_cast<Real>(Spec::scale(arguments));
  if constexpr (kPresent<typename Spec::Scales>) {
    const Real given = row < arguments.rows ? widen(*addressOf<typename Spec::Scales>(arguments, row)) : 1;
    return rowScale<Spec::kDividesByScales>(scale, given);
  } else {
    return scale;
  }
}

template <class Spec>
struct TopKIo {
  using Element = typename Spec::Input::Element;
  using Real = typename Spec::Real;
  using Entry = typename Spec::Entry;
  /// A row's maximum and its sum of exponentials, from which softmax scores and log-probabilities follow.
  using Sum = ExpSum<Real>;
  static constexpr bool kOfProducts = kSame<typename Spec::Input, ProductRows>;
  static constexpr bool kBiased = kPresent<typename Spec::Bias>;
  /// With a bias, elements are ranked by score plus bias. Otherwise the input itself ranks them, because
  /// every score function is monotonic.
  using Ranking = Order<If<kBiased, Real, Element>, Entry, Spec::kLargest, Spec::kColShift>;
  static constexpr bool kRoutes = Spec::kScores >= Scores::softmax;
  /// Whether selecting needs the scores of other elements than the winners.
  static constexpr bool kScoresAll = kBiased || Spec::kGroups > 1;
  /// Whether the kernel must compute the row's Sum. Renormalised softmax weights need only the best logit,
  /// since the sum cancels, and the network strategy has that logit in its list.
  static constexpr bool kNeedsSum =
      Spec::kScores == Scores::logProbability ||
      (Spec::kScores == Scores::softmax && (kScoresAll || !Spec::kRenormalizes || !Spec::kIsNetwork));

  /// Returns the part of a row's Sum that comes from this thread's slots.
  XL_FN static Sum sumOf(const Fragment<Spec, typename Spec::Input>& input, int r, Decay<Real> decay) {
    return Sum::template of<TileView<Spec>::kSlots, Spec::kScores == Scores::logProbability>(
        [&](int s) -> Real { return input(r, s); }, input.max(r), decay, [](int /*s*/, Real /*root*/) {});
  }

  /// Returns the best value in the `kCount` slots from `first` on.
  template <int kCount>
  XL_FN static auto bestOf(const Fragment<Spec, typename Spec::Input>& input, int r, int first) {
    if constexpr (Spec::kLargest) {
      return input.template max<kCount>(r, first);
    } else {
      return foldSlots<kCount>([&](int s) { return input(r, first + s); },
                               [](auto a, auto b) { return Ranking::better(a, b); });
    }
  }

  XL_FN static Real scoreOf(Real x, const Sum& sum, Decay<Real> decay) {
    if constexpr (Spec::kScores == Scores::sigmoid) {
      const Real root = decay.root(-fabs(x));
      const Real small = root * root;
      return (x < 0 ? small : 1) * reciprocal(1 + small);
    } else if constexpr (Spec::kScores == Scores::sqrtSoftplus) {
      const Real root = decay.root(-fabs(x));
      // Far below 0 the softplus equals root * root, which would underflow.
      if (x < 0 && root < Real{0x1p-32}) return root;
      return sqrt(greater<Real>(x, 0) * decay.scale + log1p(root * root));
    } else {
      return Normalizer<Real, Spec::kScores == Scores::logProbability>::of(sum, decay)(x);
    }
  }

  /// A cheaper `scoreOf`, for ranking with a bias. It loses precision only in subnormal scores, which adding
  /// the bias makes irrelevant.
  XL_FN static Real quickScoreOf(Real x, const Sum& sum, Decay<Real> decay) {
    if constexpr (Spec::kScores == Scores::sigmoid) {
      const Real root = decay.root(-x);
      return reciprocal(fma(root, root, Real{1}));
    } else if constexpr (Spec::kScores == Scores::sqrtSoftplus && kSame<Real, f32>) {
      // log(1 + e) = 2 atanh(t) for t = e / (2 + e). Since t is at most 1/3, 7 terms of that series suffice.
      const f32 root = decay.root(-fabs(x)), t = root * root * reciprocal(fma(root, root, 2.0F));
      f32 series = 0;
      XL_UNROLL
      for (int power = 13; power > 0; power -= 2) series = fma(series, t * t, 2.0F / static_cast<f32>(power));
      return reciprocal(reciprocalRoot(fma(t, series, maxOrNan(x, 0.0F) * decay.scale)));
    } else {
      return scoreOf(x, sum, decay);
    }
  }

  XL_FN static Real biasAt(const Arguments& arguments, i64 row, i64 col) {
    if constexpr (kBiased) return widen(*addressOf<typename Spec::Bias>(arguments, row, col));
    return 0;
  }

  /// Returns the Key that ranks element `x`. `biasOf()` is called only if there is a bias.
  template <class BiasOf>
  XL_FN static typename Ranking::Key keyOf(Wide<Element> x, BiasOf biasOf, const Sum& sum,
                                           Decay<Real> decay) {
    if constexpr (kBiased) {
      return Ranking::keyOf(quickScoreOf(x, sum, decay) + static_cast<Real>(biasOf()));
    } else {
      return Ranking::keyOf(x);
    }
  }

  /// Loads one element from global memory and returns its Entry, or 0 if `exists` is false. It ignores the
  /// bias, so a kernel with a bias must not use it.
  template <class Col>
  XL_FN static Entry entryAt(const Arguments& arguments, i64 row, Col col, bool exists = true) {
    const auto loaded = loadVector<1>(exists, addressOf<typename Spec::Input>(arguments, row, col));
    return exists ? Ranking::entryOf(Ranking::keyOf(loaded[0]), col) : 0;
  }

  /// Returns the input's own bits. They are recovered from the Entry where possible, and loaded again for a
  /// zero, a NaN, or an Entry that holds a biased score. Products cannot be loaded, so they lose the sign of
  /// a zero.
  XL_FN static Element elementOf(const Arguments& arguments, i64 row, Entry entry) {
    if constexpr (kOfProducts) {
      return canonical(Ranking::valueOf(entry));
    } else {
      if constexpr (!kBiased) {
        const auto value = Ranking::valueOf(entry);
        if (!kFloat<Element> || value < 0 || value > 0) return narrow<Element>(value);
      }
      return *addressOf<typename Spec::Input>(arguments, row, Ranking::colOf(entry));
    }
  }

  /// Applies `inTheLimit` if there are scales for each row. The call's own scale is always positive and
  /// finite, so it needs no such step.
  XL_FN static Real limited(Real score, Real scale) {
    return kPresent<typename Spec::Scales> ? inTheLimit(score, scale) : score;
  }

  XL_FN static Real scoreAt(const Arguments& arguments, i64 row, Entry entry, const Sum& sum) {
    if (entry == 0) return Spec::kScores == Scores::logProbability ? lowest<Real>() : 0;
    const Real scale = scaleOf<Spec>(arguments, row);
    return limited(scoreOf(widen(elementOf(arguments, row, entry)), sum, {scale}), scale);
  }

  /// Returns where an index lies in a paged cache, or -1 if the table has no such page.
  XL_FN static i64 pagedIndex(const Arguments& arguments, i64 row, i64 index) {
    using Table = typename Spec::PageTable;
    if constexpr (kPresent<typename Spec::TableRows>)
      row = *addressOf<typename Spec::TableRows>(arguments, row);
    const i64 page = index / Spec::kPageSize;
    if (index < 0 || !Table::has(arguments, row, page)) return -1;
    const i64 frame = *addressOf<Table>(arguments, row, page);
    return frame < 0 ? -1 : static_cast<i64>(u64(frame) * Spec::kPageSize + index % Spec::kPageSize);
  }

  /// Returns the index to write for a column. Columns count from the start of the window's part within the
  /// row, while indices count from the start that the caller gave, which may be negative.
  XL_FN static i64 indexOf(const Arguments& arguments, i64 row, i64 col) {
    if constexpr (kPresent<typename Spec::Payload>)
      return *addressOf<typename Spec::Payload>(arguments, row, col);
    if constexpr (kPresent<typename Spec::Starts>)
      col = static_cast<i64>(u64(col) - lesser<i64>(givenStartOf<Spec>(arguments, row), 0));
    if constexpr (kPresent<typename Spec::Offsets>)
      col = static_cast<i64>(u64(col) + *addressOf<typename Spec::Offsets>(arguments, row));
    if constexpr (kPresent<typename Spec::PageTable>) return pagedIndex(arguments, row, col);
    return col;
  }

  /// Whether the caller has marked the row as padding, so that it is routed to no expert.
  XL_FN static bool isPadding(const Arguments& arguments, i64 row) {
    return *addressOf<typename Spec::Padding>(arguments, row) != 0;
  }

  XL_FN static void writeIndex(const Arguments& arguments, i64 row, i64 place, Entry entry) {
    using Index = typename Spec::Indices::Element;
    // An index that does not fit its type becomes -1. If it wrapped around, it could name another request's
    // slot.
    constexpr bool kMayNotFit = kPresent<typename Spec::Starts> || kPresent<typename Spec::Offsets> ||
                                kPresent<typename Spec::PageTable>;
    if constexpr (kPresent<typename Spec::Padding>) entry = isPadding(arguments, row) ? 0 : entry;
    const i64 index = entry == 0 ? -1 : indexOf(arguments, row, Ranking::colOf(entry));
    const auto narrowed = static_cast<Index>(index);
    *addressOf<typename Spec::Indices>(arguments, row, place) =
        kMayNotFit && narrowed != index ? -1 : narrowed;
  }

  /// `total` is the sum of the winners' scores, and is used only if they are renormalised.
  XL_FN static void writeScore(const Arguments& arguments, i64 row, i64 place, Real score, Real total) {
    using Output = typename Spec::Output;
    if constexpr (Spec::kRenormalizes) score = total == 0 ? 0 : score / total;
    if constexpr (kRoutes) score *= Spec::weightScale(arguments);
    if constexpr (kPresent<typename Spec::Padding>) score = isPadding(arguments, row) ? 0 : score;
    *addressOf<Output>(arguments, row, place) = narrow<typename Output::Element>(score);
  }

  /// Writes one place of a row's result, or padding if `entry` is 0. `sum` is the row's Sum, if the scores
  /// need it, and `total` is as for `writeScore`.
  XL_FN static void write(const Arguments& arguments, i64 row, i64 place, Entry entry, const Sum& sum = {},
                          Real total = 1) {
    using Output = typename Spec::Output;
    writeIndex(arguments, row, place, entry);
    if constexpr (kPresent<Output> && Spec::kScores == Scores::raw) {
      const Element padding = Spec::kLargest ? lowest<Element>() : highest<Element>();
      *addressOf<Output>(arguments, row, place) = entry == 0 ? padding : elementOf(arguments, row, entry);
    } else if constexpr (kPresent<Output>) {
      writeScore(arguments, row, place, scoreAt(arguments, row, entry, sum), total);
    }
  }

  /// A block of `kThreads` pads the places from `first` up to `end`, which a row shorter than k leaves empty.
  template <int kThreads>
  XL_FN static void pad(const Arguments& arguments, i64 row, i64 first, i64 end, const Sum& sum = {}) {
    if constexpr (Spec::kEndsAtLength || kOfProducts) {
      for (i64 place = first + threadInBlock(); place < end; place += kThreads)
        write(arguments, row, place, 0, sum);
    }
  }

  XL_FN static void writeLogSumExp(const Arguments& arguments, i64 row, const Sum& sum) {
    using Output = typename Spec::LogSumExp;
    if constexpr (kPresent<Output>) {
      const Real scale = scaleOf<Spec>(arguments, row);
      *addressOf<Output>(arguments, row) =
          narrow<typename Output::Element>(limited(sum.logSumExp(scale), scale));
    }
  }
};

}  // namespace xl
