// Sorts routed tokens by expert, for the experts' matrix products. docs/selection.md has the rules.
#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct GroupingOptions {
  /// The number of experts, up to 4096. Any other value in `experts`, such as -1, is left out.
  int count = 0;
  /// Each expert's slots are padded to a multiple of this.
  int block = 1;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;

  /// The lengths of the results, for `choices` = tokens * k. They suffice for any routing.
  std::int64_t slotsFor(std::int64_t choices) const { return choices + std::int64_t{count} * (block - 1); }
  std::int64_t blocksFor(std::int64_t choices) const { return (slotsFor(choices) + block - 1) / block; }
};

/// Three vectors of i32 or i64.
struct ExpertGroups {
  /// The flat indices of `experts`, by expert and then in order. Padding is tokens * k.
  TensorView slots;
  /// The expert of each block of slots, or -1 for a block after the last expert's.
  TensorView blockExperts;
  /// One element: the number of slots in the experts' blocks.
  TensorView total;
};

/// `experts` is tokens x k, as i32 or i64.
void groupByExpert(const Context& context, const ConstTensorView& experts, const ExpertGroups& groups,
                   const GroupingOptions& options);
/// `Plan::run` takes "experts", "slots", "blockExperts" and "total", for any number of tokens.
Plan planGroupByExpert(const Context& context, const ConstTensorView& experts, const ExpertGroups& groups,
                       const GroupingOptions& options);

}  // namespace xorlane
