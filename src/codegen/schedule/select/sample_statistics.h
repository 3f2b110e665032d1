// Predicts how many elements pass the sieve strategy's bound, so that its lists can be sized.
#pragma once

#include "codegen/problem.h"

namespace xorlane {

/// The bound lies `margin` standard deviations below the k-th Entry's expected rank among the samples, and a
/// list has room for as many deviations above its expected length. The device's `SampleSets::safeRank`
/// computes the same rank.
struct SieveSamples {
  /// Takes about `samples` samples, in a number of sets that is a power of two.
  SieveSamples(const Problem& problem, double samples, int mostSets, double margin);

  int sampleSets;
  int samplesPerSet;
  /// The bound's rank among the sets' maxima.
  double rank;
  /// The row's elements between two neighbouring ranks near the bound, where that number is greatest.
  double colsPerRank;
  /// The expected number of elements that reach the bound.
  std::int64_t likely;
  /// The same with the safety margin.
  std::int64_t most;
};

}  // namespace xorlane
