// Normalisation by a row's own statistics.

template <class Row>
XL_FN void rmsNorm(Row& row) {
  const auto scale = rsqrt(dot(row.input, row.input) / row.cols + row.epsilon);
  row.output = row.input * scale * row.weights;
}

template <class Row>
XL_FN void layerNorm(Row& row) {
  const auto rough = row.input - mean(row.input);  // Off by the mean's rounding, which `rest` makes up.
  const auto [rest, squares] = together(meanOf(rough), dotOf(rough, rough));
  const auto variance = max(squares / row.cols - rest * rest, 0);
  row.output = fma((rough - rest) * rsqrt(variance + row.epsilon), row.weights, row.bias);
}
