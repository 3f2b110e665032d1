// Rows that are the products of queries with keys, and are never stored. docs/products.md is the manual.
#pragma once

#include "xorlane/losses.h"
#include "xorlane/reduce.h"
#include "xorlane/top_k.h"

namespace xorlane {

/// What multiplies. `wgmma` needs sm_90, and `mma` an NVIDIA GPU from sm_80 on.
enum class ProductInstruction : std::uint8_t { automatic, wgmma, mma, fma };

/// Stands for an f32 tensor of ... x Q x N, whose element (i, j) is scale * dot(query i, key j) + bias[j].
struct Products {
  /// These are ... x Q x D and ... x N x D, and their other dims broadcast. Both have the same type: f16,
  /// bf16 or f32.
  ConstTensorView queries;
  ConstTensorView keys;
  double scale = 1;
  /// One float for each key, ... x N.
  std::optional<ConstTensorView> bias;
  /// Lets tensor cores multiply f32 operands, of which they keep only 10 bits after the point.
  bool tf32 = false;
  ProductInstruction instruction = ProductInstruction::automatic;
};

/// Returns the form of `operation` whose rows are products. Its first operand takes the queries, and it has
/// these further arguments: the tensors `productKeys` and `productBias`, the number `productScale`, and the
/// constants `productTf32` and `productInstruction`. Its name ends in "OfProducts".
///
/// A call of it may have no output by element or by column. If `operation` is your own, keep the result, as
/// you would any Operation.
Operation ofProducts(const Operation& operation);

// These are the functions of top_k.h, reduce.h and losses.h. The axis must be the last.

void topK(const Context& context, const Products& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options = {});
void reduce(const Context& context, Reduction reduction, const Products& input, const TensorView& output,
            const ReduceOptions& options = {});
void tokenLogprobs(const Context& context, const Products& logits, const ConstTensorView& tokens,
                   const TokenLogprobs& results, const TokenLogprobsOptions& options = {});
void crossEntropy(const Context& context, const Products& logits, const ConstTensorView& targets,
                  const TensorView& losses, const CrossEntropyOptions& options = {});

}  // namespace xorlane
