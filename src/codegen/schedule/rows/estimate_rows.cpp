// Counts the work of a body's kernels, for the cost model. A spec does not declare its body's arithmetic, so
// every sweep is taken to cost what a softmax's does.
#include <algorithm>

#include "codegen/schedule/cost_model.h"
#include "codegen/schedule/rows/design_rows.h"
#include "codegen/schedule/tiling.h"

namespace xorlane {
namespace {

constexpr double kInstructionsInSweep = 4;

class RowEstimator : public Estimator {
 public:
  using Estimator::Estimator;

  double estimate() const {
    const OperandSet inputs = problem_.inputs(Per::element);
    const OperandSet outputs = problem_.outputs(Per::element);
    const int stages = problem_.definition->spec.stages;
    const int stores = problem_.storesElements() ? 1 : 0;
    // A kernel that only combines partial results takes about as long as a launch and a load.
    const double combining = microsecondsOf({.threads = kBlockThreads}, target_);
    if (design_.parts() > 1)
      return stages * kernel(inputs, 1) + (stores != 0 ? kernel(inputs | outputs, 1) : combining);
    return kernel(inputs | outputs, stages + stores) + (design_.scratch.partialRows > 0 ? combining : 0);
  }

 private:
  /// A streamed row is read again for each sweep, but from the cache.
  double kernel(OperandSet operands, int sweeps) const {
    KernelWork work = sweep(operands);
    work.bytes += rows_ * problem_.bytesOf(problem_.per(Per::row));
    work.instructions += kFixedInstructions + sweeps * elements_ * kInstructionsInSweep;
    if (design_.passes > 1) work.roundTrips *= sweeps;
    work.barriers = sweeps * (tile_.warpSteps + tile_.blockSteps);
    return microsecondsOf(work, target_);
  }
};

}  // namespace

double estimateRows(const Problem& problem, const Target& target, const Design& design, std::int64_t rows) {
  return RowEstimator(problem, target, design, rows).estimate();
}

}  // namespace xorlane
