// A team puts distinct columns in ascending order without a sort. Each column sets its bit in a bitmap, and
// its place is the number of set bits before it. For example, columns 5, 0 and 3 set 0b101001, and column 5
// gets place 2.
#pragma once

#include "../tile/scan.cuh"
#include "team.cuh"

namespace xl {

/// Orders fewer than 2^16 columns of a row of `kCols`. An instance lives in shared memory.
template <class Team, i64 kCols>
class ColumnOrder {
  static constexpr int kOwn = (kCols + 16 * kTeamSize<Team> - 1) / (16 * kTeamSize<Team>);

 public:
  /// The bitmap is clear after the team's next barrier.
  XL_FN void clear() {
    XL_UNROLL
    for (int i = 0; i < kOwn; ++i) words_[i * kTeamSize<Team> + indexInTeam<Team>()] = 0;
  }

  XL_FN void add(u32 col) { addTo(words_[col / 16], 1U << col % 16); }

  /// The whole team must call this between the last `add` and the first `placeOf`.
  XL_FN void scan() {
    syncTeam<Team>();
    u32* const own = words_ + indexInTeam<Team>() * kOwn;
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
  /// The low half of each word has the bits of 16 columns. The high half counts the bits of all earlier
  /// words.
  alignas(16) u32 words_[kOwn * kTeamSize<Team>];
  ReduceScratch<Team, u32> warpTotals_;
};

}  // namespace xl
