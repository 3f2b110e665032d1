// The operands of an operation whose rows are products, as its Definition and its Problem hold them.
//
// The first operand holds the queries. In the Problem, it has the type f32 of the scores, and the queries'
// strides along the rows. The keys have their strides along the columns, and along the rows of any batches.
// The depth and its strides are constants, so that everything which tells kernels apart sees them.
#pragma once

#include "codegen/problem.h"

namespace xorlane {

/// The most keys in a batch, and the most queries. TMA's coordinates have 32 bits and a sign.
inline constexpr std::int64_t kMostKeys = 1 << 30, kMostQueries = (std::int64_t{1} << 31) - 1024;

/// Adds the members that include/xorlane/products.h lists, and the constants of the depth.
OperationSpec withProductOperands(OperationSpec spec);

/// The rows that have the same keys and bias, or 0 if all do.
std::int64_t rowsPerBatch(const Problem& problem);

}  // namespace xorlane
