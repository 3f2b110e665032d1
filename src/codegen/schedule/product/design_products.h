// Designs the kernels of rows that are products.
#pragma once

#include "codegen/schedule/rows/design_rows.h"

namespace xorlane {

/// For an operation whose body is in the row language.
std::pair<Design, RowDesign> designProductRows(const Problem& problem, const Target& target,
                                               const Schedule& schedule);
/// For top-k and `nearest`.
Design designProductTopK(const Problem& problem, const Target& target, const Schedule& schedule);

/// Whether the call is one of `nearest` whose scores only screen the keys: see device/product/screening.cuh.
bool screens(const Problem& problem);
/// The keys whose terms one block of `nearest`'s first kernel computes.
inline constexpr int kKeysPerTermBlock = 512;

/// Estimates the time of a Design's kernels on `rows` rows, in microseconds.
double estimateProducts(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows);
/// The same for one kernel that multiplies every `stride`-th pass, with `slices` blocks for each tile of
/// rows.
double estimateSweep(const Problem& problem, const Target& target, const Design& design, std::int64_t rows,
                     int slices, int stride);
/// The stride of top-k's sample that gives the least time. It may be 0 for very few keys.
int bestSampleStride(const Problem& problem, const Target& target, const ProductDesign& products);
/// The tiles that cover `rows` rows. No tile has rows of two batches.
std::int64_t rowTilesOf(const Design& design, std::int64_t rows);

}  // namespace xorlane
