// What the norms' bodies share. `all` is the result of the verb `squares`, which scales the elements by
// `all.unit` so that their squares do not overflow.

template <class Row>
XL_FN auto weightsOf(const Row& row) {
  if constexpr (Row::hasWeightOffset && decltype(row.weights)::kGiven) {
    return row.weights + row.weightOffset;
  } else {
    return row.weights;
  }
}

/// The input plus any residual. The sum is rounded to the stored type, so that the result equals the norm of
/// the stored `total`.
template <class Row>
XL_FN auto totalOf(const Row& row) {
  if constexpr (decltype(row.residual)::kGiven) {
    using Stored = If<decltype(row.total)::kGiven, decltype(row.total), decltype(row.residual)>;
    return keep(cast<typename Row::Real>(cast<typename Stored::Element>(row.input + row.residual)));
  } else {
    return row.input;
  }
}

/// 1 / sqrt(mean(x^2) + epsilon).
template <class Row, class Squares>
XL_FN auto rmsFactorOf(const Row& row, const Squares& all) {
  return quickRsqrt(all.sum / row.cols + row.epsilon * all.unit * all.unit) * all.unit;
}

/// 1 / sqrt(variance(x) + epsilon), where `rest` is the mean of x.
template <class Row, class Squares, class Mean>
XL_FN auto varianceFactorOf(const Row& row, const Squares& all, const Mean& rest) {
  const auto variance = max(all.sum / row.cols - (rest * all.unit) * (rest * all.unit), 0);
  return quickRsqrt(variance + row.epsilon * all.unit * all.unit) * all.unit;
}
