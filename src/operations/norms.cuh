// RMS norm and layer norm, and their gradients.

#include "statistics.cuh"

template <class Row>
XL_FN void rmsNorm(Row& row) {
  const auto total = totalOf(row);
  const auto factor = rmsFactorOf(row, squares(total, row.epsilon));
  store(into(row.output, total * factor * weightsOf(row)), into(row.total, total));
  row.factors = factor;
}

template <class Row>
XL_FN void layerNorm(Row& row) {
  const auto centre = mean(row.input);
  // `rough` is off by the rounding of the mean. Its own mean, `rest`, corrects that.
  const auto rough = row.input - centre;
  const auto [all, rest] =
      together(squaresOf(rough, row.epsilon), meanOf(rough));  // This order takes fewer registers.
  const auto factor = varianceFactorOf(row, all, rest);
  row.output = fma((rough - rest) * factor, row.weights, row.bias);
  row.means = centre + rest;
  row.factors = factor;
}

template <class Row>
XL_FN void rmsNormBackward(Row& row) {
  const auto weighted = row.gradient * weightsOf(row);
  const auto [all, along] = together(squaresOf(row.input, row.epsilon), dotOf(weighted, row.input));
  const auto factor = where(+decltype(row.factors)::kGiven, row.factors, rmsFactorOf(row, all));
  const auto normed = row.input * factor;
  const auto across = fma(normed, -along * factor / row.cols, weighted);
  store(into(row.output, fma(across, factor, row.totalGradient)),
        into(row.weightGradient, sumOverRows(row.gradient * normed)));
}

template <class Row>
XL_FN void layerNormBackward(Row& row) {
  const auto weighted = row.gradient * row.weights;
  const auto rough = row.input - mean(row.input);
  const auto [all, rest, shared, along] =
      together(squaresOf(rough, row.epsilon), meanOf(rough), meanOf(weighted), dotOf(weighted, rough));
  const auto factor = where(+decltype(row.factors)::kGiven, row.factors, varianceFactorOf(row, all, rest));
  const auto normed = (rough - rest) * factor;
  const auto across = fma(normed, (rest * shared - along / row.cols) * factor, weighted - shared);
  store(into(row.output, across * factor), into(row.weightGradient, sumOverRows(row.gradient * normed)),
        into(row.biasGradient, sumOverRows(row.gradient)));
}
