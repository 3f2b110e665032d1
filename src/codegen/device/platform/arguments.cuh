// What a launch passes to a kernel. The launcher includes this file too, so the two cannot disagree.
#pragma once

namespace xl {

/// The part that a tensor plays in an operation.
enum Role : unsigned char {
  kOutput,
  kIndices,
  kLogSumExp,
  kInput,
  kMask,
  kGradient,
  kWeights,
  kBias,
  kPayload,
  kLengths,
  kScales,
  kQueries,  // Has no memory: a row's offset in it is the row's query, for causal masking.
  kRoles
};

struct Arguments {
  void* tensors[kQueries];
  void* scratch;
  long long rows;
  long long firstGroup;   // Of rows, when there are too many for one grid.
  long long causalShift;  // Query q sees the keys below q + causalShift.
  double scale;
  double addend;  // RMS norm's epsilon, or minus the variance's correction.
};

constexpr int kMaxRowAxes = 4;

/// What other kernels have as constants. Row axes come innermost first.
struct Geometry {
  long long cols;
  long long colStrides[kRoles];
  long long rowExtents[kMaxRowAxes];
  long long rowStrides[kMaxRowAxes][kRoles];
};

/// For a kernel that takes any length up to a bound.
struct BoundedArguments : Arguments {
  Geometry geometry;
};

}  // namespace xl
