// The reductions. Each body is one verb, and writes one value for each row.

template <class Row>
XL_FN void sumRows(Row& row) {
  row.output = wrap<typename decltype(row.output)::Stored>(sum(row.input));
}

template <class Row>
XL_FN void productRows(Row& row) {
  row.output = wrap<typename decltype(row.output)::Stored>(product(row.input));
}

template <class Row>
XL_FN void sumOfSquaresRows(Row& row) {
  row.output = wrap<typename decltype(row.output)::Stored>(dot(row.input, row.input));
}

template <class Row>
XL_FN void meanRows(Row& row) {
  row.output = mean(row.input);
}

template <class Row>
XL_FN void varianceRows(Row& row) {
  row.output = moments(row.input).variance(row.correction);
}

template <class Row>
XL_FN void logSumExpRows(Row& row) {
  row.output = exponentials(row.input).logSumExp();
}

template <class Row>
XL_FN void maxRows(Row& row) {
  row.output = max(row.input);
}

template <class Row>
XL_FN void minRows(Row& row) {
  row.output = min(row.input);
}

template <class Row>
XL_FN void argmaxRows(Row& row) {
  row.output = argmax(row.input);
}

template <class Row>
XL_FN void argminRows(Row& row) {
  row.output = argmin(row.input);
}
