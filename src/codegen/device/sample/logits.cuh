// A row's logits after its mask and penalties. Every read applies those again, so the adjusted logits are
// never stored. A masked token has a logit of -inf, and so does any token past the row's end.
#pragma once

#include "chunk.cuh"
#include "row_settings.cuh"

namespace xl::sampling {

/// A thread's adjusted logits of one chunk.
template <class Chunks>
struct Values {
  f32 of[Chunks::kColSlots];
};

template <class Spec>
class Logits : public RowPlace<Spec> {
  using Input = typename Spec::Lead;
  using Counts = typename Spec::Counts;
  using Allowed = typename Spec::Allowed;
  using Seen = typename Spec::Seen;
  static constexpr int kVector = Spec::kVector;

 public:
  static constexpr bool kHasPenalties = kPresent<Counts> || kPresent<Seen>;

  /// What a thread loads for one chunk. `valuesOf` is a separate step, so that loads can be started early.
  template <class Chunks>
  struct Loaded {
    ChunkFragment<Spec, Chunks, Input> logits;
    ChunkFragment<Spec, Chunks, Counts> counts;
    /// For each vector, the bitmask's word, shifted so that bit 0 belongs to the vector's first token.
    u32 allowed[Chunks::kColSlots / kVector];
    u32 seen[Chunks::kColSlots / kVector];
  };

  using RowPlace<Spec>::arguments;
  using RowPlace<Spec>::row;
  const u32 length;

  XL_FN Logits(const Arguments& launch, i64 index)
      : RowPlace<Spec>{launch, index}, length(lengthOf<Spec>(launch, index)) {}

  /// Loads and adjusts one token's logit.
  XL_FN f32 operator[](u32 token) const {
    const bool exists = token < length;
    const auto logit = Vector<typename Input::Element, 1>::load(
        exists, addressOf<Input>(arguments, row, token), lowest<typename Input::Element>());
    f32 count = 0;
    if constexpr (kPresent<Counts>)
      count = static_cast<f32>(loadVector<1>(exists, addressOf<Counts>(arguments, row, token))[0]);
    return adjusted(static_cast<f32>(logit[0]), count, bitsFrom<Allowed>(token), bitsFrom<Seen>(token));
  }

  /// The first token that `allowed` permits in its words `word`, `word + step` and so on. If there is none,
  /// the result is at least `length`.
  XL_FN u32 firstAllowed(u32 word, u32 step) const {
    XL_NO_UNROLL
    for (u32 token = word * 32; token < length; token += step * 32) {
      if (const u32 bits = bitsFrom<Allowed>(token); bits != 0) return token + bitWidth(bits & -bits) - 1;
    }
    return length;
  }

  template <class Chunks>
  XL_FN Loaded<Chunks> load(u32 chunk) const {
    Loaded<Chunks> loaded;
    loaded.logits.load(*this, chunk, length, lowest<typename Input::Element>());
    loaded.counts.load(*this, chunk, length);
    XL_UNROLL
    for (int i = 0; i < Chunks::kColSlots / kVector; ++i) {
      const u32 token = this->template tokenAt<Chunks>(chunk, i * kVector);
      loaded.allowed[i] = bitsOfVector<Allowed, Chunks>(token);
      loaded.seen[i] = bitsOfVector<Seen, Chunks>(token);
    }
    return loaded;
  }

  template <class Chunks>
  XL_FN void prefetch(u32 chunk) const {
    ChunkFragment<Spec, Chunks, Input>::prefetch(*this, chunk, length);
  }

  template <class Chunks>
  XL_FN Values<Chunks> valuesOf(const Loaded<Chunks>& loaded) const {
    Values<Chunks> values;
    XL_UNROLL
    for (int s = 0; s < Chunks::kColSlots; ++s) {
      values.of[s] =
          adjusted(static_cast<f32>(loaded.logits.at(*this, s)),
                   kPresent<Counts> ? static_cast<f32>(loaded.counts.at(*this, s)) : 0,
                   loaded.allowed[s / kVector] >> s % kVector, loaded.seen[s / kVector] >> s % kVector);
    }
    return values;
  }

  /// Returns the least logit with which the chunk's tokens pass `cutoff`. Logits equal to the cutoff's pass
  /// in the chunks before its token, and fail in those after it. So only the chunk of that token needs to
  /// compare token indices, and there this masks the ties that fail.
  template <class Chunks>
  XL_FN f32 dropLateTies(Values<Chunks>& values, u32 chunk, Entry cutoff) const {
    if (chunk == tokenOf(cutoff) / Chunks::kCols) {
      XL_UNROLL
      for (int s = 0; s < Chunks::kColSlots; ++s) {
        if (values.of[s] == logitOf(cutoff) && this->template tokenAt<Chunks>(chunk, s) > tokenOf(cutoff))
          values.of[s] = lowest<f32>();
      }
    }
    return leastLogit(cutoff, chunk * Chunks::kCols);
  }

 private:
  template <class Bitmask>
  XL_FN u32 bitsFrom(u32 token) const {
    if constexpr (kPresent<Bitmask>) {
      const auto word = loadVector<1>(token < length, addressOf<Bitmask>(arguments, row, token / 32));
      return static_cast<u32>(word[0]) >> token % 32;
    } else {
      return 0;
    }
  }

  /// The bits of a vector's tokens, from the first. In a row that is not aligned, they may go on into the
  /// next word, or wrap round to the chunk's first word.
  template <class Bitmask, class Chunks>
  XL_FN u32 bitsOfVector(u32 token) const {
    if (!Spec::kPeelsHead) return bitsFrom<Bitmask>(token);
    const u32 word = token / 32 * 32, next = word - word % Chunks::kCols + (word + 32) % Chunks::kCols;
    return static_cast<u32>((u64{bitsFrom<Bitmask>(next)} << 32 | bitsFrom<Bitmask>(word)) >> token % 32);
  }

  /// Applies the penalties and the mask, whose bits are bit 0 of `allowed` and `seen`. The explicit fma calls
  /// leave the compiler no choice of rounding, so every read of a token gives the same bits.
  XL_FN f32 adjusted(f32 x, f32 count, u32 allowed, u32 seen) const {
    if (kHasPenalties) {
      // This computes x / repetition as a division would, by an estimate and a correction, but without the
      // division's branch.
      const f32 near = x * inverse_;
      const f32 quotient = near < highest<f32>() ? fma(fma(-near, repetition_, x), inverse_, near) : near;
      const f32 penalised = x > 0 ? quotient : fma(x, repetition_, 0.0F);
      x = count > 0 || (seen & 1) != 0 ? penalised : x;
      x = count > 0 ? fma(-frequency_, count, x) - presence_ : x;
    }
    return !kPresent<Allowed> || (allowed & 1) != 0 ? x : lowest<f32>();
  }

  const f32 repetition_ = Spec::repetitionPenalty(arguments, row);
  const f32 inverse_ = 1 / repetition_;
  const f32 frequency_ = Spec::frequencyPenalty(arguments, row);
  const f32 presence_ = Spec::presencePenalty(arguments, row);
};

}  // namespace xl::sampling
