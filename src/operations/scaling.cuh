// The factor on a row's logits, for the bodies that take a scale or a temperature.

/// The factor of each row: `all`, which applies to every row, times the row's own scale or over its
/// temperature.
template <class Row>
XL_FN auto scaleOf(const Row& row, typename Row::Real all) {
  if constexpr (decltype(row.scales)::kGiven) {
    return map([all](decltype(all) own) { return rowScale<Row::dividesByScales != 0>(all, own); },
               row.scales);
  } else {
    return all;
  }
}

/// Corrects a log-probability or a logsumexp for a temperature of 0 in `row.scales`. That temperature is
/// computed as a huge finite scale, so a result that grows with the scale must be made infinite.
template <class Row, class Log, class Scale>
XL_FN auto limited(const Row& row, const Log& log, const Scale& scale) {
  if constexpr (decltype(row.scales)::kGiven) {
    return map([](auto own, auto factor) { return inTheLimit(own, factor); }, log, scale);
  } else {
    return log;
  }
}
