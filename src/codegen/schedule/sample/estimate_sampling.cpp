// Counts the sampler's work, for the cost model. The settings and the data decide how many chunks are read
// again, so this is the time of a typical call with top-k or top-p.
#include "codegen/schedule/cost_model.h"
#include "codegen/schedule/sample/design_sampling.h"

namespace xorlane {
namespace {

constexpr double kInstructionsForWeight = 6;
/// The latency of the steps that follow the first read, in barriers.
constexpr double kBarriersToDraw = 100;

class SamplingEstimator : public Estimator {
 public:
  using Estimator::Estimator;

  double estimate() const {
    KernelWork work = sweep(problem_.per(Per::element));
    work.instructions += kFixedInstructions + elements_ * kInstructionsForWeight;
    work.roundTrips += design_.slices > 1 ? 3 : 1;
    work.barriers = kBarriersToDraw;
    return microsecondsOf(work, target_);
  }
};

}  // namespace

double estimateSampling(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows) {
  return SamplingEstimator(problem, target, design, rows).estimate();
}

}  // namespace xorlane
