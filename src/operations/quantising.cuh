// RMS norm with an output of 8-bit floats, and a scale for each row or group.

#include "statistics.cuh"

template <class Row>
constexpr f32 kGreatest = decltype(Row::output)::Element::kGreatest;

/// The scale that maps the magnitude `greatest` to the greatest value of the output's type. It is at least
/// 2^-126, so that its reciprocal is finite.
template <class Row, class Magnitude>
XL_FN auto scaleFor(const Magnitude& greatest) {
  return map(
      [](f32 exact) {
        const f32 scale = maxOrNan(exact, 0x1p-126F);
        const f32 power = bitCast<f32>((bitCast<u32>(scale) + 0x7fffff) & 0x7f800000);
        return Row::powerOfTwo && scale == scale ? power : scale;
      },
      quickQuotient(greatest, +kGreatest<Row>));
}

/// The norm's factor. A row of zeros stays zero even with an epsilon of 0, because a NaN would spread through
/// the next matrix product.
template <class Row, class Squares>
XL_FN auto factorOf(const Row& row, const Squares& all) {
  const auto factor = rmsFactorOf(row, all);
  return where(all.sum == 0 && !isfinite(factor), 0, factor);
}

template <class Row>
XL_FN void rmsNormFp8(Row& row) {
  constexpr bool kIsScaleGiven = Row::hasScale || decltype(row.givenScales)::kGiven;
  const auto total = totalOf(row);
  const auto weighted = total * weightsOf(row);
  const auto [all, greatest] =
      together(squaresOf(total, row.epsilon), onlyIf<!kIsScaleGiven>(maxOf(abs(weighted))));
  const auto factor = factorOf(row, all);
  const auto storeWith = [&](const auto& scale, const auto& normed) {
    store(into(row.output, quickQuotient(normed, scale)), into(row.total, total));
    row.scales = scale;
  };
  if constexpr (kIsScaleGiven) {
    const auto scale = cast<f32>(where(Row::hasScale != 0, row.scale, 1) * row.givenScales);
    const auto limit = abs(scale) * +kGreatest<Row>;  // quickQuotient needs a finite quotient.
    storeWith(scale, clamp(weighted * factor, -limit, limit));
  } else {
    storeWith(scaleFor<Row>(max(greatest, 0) * factor), weighted * factor);
  }
}

template <class Row>
XL_FN void rmsNormFp8InGroups(Row& row) {
  const auto total = totalOf(row);
  const auto normed = total * factorOf(row, squares(total, row.epsilon)) * weightsOf(row);
  const auto scale = scaleFor<Row>(inGroups(maxOf(abs(normed))));
  store(into(row.output, quickQuotient(normed, scale)), into(row.scales, scale), into(row.total, total));
}
