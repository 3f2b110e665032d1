// A row's logits after its softcap, bias, penalties and mask, in that order. Every read applies those again,
// so the adjusted logits are never stored. A masked token has a logit of -inf, and so does any token past the
// row's end. The raw logits are those that have had only the softcap.
#pragma once

#include "../tile/tanh.cuh"
#include "chunk_bits.cuh"
#include "row_settings.cuh"
#include "token_bias.cuh"

namespace xl::sampling {

template <class Spec>
class Logits : public RowPlace<Spec> {
  using Input = typename Spec::Input;
  using Counts = typename Spec::Counts;
  using Allowed = typename Spec::Allowed;
  using Seen = typename Spec::Seen;
  static constexpr bool kHasBias = kPresent<typename Spec::BiasTokens>;
  /// The kernel finds a row's request by its slot, or a request's rows by their segment.
  static constexpr bool kLooksUp = kPresent<typename Spec::Slots> || kPresent<typename Spec::Segments>;

 public:
  static constexpr bool kHasPenalties = kPresent<Counts> || kPresent<Seen>;
  static constexpr bool kAreRaw = !kHasPenalties && !kHasBias && !kPresent<Allowed>;
  /// Such a kernel reads `counts` and `seen` only for the rows whose penalties are on.
  static constexpr bool kMaySkipPenalties = kHasPenalties && kLooksUp;

  /// What a thread loads for one chunk. `valuesOf` is a separate step, so that loads can be started early.
  /// Without `kPenalises`, which is only for a row that is not penalised, the counts take no registers.
  template <class Chunks, bool kPenalises = true>
  struct Loaded {
    ChunkFragment<Spec, Chunks, Input> logits;
    ChunkFragment<Spec, Chunks, If<kPenalises, Counts, Absent>> counts;
    ChunkBits<Spec, Chunks, Allowed> allowed;
    ChunkBits<Spec, Chunks, If<kPenalises, Seen, Absent>> seen;
    u32 chunk;
  };

  using RowPlace<Spec>::arguments;
  using RowPlace<Spec>::row;
  using RowPlace<Spec>::inTables;
  const u32 length;

  XL_FN Logits(const Arguments& launch, i64 index)
      : RowPlace<Spec>{launch, index}, length(lengthOf<Spec>(launch, index)) {
    if constexpr (!kPresent<typename Spec::Slots>) loadPenalties();
  }

  /// Loads what takes two trips to memory, or a barrier, and so should not delay the first loads of logits.
  /// All of the block's threads must call this before they adjust a logit.
  /// `loadMore()` may load the request's other settings, so that all the second trips overlap.
  template <class LoadMore>
  XL_FN void loadRequest(LoadMore loadMore) {
    if constexpr (kPresent<typename Spec::Slots>) inTables = tableRowOf<Spec>(arguments, row);
    const auto loadNumbers = [&] {
      if constexpr (kPresent<typename Spec::Slots>) loadPenalties();
      loadMore();
      inverse_ = 1 / repetition_;
    };
    if constexpr (kHasBias) {
      bias().load(*this, length, loadNumbers);
    } else {
      loadNumbers();
    }
  }

  XL_FN bool isPenalised() const { return !kMaySkipPenalties || isPenalised_; }

  /// Loads and adjusts one token's logit.
  XL_FN f32 operator[](u32 token) const {
    const auto loaded = Vector<typename Input::Element, 1>::load(
        token < length, this->template addressIn<Input>(token), lowest<typename Input::Element>());
    f32 count = 0;
    if constexpr (kPresent<Counts>)
      count =
          static_cast<f32>(loadVector<1>(token < countedEnd(), this->template addressIn<Counts>(token))[0]);
    const u32 allowed = bitsFrom<Allowed>(token, length), seen = bitsFrom<Seen>(token, countedEnd());
    f32 x = capped(static_cast<f32>(loaded[0]));
    if constexpr (kHasBias) x = bias().addedTo(x, token);
    if (kHasPenalties && isPenalised()) {
      forEachEarlierDraft([&](u32 draft) { count = draft == token ? oneMore(count) : count; });
      x = penalised(x, count, seen);
    }
    return masked(x, allowed);
  }

  /// The first token that `allowed` permits in its words `word`, `word + step` and so on. If there is none,
  /// the result is at least `length`.
  XL_FN u32 firstAllowed(u32 word, u32 step) const {
    XL_NO_UNROLL
    for (u32 token = word * 32; token < length; token += step * 32) {
      if (const u32 bits = bitsFrom<Allowed>(token, length); bits != 0)
        return token + bitWidth(bits & -bits) - 1;
    }
    return length;
  }

  template <class Chunks, bool kPenalises = true>
  XL_FN Loaded<Chunks, kPenalises> load(u32 chunk) const {
    Loaded<Chunks, kPenalises> loaded;
    loaded.chunk = chunk;
    loaded.logits.load(*this, chunk, length, lowest<typename Input::Element>());
    loaded.counts.load(*this, chunk, countedEnd());
    loaded.allowed.load(*this, chunk, length);
    loaded.seen.load(*this, chunk, countedEnd());
    return loaded;
  }

  template <class Chunks>
  XL_FN void prefetch(u32 chunk) const {
    ChunkFragment<Spec, Chunks, Input>::prefetch(*this, chunk, length);
  }

