// The body that runs after a selection, to give the winners exactly the log-probabilities that `logSoftmax`
// computes. It reads the indices that the selection wrote. With k = 0 it computes only the logsumexp.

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
