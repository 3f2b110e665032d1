// Normalisation by a row's own statistics.

template <class Row>
XL_FN void rmsNorm(Row& row) {
  const auto [sum, unit] = squares(row.input, row.epsilon);  // In a unit in which no square overflows.
  const auto scale = rsqrt(sum / row.cols + row.epsilon * unit * unit) * unit;
  row.output = row.input * scale * row.weights;
}

template <class Row>
XL_FN void layerNorm(Row& row) {
  const auto rough = row.input - mean(row.input);  // Off by the mean's rounding, which `rest` makes up.
  const auto [all, rest] =
      together(squaresOf(rough, row.epsilon), meanOf(rough));  // This order spares registers.
  const auto variance = max(all.sum / row.cols - (rest * all.unit) * (rest * all.unit), 0);
  const auto scale = rsqrt(variance + row.epsilon * all.unit * all.unit) * all.unit;
  row.output = fma((rough - rest) * scale, row.weights, row.bias);
}
