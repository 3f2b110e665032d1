// `nearest` screens the keys on the tensor cores, and computes exact distances only for those that are left.
//
// The squared distance is |q|^2 + |k|^2 - 2 q.k, which the tensor cores give quickly but which cancels: in
// f32, the vectors [4097] and [4097.5] come out at -4 and not 0.25. So that expansion only gives each key a
// range, from `upperBound` down to `lowerBound`, in which its true closeness lies. A key is dropped only if k
// others have lower bounds above its upper bound. With k = 1 and the ranges 5-7, 4-6 and 1-3, the third key
// is dropped, and the first two are computed exactly, as sums of squared differences.
//
// A closeness is a number that grows as a key gets nearer. It need only compare among the keys of one query,
// so each metric uses the form that takes one instruction for each score. With c for the relative error:
//
//   metric          upper bound             width of the range
//   l2              q.k - (1 - c) |k|^2/2   c (|q|^2 + |k|^2)
//   innerProduct    q.k + c |q| |k|         2 c |q| |k|
//   cosine          q.k / |k|               2 c |q|
//
// A vector whose norm could overflow, or is NaN, has no range. Its upper bound is NaN, which passes every
// test, and its lower bound is -inf.
#pragma once

#include "../select/order.cuh"
#include "../select/team.cuh"
#include "../tile/all_reduce.cuh"
#include "product_spec.cuh"

namespace xl {

/// This mirrors `xorlane::Metric` in include/xorlane/nearest.h.
enum class Metric : u8 { l2, innerProduct, cosine };

/// The order in which the greatest value wins and NaN loses. Order decodes its Entries too, because the Key 1
/// is that of a NaN with its sign set.
struct GreatestNumber : Order<f32, u64, true> {
  XL_FN static f32 worst() { return notANumber<f32>(); }
  XL_FN static f32 better(f32 a, f32 b) { return fmax(a, b); }
  XL_FN static u32 keyOf(f32 value) { return value != value ? 1 : Order::keyOf(value); }
};

/// The order of a call's results.
template <class Spec>
using ResultOrder = If<Spec::kLargest && Spec::kNanLoses, GreatestNumber, Order<f32, u64, Spec::kLargest>>;

/// An instance serves one query. Besides the members of product_spec.cuh, the Spec has `kMetric`, the
/// relative error `kError`, and `kKeyTerms`: the room for one batch's key terms, which lie at the start of
/// scratch memory. A vector's term is the function of its norm that the table above needs.
template <class Spec>
class Screen {
  using Operands = ProductOperands<Spec>;
  using Pieces = typename Spec::PieceTile;
  static constexpr Metric kMetric = Spec::kMetric;
  static constexpr f32 kError = Spec::kError;
  /// Squared norms below kTiny may have lost terms to underflow, and those above kHuge may overflow in a sum.
  static constexpr f32 kTiny = 0x1p-100F, kHuge = 0x1p120F;
  /// A tensor core truncates a subnormal's products as if it were the least normal number, 2^-14 in f16. The
  /// error of a shorter vector's products is then not relative to its norm, as a cosine's range requires.
  static constexpr f32 kLeastForCosine = kSame<typename Operands::Element, f16> ? 0x1p-28F : kTiny;

 public:
  /// Upper and lower bounds are ranked greatest first, with NaN above all.
  using Ranking = Order<f32, u64, true>;

  XL_FN Screen(const Arguments& arguments, i64 row, f32 queryTerm)
      : arguments_(arguments), row_(row), queryTerm_(queryTerm) {}

  XL_FN static f32* keyTermsOf(const Arguments& arguments, i64 row) {
    i64 batch = 0;
    if constexpr (Spec::kRowsPerBatch > 0) batch = row / Spec::kRowsPerBatch;
    return static_cast<f32*>(arguments.scratch) + batch * Spec::kKeyTerms;
  }

  XL_FN static void writeKeyTerm(const Arguments& arguments, i64 row, i64 col, f32 squares) {
    keyTermsOf(arguments, row)[col] = kMetric == Metric::cosine ? 1 / termOf(squares) : termOf(squares);
  }

  /// The kernel that runs before the others. Each block computes the terms of kKeysPerBlock keys.
  XL_FN static void writeKeyTerms(const Arguments& arguments) {
    constexpr int kBlocksPerBatch = Spec::kKeyTerms / Spec::kKeysPerBlock;
    const i64 row = (arguments.firstRowTile + blockInGrid() / kBlocksPerBatch) * Spec::kRowsPerBatch;
    const i64 first = blockInGrid() % kBlocksPerBatch * i64{Spec::kKeysPerBlock};
    if (first >= Spec::cols(arguments)) return;
    XL_UNROLL_BY(4)
    for (int key = 0; key < Spec::kKeysPerBlock; key += Pieces::kRows) {
      const i64 col = first + key + Pieces::row(threadInBlock(), 0);
      const f32 squares = squaresOf(Operands::key(arguments, row, col, col < Spec::cols(arguments)));
      if (Pieces::indexInRow(threadInBlock()) == 0) writeKeyTerm(arguments, row, col, squares);
    }
  }

  /// The whole warp must call this. The lanes that share a row of the PieceTile must give the same `row`.
  XL_FN static f32 queryTermOf(const Arguments& arguments, i64 row, bool exists = true) {
    return termOf(squaresOf(Operands::query(arguments, row, exists)));
  }

