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
    using Probe = Unsigned<sizeof(Col)>;
    constexpr int kBits = Layout::kLanes == 32 ? 5 : 6;
    const Probe lane = threadInBlock() & (Layout::kLanes - 1), all = count();
    XL_NO_UNROLL
    for (int shift = greater(bitWidth(all) - 1, 0) / kBits * kBits; shift >= 0; shift -= kBits) {
      const bool isNear = lane > 0 && lane <= all >> shift;  // The others' probes could overflow.
      Probe probes[kCount];
      Col offsets[kCount];
      XL_UNROLL
      for (int i = 0; i < kCount; ++i) {
        probes[i] = isNear ? queries[i].found + (lane << shift) - 1 : all;
        offsets[i] = (*this)[lesser(probes[i], all)];
      }
      XL_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const bool passes = (probes[i] < all) &
                            (offsets[i] + queries[i].weight * static_cast<i64>(probes[i]) < queries[i].limit);
        queries[i].found += static_cast<Col>(countLanes(ballot<Layout::kLanes>(passes))) << shift;
      }
    }
  }

 private:
  const Arguments& arguments_;
};

}  // namespace xl
