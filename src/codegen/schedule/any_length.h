// Kernels that take any length up to a bound, and get the tensors' extents and strides at launch.
//
// Such a kernel is designed as any other, for a sample Problem that is as long as the bound and no better
// aligned than any that it stands for. In a sample, strides of 0 and 1 are exact, and the others stand in.
#pragma once

#include <vector>

#include "codegen/problem.h"

namespace xorlane {

inline constexpr std::int64_t kGreatestBound = 1 << 30;

constexpr bool isExactStride(std::int64_t stride) { return stride == 0 || stride == 1; }

/// Whether the problem has few enough dims, and short enough rows.
bool supportsAnyLength(const Problem& problem);

/// The least bound that serves `problem`. Bounds are powers of two.
std::int64_t boundFor(const Problem& problem);
/// The least that serves any length, given the rest of `problem`.
std::int64_t leastBound(const Problem& problem);

/// The sample for `problem`'s operation and tensors, at other sizes.
Problem representativeFor(const Problem& problem, std::int64_t bound, std::int64_t rowCount);

/// Those for each bound up to `problem`'s, the least first.
std::vector<Problem> representativesByLength(const Problem& problem, std::int64_t rowCount);
/// Those for all lengths and row counts up to `problem`'s.
std::vector<Problem> representativesUpTo(const Problem& problem);

/// As `sample`, but for tensors that are not aligned with each other, as a slice and a new result are not.
Problem misalignedFallbackFor(const Problem& sample);
/// Slow, but for any strides and any length up to `bound`.
Problem stridedFallbackFor(const Problem& sample, std::int64_t bound);
bool isStridedFallback(const Problem& sample);
/// Whether the operation has kernels that take their k at launch.
bool supportsAnyK(const Problem& problem);
/// As `sample`, but for any k up to `most`, a power of two. Its rows are at least that long.
Problem withAnyK(Problem sample, std::int64_t most);
/// What a frozen Context needs to serve the slices of `problem`'s tensors, and a lesser k.
std::vector<Problem> fallbacksFor(const Problem& problem);
/// Whether the kernel of `sample` takes all that `other` stands for, alignment apart.
bool covers(const Problem& sample, const Problem& other);

/// Whether `given` has the exact strides of `sample`, and no more dims. Sets those that do not matter, along
/// a dim of at most one element, to the sample's.
bool matchExactStrides(Problem& given, const Problem& sample);

}  // namespace xorlane