  XL_FN static f32 upperBound(f32 product, f32 keyTerm, f32 queryTerm) {
    if constexpr (kMetric == Metric::l2) return fma(keyTerm, (kError - 1) / 2, product);
    if constexpr (kMetric == Metric::innerProduct) return fma(keyTerm, kError * queryTerm, product);
    return product * keyTerm;
  }
  XL_FN static f32 lowerBound(f32 upper, f32 keyTerm, f32 queryTerm) {
    if constexpr (kMetric == Metric::l2) return upper - kError * (queryTerm + kTiny + keyTerm);
    return upper - 2 * kError * queryTerm * (kMetric == Metric::innerProduct ? keyTerm : 1);
  }

  /// Takes a list of `count` upper bounds, at least k of which are not 0, and returns a bound that every
  /// winner's upper bound reaches.
  template <class Team, class Selector>
  XL_FN u64 boundOfWinners(Selector& selector, const u64* list, u32 count) const {
    const auto lowerBounds = sourceOf<Team, 4>(count, [&](u32 i) { return lowerBound(list[i]); });
    return selector.raise(lowerBounds, Spec::kK, Spec::kK + Spec::kK / 8 + 1, 1) & ~Ranking::kColMask;
  }

  /// Replaces each Entry of a list by that of its key's exact result, in the ResultOrder.
  template <class Team>
  XL_FN void makeExact(u64* list, u32 count) const {
    constexpr u32 kAtOnce = kTeamSize<Team> / Pieces::kThreadsPerRow;
    XL_NO_UNROLL
    for (u32 first = 0; first < count; first += kAtOnce) {
      const u32 i = first + indexInTeam<Team>() / Pieces::kThreadsPerRow;
      const auto col = static_cast<u32>(i < count ? Ranking::colOf(list[i]) : 0);
      const f32 result = exactResult(Operands::key(arguments_, row_, col, i < count));
      if (i < count && Pieces::indexInRow(threadInBlock()) == 0)
        list[i] = Ranking::entryOf(ResultOrder<Spec>::keyOf(result), col);
    }
    syncTeam<Team>();
  }

  /// Turns an exact Entry into an upper bound again, whose range has the exact result in its middle.
  XL_FN u64 boundOfExact(u64 exact) const {
    const f32 result = ResultOrder<Spec>::valueOf(exact), keyTerm = keyTermAt(exact);
    const f32 bound = kMetric == Metric::l2             ? fma(keyTerm, kError / 2, (queryTerm_ - result) / 2)
                      : kMetric == Metric::innerProduct ? upperBound(result, keyTerm, queryTerm_)
                                                        : result * queryTerm_;
    return withValue(exact, bound);
  }

 private:
  XL_FN static f32 termOf(f32 squares) {
    if (!(squares < kHuge) || (kMetric == Metric::cosine && squares < kLeastForCosine))
      return notANumber<f32>();
    return kMetric == Metric::l2 ? squares : sqrt(kMetric == Metric::cosine ? squares : squares + kTiny);
  }
  XL_FN f32 keyTermAt(u64 entry) const { return keyTermsOf(arguments_, row_)[Ranking::colOf(entry)]; }
  XL_FN static u64 withValue(u64 entry, f32 value) {
    return Ranking::entryOf(Ranking::keyOf(value), static_cast<u32>(Ranking::colOf(entry)));
  }

  XL_FN u64 lowerBound(u64 upper) const {
    if (upper == 0) return 0;
    const f32 lower = lowerBound(Ranking::valueOf(upper), keyTermAt(upper), queryTerm_);
    return withValue(upper, lower < highest<f32>() ? lower : lowest<f32>());
  }

  /// Folds `add(sum, a[i], b[i])` over the depth. Eight lanes each take every eighth piece, whatever the
  /// vectors' alignment, so the order of the additions depends only on the depth.
  template <class Sum, class A, class B, class Add>
  XL_FN static Sum sumOver(const A& a, const B& b, Add add) {
    Sum sum{};
    XL_UNROLL_BY(2)
    for (int chunk = 0; chunk < Operands::kChunks; ++chunk) {
      const int from = chunk * Operands::kPerChunk + Pieces::col(threadInBlock(), 0) * Operands::kPerPiece;
      const auto x = a.piece(from), y = b.piece(from);
      XL_UNROLL
      for (int i = 0; i < Operands::kPerPiece; ++i) sum = add(sum, x[i], y[i]);
    }
    return reduceLanes<Pieces>(sum, [](const Sum& own, const Sum& other) { return own + other; });
  }

  template <class Vector>
  XL_FN static f32 squaresOf(const Vector& vector) {
    return sumOver<f32>(vector, Vector{vector.first, false},
                        [](f32 sum, f32 x, f32 /*zero*/) { return fma(x, x, sum); });
  }

  /// A cosine's sums are in f64, where no vector's norm overflows or underflows.
  struct CosineSums {
    f64 product, queries, keys;
    XL_FN CosineSums operator+(const CosineSums& other) const {
      return {product + other.product, queries + other.queries, keys + other.keys};
    }
  };

  XL_FN f32 exactResult(const typename Operands::Key& key) const {
    const auto query = Operands::query(arguments_, row_);
    if constexpr (kMetric == Metric::l2) {
      return sumOver<f32>(query, key, [](f32 sum, f32 q, f32 k) { return fma(q - k, q - k, sum); });
    } else if constexpr (kMetric == Metric::innerProduct) {
      return sumOver<f32>(query, key, [](f32 sum, f32 q, f32 k) { return fma(q, k, sum); });
    } else {
      const auto sums = sumOver<CosineSums>(query, key, [](const CosineSums& sum, f64 q, f64 k) {
        return CosineSums{fma(q, k, sum.product), fma(q, q, sum.queries), fma(k, k, sum.keys)};
      });
      return sums.product == 0 ? 0 : static_cast<f32>(sums.product / sqrt(sums.queries * sums.keys));
    }
  }

  const Arguments& arguments_;
  const i64 row_;
  const f32 queryTerm_;
};

}  // namespace xl
