// A second row that a kernel summarises beside the one that it draws from: the raw logits, for their
// log-probabilities, or a draft model's logits. Such a row has a temperature of 1 and no mask, bias, penalty
// or filter. It takes the sampler's own RowSummary, under a Spec that has all of those turned off.
#pragma once

#include "row_summary.cuh"

namespace xl::sampling {

template <class Spec>
struct PlainSpec : Spec {
  using Allowed = Absent;
  using Seen = Absent;
  using Counts = Absent;
  using BiasTokens = Absent;
  using Slots = Absent;
  static constexpr u32 kSummarySet = 1;

  XL_FN static f32 temperature(const Arguments& /*a*/, i64 /*row*/) { return 1; }
  XL_FN static i64 topK(const Arguments& /*a*/, i64 /*row*/) { return 0; }
  XL_FN static f32 topP(const Arguments& /*a*/, i64 /*row*/) { return 1; }
  XL_FN static f32 minP(const Arguments& /*a*/, i64 /*row*/) { return 0; }
  XL_FN static f32 repetitionPenalty(const Arguments& /*a*/, i64 /*row*/) { return 1; }
  XL_FN static f32 frequencyPenalty(const Arguments& /*a*/, i64 /*row*/) { return 0; }
  XL_FN static f32 presencePenalty(const Arguments& /*a*/, i64 /*row*/) { return 0; }
};

/// `Plain` is a PlainSpec. The summaries lie after the sampler's own shared memory and the bias.
template <class Plain>
class PlainRow : public RowSummary<Plain> {
  using Shared = typename RowSummary<Plain>::Shared;

 public:
  XL_FN PlainRow(const Arguments& arguments, i64 row)
      : RowSummary<Plain>(
            arguments, row,
            sharedAs<Shared, Plain::kPlainRowBytes, Plain::kSamplerBytes + Plain::kBiasBytes>()) {
    this->loadSettings();
    this->useSettings();
  }

  /// Comes after `pad` and the barrier that completes the summaries. Returns the weight of the whole row, or
  /// 0 if the row has no softmax: it has a NaN or +inf, or nothing but -inf.
  XL_FN u64 weigh() {
    return this->findRowMax() && this->rowMax() < highest<f32>() ? this->chunkWeights().total() : 0;
  }
};

}  // namespace xl::sampling
