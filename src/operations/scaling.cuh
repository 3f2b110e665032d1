// The factor on a row's logits, for the bodies that take a scale or a temperature.

/// `all` is the one for every row.
template <class Row>
XL_FN auto scaleOf(const Row& row, typename Row::Real all) {
  if constexpr (decltype(row.scales)::kGiven) {
    return map([all](decltype(all) own) { return rowScale<Row::dividesByScales != 0>(all, own); },
               row.scales);
  } else {
    return all;
  }
}

/// A log-probability or a logsumexp under that factor, which in an array may stand for a temperature of 0.
template <class Row, class Log, class Scale>
XL_FN auto limited(const Row& row, const Log& log, const Scale& scale) {
  if constexpr (decltype(row.scales)::kGiven) {
    return map([](auto own, auto factor) { return inTheLimit(own, factor); }, log, scale);
  } else {
    return log;
  }
}