  /// The adjusted logits. `seeRaw(values)` gets the raw ones on the way.
  template <class Chunks, bool kPenalises, class SeeRaw>
  XL_FN Values<Chunks> valuesOf(const Loaded<Chunks, kPenalises>& loaded, SeeRaw seeRaw) const {
    Values<Chunks> values;
    XL_UNROLL
    for (int s = 0; s < Chunks::kColSlots; ++s)
      values.of[s] = capped(static_cast<f32>(loaded.logits.at(*this, s)));
    seeRaw(values);
    if constexpr (kHasBias) bias().addTo(values, *this, loaded.chunk);
    if constexpr (kHasPenalties && kPenalises) {
      if (isPenalised()) penalise(values, loaded);
    }
    XL_UNROLL
    for (int s = 0; s < Chunks::kColSlots; ++s)
      values.of[s] = masked(values.of[s], loaded.allowed.from(*this, s));
    return values;
  }
  template <class Chunks>
  XL_FN Values<Chunks> valuesOf(const Loaded<Chunks>& loaded) const {
    return valuesOf(loaded, [](const Values<Chunks>& /*raw*/) {});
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
  XL_FN static TokenBias<Spec>& bias() {
    return sharedAs<TokenBias<Spec>, Spec::kBiasBytes, Spec::kSamplerBytes>();
  }

  XL_FN void loadPenalties() {
    repetition_ = Spec::repetitionPenalty(arguments, inTables.index);
    frequency_ = Spec::frequencyPenalty(arguments, inTables.index);
    presence_ = Spec::presencePenalty(arguments, inTables.index);
    isPenalised_ = inTables.exists && (repetition_ != 1 || frequency_ != 0 || presence_ != 0);
  }

  /// The token at which the reads of `counts` and `seen` end.
  XL_FN u32 countedEnd() const { return isPenalised() ? length : 0; }

  template <class Bitmask>
  XL_FN u32 bitsFrom(u32 token, u32 end) const {
    return wordOf<Bitmask>(*this, token, end) >> token % 32;
  }

  /// A logit of -inf stays masked. It is also what the slots past the row's end hold.
  XL_FN f32 capped(f32 x) const {
    if constexpr (!Spec::kHasSoftcap) return x;
    // Within the conditional, this would become a branch for each logit, and no two would overlap.
    const f32 ofFinite = cap_ * tanhByRatio(x * inverseCap_);
    return x == lowest<f32>() ? x : ofFinite;
  }

  /// Visits the drafts of the earlier steps, if the counts are the whole request's and so lack them.
  template <class Visit>
  XL_FN void forEachEarlierDraft(Visit visit) const {
    if constexpr (kLooksUp && kPresent<typename Spec::Step>) {
      XL_NO_UNROLL
      for (i64 earlier = row - stepOf<Spec>(arguments, row); earlier < row; ++earlier) {
        const i64 draft = *addressOf<typename Spec::DraftTokens>(arguments, earlier);
        if (draft >= 0 && draft < length) visit(static_cast<u32>(draft));
      }
    }
  }
  XL_FN static f32 oneMore(f32 count) { return fmax(count, 0.0F) + 1; }

  template <class Chunks>
  XL_FN void penalise(Values<Chunks>& values, const Loaded<Chunks>& loaded) const {
    Values<Chunks> counts;
    XL_UNROLL
    for (int s = 0; s < Chunks::kColSlots; ++s)
      counts.of[s] = kPresent<Counts> ? static_cast<f32>(loaded.counts.at(*this, s)) : 0;
    forEachEarlierDraft([&](u32 draft) {
      this->change(counts, loaded.chunk, draft, [](f32 count) { return oneMore(count); });
    });
    XL_UNROLL
    for (int s = 0; s < Chunks::kColSlots; ++s)
      values.of[s] = penalised(values.of[s], counts.of[s], loaded.seen.from(*this, s));
  }

  /// The token's bit is bit 0 of `seen`. The explicit fma calls leave the compiler no choice of rounding, so
  /// every read of a token gives the same bits.
  XL_FN f32 penalised(f32 x, f32 count, u32 seen) const {
    // This computes x / repetition as a division would, by an estimate and a correction, but without the
    // division's branch.
    const f32 near = x * inverse_;
    const f32 quotient = near < highest<f32>() ? fma(fma(-near, repetition_, x), inverse_, near) : near;
    const f32 repeated = x > 0 ? quotient : fma(x, repetition_, 0.0F);
    x = count > 0 || (seen & 1) != 0 ? repeated : x;
    return count > 0 ? fma(-frequency_, count, x) - presence_ : x;
  }

  /// The token's bit is bit 0 of `allowed`.
  XL_FN static f32 masked(f32 x, u32 allowed) {
    return !kPresent<Allowed> || (allowed & 1) != 0 ? x : lowest<f32>();
  }

  const f32 cap_ = Spec::kHasSoftcap ? Spec::softcap(arguments, row) : 1;
  const f32 inverseCap_ = 1 / cap_;
  f32 repetition_ = 1;
  f32 inverse_ = 1;
  f32 frequency_ = 0;
  f32 presence_ = 0;
  bool isPenalised_ = false;
};

}  // namespace xl::sampling
