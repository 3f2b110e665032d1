// Any-length kernels take any row length up to a bound, which is a power of two. They get the tensors'
// extents and strides at launch, so one compile serves many shapes.
//
// Such a kernel is designed like any other, for a made-up Problem called its representative. The
// representative is as long as the bound, and no better aligned than any call that the kernel serves. Strides
// of 0 and 1 in it are exact, and are compiled in. Any other stride is a placeholder for the one that comes
// at launch.
//
// For example, a softmax over packed rows of 1000 elements has the bound 1024. Its representative has 1024
// columns of stride 1, and rows that start off a 16-byte boundary. That kernel also serves rows of 513 or
// 1024.
#pragma once

#include <vector>

#include "codegen/problem.h"

namespace xorlane {

inline constexpr std::int64_t kGreatestBound = 1 << 30;

constexpr bool isExactStride(std::int64_t stride) { return stride == 0 || stride == 1; }

/// Whether an any-length kernel can serve the problem. It must have one column axis, at most `kMaxRowAxes`
/// row axes, rows no longer than `kGreatestBound`, and no gather.
bool supportsAnyLength(const Problem& problem);

/// The smallest bound that serves `problem`.
std::int64_t boundFor(const Problem& problem);
/// The bound that `problem` would have with the shortest rows. It is at least k.
std::int64_t leastBound(const Problem& problem);

/// The representative of calls that are like `problem`, but have this bound and about this many rows.
Problem representativeFor(const Problem& problem, std::int64_t bound, std::int64_t rowCount);

/// The representatives for each bound from `leastBound` up to `boundFor(problem)`, in that order.
std::vector<Problem> representativesByLength(const Problem& problem, std::int64_t rowCount);
/// The representatives for all lengths and row counts up to `problem`'s. A warm-up compiles these.
std::vector<Problem> representativesUpTo(const Problem& problem);

/// A fallback for tensors whose misalignments differ from each other, as those of a slice and a new result
/// do.
Problem misalignedFallbackFor(const Problem& representative);
/// A slow fallback, which takes any strides and any length up to `bound`.
Problem stridedFallbackFor(const Problem& representative, std::int64_t bound);
bool isStridedFallback(const Problem& representative);
/// Whether the operation has kernels that take their k at launch. Only top-k does.
bool supportsAnyK(const Problem& problem);
/// The representative of a kernel that takes any k up to `most`, a power of two. Its bound is raised to at
/// least `most`.
Problem withAnyK(Problem representative, std::int64_t most);
/// The fallbacks that a warm-up compiles, so that a frozen Context can serve any slice of `problem`'s
/// tensors, and a smaller k.
std::vector<Problem> fallbacksFor(const Problem& problem);
/// Whether the representative's kernel takes the length, the dims and the strides of `other`. Alignment is
/// not checked.
bool covers(const Problem& representative, const Problem& other);

/// Whether `given` has the representative's exact strides, and no more dims than it. A stride along a dim of
/// at most one element means nothing, so this overwrites it with the representative's.
bool matchExactStrides(Problem& given, const Problem& representative);

}  // namespace xorlane
