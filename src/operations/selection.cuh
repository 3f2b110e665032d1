// Gives top-k's winners the log-probabilities that `logSoftmax` would, bit for bit.

#include "scaling.cuh"

template <class Row>
XL_FN void scoreWinners(Row& row) {
  const auto scale = scaleOf(row, row.scale);
  const auto sums = exponentials(scaled(where(row.readUpTo(row.lengths), row.input, -kInfinity), scale));
  if constexpr (decltype(row.indices)::kGiven) {
    const auto logs = limited(row, sums.logProbabilityOf(pick(row.input, row.indices)), scale);
    row.output = where(row.indices >= 0, logs, -kInfinity);
  }
  row.logSumExp = limited(row, sums.logSumExp(), scale);
}
