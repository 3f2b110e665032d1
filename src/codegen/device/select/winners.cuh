// The last step of every top-k: turns sorted Entries into values, indices and the fused results.
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/exp_sum.cuh"
#include "../tile/fragment.cuh"
#include "order.cuh"

namespace xl {

/// What top-k writes as its values.
enum class Scores : u8 { raw, logProbability, softmax, sigmoid };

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
struct Winners {
  using Element = typename Spec::Input::Element;
  using Real = typename Spec::Real;
  using Entry = typename Spec::Entry;
  using Sum = ExpSum<Real>;
  static constexpr bool kBiased = kPresent<typename Spec::Bias>;
  /// A biased choice ranks scores, and any other the input itself.
  using Ranking = Order<If<kBiased, Real, Element>, Entry, Spec::kLargest>;
  /// Softmax weights that are renormalised do not depend on the rest of the row.
  static constexpr bool kNeedsSum = Spec::kScores == Scores::logProbability ||
                                    (Spec::kScores == Scores::softmax && (kBiased || !Spec::kRenormalizes));

  /// The part of a row's Sum that is in the slots of `input`.
  XL_FN static Sum sumOf(const Fragment<Spec, typename Spec::Input>& input, int r, Decay<Real> decay) {
    return Sum::template of<Window<Spec>::kSlots, Spec::kScores == Scores::logProbability>(
        [&](int s) -> Real { return input(r, s); }, input.max(r), decay, [](int /*s*/, Real /*root*/) {});
  }

  XL_FN static Real scoreOf(Real x, const Sum& sum, Decay<Real> decay) {
    if constexpr (Spec::kScores == Scores::sigmoid) {
      const Real root = decay.root(-fabs(x));
      const Real small = root * root;
      return (x < 0 ? small : 1) * reciprocal(1 + small);
    } else {
      return Normalizer<Real, Spec::kScores == Scores::logProbability>::of(sum, decay)(x);
    }
  }

  /// For adding a bias to, which makes a subnormal score's precision moot.
  XL_FN static Real quickScoreOf(Real x, const Sum& sum, Decay<Real> decay) {
    if constexpr (Spec::kScores != Scores::sigmoid) return scoreOf(x, sum, decay);
    const Real root = decay.root(-x);
    return reciprocal(fma(root, root, Real{1}));
  }

  /// The input's own bits. An Entry has them, unless it ranks a score, a zero or a NaN.
  XL_FN static Element elementOf(const Arguments& arguments, i64 row, Entry entry) {
    if constexpr (!kBiased) {
      const auto value = Ranking::valueOf(entry);
      if (!kFloat<Element> || value < 0 || value > 0) return narrow<Element>(value);
    }
    return *addressOf<typename Spec::Input>(arguments, row, Ranking::colOf(entry));
  }

  XL_FN static Real limited(Real score, Real scale) {
    return kPresent<typename Spec::Scales> ? inTheLimit(score, scale) : score;
  }

  XL_FN static Real scoreAt(const Arguments& arguments, i64 row, Entry entry, const Sum& sum) {
    if (entry == 0) return Spec::kScores == Scores::logProbability ? lowest<Real>() : 0;
    const Real scale = scaleOf<Spec>(arguments, row);
    return limited(scoreOf(widen(elementOf(arguments, row, entry)), sum, {scale}), scale);
  }

  XL_FN static void writeIndex(const Arguments& arguments, i64 row, i64 place, Entry entry) {
    using Index = typename Spec::Indices::Element;
    auto index = static_cast<Index>(entry == 0 ? -1 : Ranking::colOf(entry));
    if constexpr (kPresent<typename Spec::Payload>) {
      if (entry != 0) index = *addressOf<typename Spec::Payload>(arguments, row, Ranking::colOf(entry));
    }
    *addressOf<typename Spec::Indices>(arguments, row, place) = index;
  }

  /// Writes a row's `place`-th best, or padding if `entry` is 0.
  XL_FN static void write(const Arguments& arguments, i64 row, i64 place, Entry entry, const Sum& sum) {
    using Output = typename Spec::Output;
    writeIndex(arguments, row, place, entry);
    if constexpr (kPresent<Output> && Spec::kScores == Scores::raw) {
      const Element padding = Spec::kLargest ? lowest<Element>() : highest<Element>();
      *addressOf<Output>(arguments, row, place) = entry == 0 ? padding : elementOf(arguments, row, entry);
    } else if constexpr (kPresent<Output>) {
      *addressOf<Output>(arguments, row, place) =
          narrow<typename Output::Element>(scoreAt(arguments, row, entry, sum));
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
