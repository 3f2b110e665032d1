#include "codegen/schedule/select/sample_statistics.h"

#include <algorithm>
#include <cmath>

#include "codegen/schedule/tiling.h"

namespace xorlane {

SamplingModel::SamplingModel(const Problem& problem, double samples, int mostSets, double margin) {
  const auto cols = static_cast<double>(std::max<std::int64_t>(problem.colCount(), 1));
  const double share = std::min(static_cast<double>(problem.k) / cols, 1.0);
  const auto withMargin = [&](double mean) { return mean + margin * (std::sqrt(mean * (1 - share)) + 0.5); };
  // With three sampleSets for each sample above the bound, few of those hide behind a better one.
  const double expected = withMargin(share * samples);
  const std::int64_t all = std::llround(std::clamp(samples, 1.0, cols));
  sampleSets = pow2Between(
      std::min<std::int64_t>(all * 3 / 4, std::llround(std::max(3 * expected, 2 * withMargin(expected)))), 32,
      mostSets);
  samplesPerSet = static_cast<int>(std::max<std::int64_t>((all + sampleSets / 2) / sampleSets, 1));
  const double slots = static_cast<double>(sampleSets) * samplesPerSet;
  const double taken = std::min(slots, cols);
  const auto reaching = [&](double place) {
    return (1 - std::pow(std::max(1 - place / sampleSets, 0.0), 1.0 / samplesPerSet)) * cols * slots / taken;
  };
  rank = std::min(withMargin(share * taken) + 1, sampleSets + 1.0);
  const double last = std::min<double>(rank, sampleSets);
  colsPerRank = reaching(last) - reaching(last - 1);
  likely = std::llround(std::min(reaching(rank), cols));
  // The device settles for a rank up to a sixteenth lower, and so half that on average. And a vector's ties
  // pass with it.
  most = std::llround(std::min(reaching(withMargin(rank * 33 / 32 + 1)) + kVectorBytes, cols));
}

}  // namespace xorlane
