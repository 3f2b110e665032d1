// Sums each token's experts.

template <class Row>
XL_FN void weightedSum(Row& row) {
  row.output = dot(row.input, where(row.index >= 0, row.weights, 0));  // A skipped expert's may be anything.
}
