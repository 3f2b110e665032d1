// Sums each token's experts. A row is one feature of one token, and its columns are the token's k experts.

template <class Row>
XL_FN void weightedSum(Row& row) {
  // The weight of a skipped expert may be anything, even NaN, so it is replaced by 0.
  row.output = dot(row.input, where(row.index >= 0, row.weights, 0));
}
