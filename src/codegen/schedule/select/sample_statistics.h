// What a sieve can expect of a row's samples.
#pragma once

#include "codegen/problem.h"

namespace xorlane {

/// A bound is put `margin` deviations below where the k-th is likely to be among the samples, and a list gets
/// as many deviations to spare. The device's SampleGroups finds the same rank.
struct SamplingModel {
  /// Takes about `samples`, in a power of two of sampleSets.
  SamplingModel(const Problem& problem, double samples, int mostSets, double margin);

  int sampleSets;
  int samplesPerSet;
  double rank;          ///< Of the bound, among the sampleSets' greatest.
  double colsPerRank;   ///< Near the bound, where they are most.
  std::int64_t likely;  ///< The elements that reach it.
  std::int64_t most;
};

}  // namespace xorlane
