// `row.random(seed)`: a uniform number in [0, 1) for each element, which is a function of the seed and of the
// element's row and column alone. So it is the same under every schedule, and a backward pass can draw it
// again.
//
// One Philox draw, with the seed as its key and (col / 4, row) as its counter, gives 32 bits to each of four
// neighbouring columns. A thread that holds an aligned vector of 8 columns therefore makes 2 draws. If the
// vector may start at any column, it makes 3, and selects each element's word by the first column modulo 4.
#pragma once

#include "../platform/philox.cuh"
#include "by_pass.cuh"

namespace xl::row {

/// The top 23 bits as a fraction, which takes no conversion instruction.
XL_FN f32 fractionOf(u32 bits) { return bitCast<f32>(bits >> 9 | 0x3f800000) - 1; }

/// Sets the numbers of `kCount` columns from `first` on, which is a multiple of `kAlignment`.
template <int kCount, int kAlignment, class Real>
XL_FN void drawRun(Real* numbers, u64 seed, u64 row, u64 first) {
  constexpr int kLastOffset = 4 - lesser(kAlignment, 4), kDraws = (kLastOffset + kCount + 3) / 4;
  u32 words[4 * kDraws];
  XL_UNROLL
  for (int draw = 0; draw < kDraws; ++draw) {
    const RandomBits bits = philox(seed, first / 4 + draw, row);
    XL_COPY(words + 4 * draw, &bits, sizeof(bits));
  }
  XL_UNROLL
  for (int i = 0; i < kCount; ++i) {
    u32 word = words[i];
    XL_UNROLL
    for (int offset = kAlignment; offset <= kLastOffset; offset += kAlignment)
      word = first % 4 == offset ? words[i + offset] : word;
    numbers[i] = fractionOf(word);
  }
}

/// `seeds` and `rows` are values by row, and `cols` is `row.col`.
template <class Seeds, class Rows, class Cols>
XL_FN auto drawUniform(const Seeds& seeds, const Rows& rows, const Cols& cols) {
  using Engine = typename Cols::Engine;
  using Real = typename Engine::Real;
  static_assert(!Seeds::kByElement && kInteger<typename Seeds::Value>,
                "random takes an integer as its seed, or one for each row; a number needs Range::whole");
  return byPass<Real>(
      [seeds, rows](BySlot<Engine, Real>& slots, const Cols& col) {
        forEachRun<Engine, Engine::kVector>([&](int r, int s, auto width) {
          constexpr int kCount = decltype(width)::kValue;
          drawRun<kCount, lesser(kCount, Engine::kColAlignment)>(
              slots + r * Engine::kSlots + s, static_cast<u64>(seeds(r)), rows(r),
              static_cast<Unsigned<sizeof(typename Engine::Col)>>(col(r, s)));
        });
      },
      cols);
}

}  // namespace xl::row
