#include "codegen/schedule/select/sample_statistics.h"

#include <algorithm>
#include <cmath>

#include "codegen/schedule/tiling.h"

namespace xorlane {

SieveSamples::SieveSamples(const Problem& problem, double samples, int mostSets, double margin) {
  const auto cols = static_cast<double>(std::max<std::int64_t>(problem.colCount(), 1));
  const double share = std::min(static_cast<double>(problem.k) / cols, 1.0);
  const auto withMargin = [&](double mean) { return mean + margin * (std::sqrt(mean * (1 - share)) + 0.5); };
  // With three sets for each sample above the bound, few of those samples are hidden by a better one in their
  // set.
  const double expected = withMargin(share * samples);
  const std::int64_t all = std::llround(std::clamp(samples, 1.0, cols));
  sampleSets = pow2Between(
      std::min<std::int64_t>(all * 3 / 4, std::llround(std::max(3 * expected, 2 * withMargin(expected)))), 32,
      mostSets);
  samplesPerSet = static_cast<int>(std::max<std::int64_t>((all + sampleSets / 2) / sampleSets, 1));
  const double slots = static_cast<double>(sampleSets) * samplesPerSet;
  const double taken = std::min(slots, cols);
  // Returns how many of the row's elements are expected to reach the set maximum of a given rank.
  const auto reaching = [&](double place) {
    return (1 - std::pow(std::max(1 - place / sampleSets, 0.0), 1.0 / samplesPerSet)) * cols * slots / taken;
  };
  rank = std::min(withMargin(share * taken) + 1, sampleSets + 1.0);
  const double last = std::min<double>(rank, sampleSets);
  colsPerRank = reaching(last) - reaching(last - 1);
  likely = std::llround(std::min(reaching(rank), cols));
  // The kernel accepts a bound whose rank is up to a sixteenth greater, or a 32nd on average. The ties in the
  // bound's vector also pass.
  most = std::llround(std::min(reaching(withMargin(rank * 33 / 32 + 1)) + kVectorBytes, cols));
}

}  // namespace xorlane
