// Checks the shapes of a call whose rows are segments.
#pragma once

#include "jit/call/call.h"

namespace xorlane {

/// Returns the number of segments. Throws unless `offsets` is a vector with at least one element.
std::int64_t segmentCount(std::string_view who, const ConstTensorView& offsets);
/// Returns the one dim that the segments are cut from.
int segmentedDim(std::string_view who, const std::optional<Axes>& axes, int rank);

/// Views of a call's tensors as they are for one segment, in which the operands by row and by place have the
/// shapes that the spec describes. For example, sums of [500, 64] in 9 segments along axis 0 have the shape
/// [9, 64]. Their view has the shape [1, 64], and `segments()` has their stride of 64.
class SegmentViews {
 public:
  SegmentViews(const Call& call, const Tensors& given);
  SegmentViews(const SegmentViews&) = delete;
  SegmentViews& operator=(const SegmentViews&) = delete;
  ~SegmentViews() = default;

  const Tensors& tensors() const { return tensors_; }
  /// The dim that the views lack.
  const Axis& segments() const { return segments_; }

 private:
  ByOperand<std::optional<ConstTensorView>> views_;
  Tensors tensors_;
  Axis segments_{};
};

/// Refuses what a segment cannot do, such as groups.
void checkSegments(const Call& call, const Problem& problem);

}  // namespace xorlane
