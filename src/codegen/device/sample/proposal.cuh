// The distribution that a draft model drew a step's draft from. The caller gives its probabilities, or logits
// whose softmax it is. Logits take one more read, which summarises them as the first read does the target's,
// so their normaliser too has the same bits under every schedule.
#pragma once

#include "plain_row.cuh"

namespace xl::sampling {

/// All of the row's blocks make each call together.
template <class Spec>
class GivenProbabilities {
 public:
  using Tensor = typename Spec::DraftProbs;

  XL_FN GivenProbabilities(const Arguments& /*arguments*/, i64 /*row*/) {}

  /// The element that stands for a probability of 0.
  XL_FN static typename Tensor::Element impossible() { return {}; }
  XL_FN void read() {}
  XL_FN f32 probabilityOf(f32 element) const { return element; }
};

template <class Spec>
struct DraftSpec : PlainSpec<Spec> {
  using Input = typename Spec::DraftLogits;
  static constexpr bool kHasSoftcap = false;
  static constexpr int kSummaryBarrier = 2;
  /// Wider elements than the target's would not fit the registers of all of its repeats.
  static constexpr bool kIsWider = sizeof(typename Input::Element) > sizeof(typename Spec::Lead::Element);
  static constexpr int kRepeats = kIsWider ? 1 : Spec::kRepeats;
  static constexpr int kPasses = Spec::kPasses * Spec::kRepeats / kRepeats;
};

/// Has the same members as GivenProbabilities.
template <class Spec>
class GivenLogits {
  using Row = PlainRow<DraftSpec<Spec>>;

 public:
  using Tensor = typename Spec::DraftLogits;

  XL_FN GivenLogits(const Arguments& arguments, i64 row) : row_(arguments, row) {}

  XL_FN static typename Tensor::Element impossible() { return lowest<typename Tensor::Element>(); }

  XL_FN void summarise(u32 slice) {
    row_.summarise(
        slice, [] { return Spec::Tile::kBlocks; },
        [](u32 /*chunk*/, const Values<typename Row::Chunks>& /*raw*/) {});
  }

  /// Finds the normaliser. Until then, and if the logits have no softmax, no token has a probability above 0.
  XL_FN void read() {
    row_.pad();
    if constexpr (Spec::kSlices == 1) summarise(0);
    row_.awaitSummaries(Spec::Tile::kBlocks);
    if (const u64 weight = row_.weigh(); weight > 0) best_ = row_.weights().unit / static_cast<f32>(weight);
  }

  XL_FN f32 probabilityOf(f32 element) const { return row_.weights().ratioOf(element) * best_; }

 private:
  Row row_;
  /// The probability of the draft model's best token.
  f32 best_ = 0;
};

template <class Spec>
using Proposal = If<kPresent<typename Spec::DraftLogits>, GivenLogits<Spec>, GivenProbabilities<Spec>>;

}  // namespace xl::sampling
