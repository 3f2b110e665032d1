// A team gives distinct columns their places, least first, with no sort: each sets its bit, and counts those
// before it.
#pragma once

#include "../tile/scan.cuh"
#include "team.cuh"

namespace xl {

/// For under 2^16 of `kCols` columns. Lives in shared memory.
template <class Team, i64 kCols>
class ColumnOrder {
  static constexpr int kOwn = (kCols + 16 * kTeamSize<Team> - 1) / (16 * kTeamSize<Team>);

 public:
  /// Takes effect at the next barrier.
  XL_FN void clear() {
    XL_UNROLL
    for (int i = 0; i < kOwn; ++i) words_[i * kTeamSize<Team> + rankIn<Team>()] = 0;
  }

  XL_FN void add(u32 col) { addTo(words_[col / 16], 1U << col % 16); }

  /// For the whole team, between the last `add` and the first `placeOf`.
  XL_FN void settle() {
    syncTeam<Team>();
    u32* const own = words_ + rankIn<Team>() * kOwn;
    u32 bits[kOwn];
    u32 before[1] = {0};
    XL_UNROLL
    for (int i = 0; i < kOwn; ++i) before[0] += countOnes(bits[i] = own[i]);
    scanRows<Team>(before, warpTotals_);
    XL_UNROLL
    for (int i = 0; i < kOwn; before[0] += countOnes(bits[i++])) own[i] = before[0] << 16 | bits[i];
    syncTeam<Team>();
  }

  XL_FN u32 placeOf(u32 col) const {
    const u32 word = words_[col / 16];
    return (word >> 16) + countOnes(word & ((1U << col % 16) - 1));
  }

 private:
  /// The bits of 16 columns, under the count of all earlier ones.
  alignas(16) u32 words_[kOwn * kTeamSize<Team>];
  ReduceScratch<Team, u32> warpTotals_;
};

}  // namespace xl
