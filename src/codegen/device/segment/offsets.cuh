// Reads and searches the offsets of segments. segments.cuh says how the kernels use them.
//
// The offsets are the caller's data, so nothing here assumes that they are sorted or within the axis.
#pragma once

#include "../tile/contracts.cuh"

namespace xl {

template <class Col>
struct Segment {
  Col index;
  Col start;
  Col length;
};

/// `Layout` is the printed struct that segments.cuh describes.
template <class Layout>
class Offsets {
 public:
  using Spec = typename Layout::WarpSpec;
  using Col = typename Spec::Col;

  XL_FN explicit Offsets(const Arguments& arguments) : arguments_(arguments) {}

  XL_FN Col count() const { return static_cast<Col>(Layout::count(arguments_)); }
  /// Offset `i`, clamped to the axis.
  XL_FN Col operator[](Col i) const {
    using Offset = typename Layout::Offset;
    const Offset given = *Layout::offsetAt(arguments_, i);
    using Wider = If<(sizeof(Offset) > sizeof(Col)), Offset, Col>;
    return static_cast<Col>(lesser<Wider>(greater<Wider>(given, 0), Spec::cols(arguments_)));
  }
  XL_FN Segment<Col> segment(Col index) const {
    const Col start = (*this)[index];
    return {index, start, greater<Col>((*this)[index + 1] - start, 0)};
  }

  /// Asks for the number of segments i for which `offsets[i] + weight * i` is below `limit`.
  struct Query {
    i64 limit;
    int weight = 0;
    Col found = 0;
  };
  /// Answers several queries at once, so that their loads overlap. The whole warp calls this. Its lanes each
  /// probe one offset, so 32 lanes search a million segments in 4 steps.
  ///
  /// If the offsets are not sorted, an answer is not that number. But it still never falls as the limit
  /// rises, because a higher limit passes at least as many of a step's probes. So neighbouring limits still
  /// cut the segments into runs that neither overlap nor leave one out.
  template <int kCount>
  XL_FN void search(Query (&queries)[kCount]) const {
    const int lane = threadInBlock() % Layout::kLanes;
    i64 step = 1;
    while (step * Layout::kLanes <= count()) step *= Layout::kLanes;
    XL_NO_UNROLL
    for (; step > 0; step /= Layout::kLanes) {
      bool passes[kCount];
      XL_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const i64 probe = queries[i].found + lane * step - 1;
        const bool exists = lane > 0 && probe < count();
        const i64 offset = (*this)[exists ? static_cast<Col>(probe) : 0];
        passes[i] = exists && offset + queries[i].weight * probe < queries[i].limit;
      }
      XL_UNROLL
      for (int i = 0; i < kCount; ++i)
        queries[i].found += static_cast<Col>(step * countLanes(ballot<Layout::kLanes>(passes[i])));
    }
  }

 private:
  const Arguments& arguments_;
};

}  // namespace xl
