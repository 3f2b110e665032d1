// Exact nearest-neighbour search, with no index. docs/products.md is the manual.
#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

enum class Metric : std::uint8_t {
  l2,            ///< The sum of squared differences. The least is the nearest.
  innerProduct,  ///< The greatest is the nearest.
  cosine,        ///< The greatest is the nearest. A vector of zeros has the cosine 0 with any other.
};

struct NearestOptions {
  Metric metric = Metric::l2;
  /// A bit for each key that may be found, in words of 32 bits: bit j % 32 of word j / 32. It is one vector
  /// for all queries, or has a row for each.
  std::optional<ConstTensorView> allowed;
  /// One i32 or i64 for each query. The keys from that index on are ignored.
  std::optional<ConstTensorView> lengths;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// Finds the k nearest keys of each query, the nearest first. `queries` and `keys` are as in `Products`.
/// `distances` (f32) and `indices` (i32 or i64) are ... x Q x k. The lower index wins a tie, and NaN is the
/// farthest. If there are fewer than k keys, the other places get the index -1 and the farthest infinity.
void nearest(const Context& context, const ConstTensorView& queries, const ConstTensorView& keys,
             const TensorView& distances, const TensorView& indices, const NearestOptions& options = {});
/// `Plan::run` takes `input` for the queries, `productKeys`, `output` for the distances, `indices`, and the
/// options' tensors.
Plan planNearest(const Context& context, const ConstTensorView& queries, const ConstTensorView& keys,
                 const TensorView& distances, const TensorView& indices, const NearestOptions& options = {});

}  // namespace xorlane
