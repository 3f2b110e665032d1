// A ProductTile sweeps over a slice of the keys, and holds the scores of one pass in its accumulators.
//
// For example, take 256 queries of 128 f16 and 1000 keys in one slice. There are 8 passes of 2 chunks each.
// In a pass, a warpgroup starts the wgmmas of the first chunk and then those of the second, and releases each
// buffer once its wgmmas are done. Each thread then has 32 scores of each of 2 queries for the caller to
// visit. In the last pass, the keys from 1000 on are zeros, whose slots the caller must ignore.
//
// The Fragment at the end makes those scores the first operand of a body in the row language.
#pragma once

#include "../tile/fragment.cuh"
#include "multipliers.cuh"

namespace xl {

/// A number for each of a thread's keys in a pass.
template <class Spec>
struct KeyValues {
  f32 values[Spec::Tile::kColSlots];
};

template <class Spec>
class ProductTile {
  using Tile = typename Spec::Tile;
  using View = TileView<Spec>;
  using Operands = ProductOperands<Spec>;
  using Stages = If<Spec::kUsesTma, TmaStages<Spec>, ThreadStages<Spec>>;
  static constexpr int kSums = Tile::kRowSlots * Tile::kColSlots;

 public:
  /// The passes of the view's slice that have any keys.
  XL_FN static int passesOf(const View& view) {
    const auto all = static_cast<int>((view.cols() + Tile::kCols - 1) / Tile::kCols);
    return (all - view.slice + Spec::kSlices - 1) / Spec::kSlices;
  }

  /// Starts to load the view's slice. The whole block must call this, and then `forEachPass`.
  XL_FN void start(const View& view) { stages_.start(view, passesOf(view) * Operands::kChunks); }

  /// Moves the view to each pass in turn, and calls `visit()`, which must call `multiply` once.
  template <class Visit>
  XL_FN static void forEachPass(View& view, Visit visit) {
    XL_NO_UNROLL
    for (view.moveTo(0); view.origin < view.cols(); view.origin += Spec::kSlices * Tile::kCols) visit();
  }

  /// Computes the scores of the view's pass. `inspect(stage)` may read each step's buffers meanwhile.
  template <class Inspect>
  XL_FN void multiply(const View& view, Inspect inspect) {
    const KeyValues<Spec> biases = loadBiases(view);  // They arrive while the tensor cores work.
    // The sums start anew, which tells the compiler that it may use their registers between passes.
    XL_UNROLL
    for (int i = 0; i < kSums; ++i) sums_[i] = unspecified();
    constexpr int kLast = Operands::kChunks - 1;
    if constexpr (kLast > 0) step<kChunkBytes, true>(view, 0, inspect);
    XL_NO_UNROLL
    for (int chunk = 1; chunk < kLast; ++chunk) step<kChunkBytes, false>(view, chunk, inspect);
    step<Operands::kLastChunkBytes, kLast == 0>(view, kLast, inspect);
    if constexpr (Stages::kHoldsTwo) {
      multiplier_.template finish<0>(sums_);
      if constexpr (!kReleasesLate) stages_.release(view);
    }
    scaleAndBias(view, biases);
  }
  XL_FN void multiply(const View& view) {
    multiply(view, [](Stage /*stage*/) {});
  }

  XL_FN f32& operator()(int r, int s) {
    return sums_[Spec::Accumulator::ofRegister(r * Tile::kColSlots + s)];
  }
  XL_FN f32 operator()(int r, int s) const {
    return sums_[Spec::Accumulator::ofRegister(r * Tile::kColSlots + s)];
  }

  /// Fills each row's slots from its limit on. Only the pass that holds the limit, and any after it, pay for
  /// a comparison in each slot.
  template <class Limit>
  XL_FN void padFrom(const View& view, const Limit& limit, f32 fill) {
    XL_UNROLL
    for (int r = 0; r < View::kRowSlots; ++r) {
      const auto end = static_cast<typename Spec::Col>(limit(r));
      if (view.origin + Tile::kCols <= end) continue;
      XL_UNROLL
      for (int s = 0; s < View::kSlots; ++s) {
        const f32 score = (*this)(r, s);
        (*this)(r, s) = view.distance(r, s) < end - view.col(r, 0) ? f32{score} : f32{fill};
      }
    }
  }

 private:
  using Bias = typename Spec::KeyBias;
  /// If the ring has buffers to spare, a pass's last one is released during the next pass's first wgmmas,
  /// when the warp would only be waiting.
  static constexpr bool kReleasesLate = Spec::kBuffers >= 2 * Operands::kChunks + 2;

  template <int kBytes, bool kIsFirst, class Inspect>
  XL_FN void step(const View& view, int chunk, Inspect inspect) {
    const Stage stage = stages_.acquire(view, chunk);
    multiplier_.template multiply<kBytes>(stage, sums_, !kIsFirst);
    inspect(stage);
    if constexpr (!Stages::kHoldsTwo || !kIsFirst) {
      multiplier_.template finish<Stages::kHoldsTwo ? 1 : 0>(sums_);
      stages_.release(view);
    } else if constexpr (kReleasesLate) {
      if (view.origin >= Spec::kSlices * Tile::kCols) stages_.release(view);
    }
  }

  XL_FN static KeyValues<Spec> loadBiases(const View& view) {
    KeyValues<Spec> biases{};
    if constexpr (kPresent<Bias>) {
      const auto* first = addressOf<Bias>(view.arguments, view.firstRow, view.col(0, 0));
      XL_UNROLL
      for (int s = 0; s < Tile::kColSlots; ++s) {
        const auto* address = first + Bias::colOffset(view.arguments, view.distance(0, s));
        biases.values[s] = static_cast<f32>(loadVector<1>(view.holds(0, s), address)[0]);
      }
    }
    return biases;
  }

  XL_FN void scaleAndBias(const View& view, const KeyValues<Spec>& biases) {
    const f32 scale = Spec::kScalesProducts ? Spec::productScale(view.arguments) : 1;
    XL_UNROLL
    for (int i = 0; i < kSums; ++i) {
      f32& score = (*this)(i / Tile::kColSlots, i % Tile::kColSlots);
      if constexpr (kPresent<Bias>) {
        score = fma(score, scale, biases.values[i % Tile::kColSlots]);
      } else if constexpr (Spec::kScalesProducts) {
        score *= scale;
      }
    }
  }

  Multiplier<Spec> multiplier_;
  Stages stages_;
  f32 sums_[kSums];
};

/// The first operand of a body whose rows are products. The Engine lets it drive each sweep, so the scores
/// are already there when the Engine loads them, and only the padding is left to do.
template <class Spec>
class Fragment<Spec, ProductRows> : public ProductTile<Spec> {
  using View = TileView<Spec>;

 public:
  /// The visit is compiled twice, so that only a row's last pass tests which slots are within the row.
  template <class Visit>
  XL_FN void sweep(View& view, Visit visit) {
    this->start(view);
    this->forEachPass(view, [&] {
      this->multiply(view);
      if (view.origin + Spec::Tile::kCols > view.cols()) return visit();
      view.isPassWhole = true;
      visit();
      view.isPassWhole = false;
    });
  }

  template <class Fill, class Wanted = Everywhere>
  XL_FN void load(const View& view, Fill fill, Wanted /*wanted*/ = {}) {
    if constexpr (kSame<Fill, Zeros>) {
      pad(view, 0);
    } else {
      pad(view, fill);
    }
  }
  XL_FN void pad(const View& view, f32 fill) {
    if (!view.isPassWhole) this->padFrom(view, [&](int /*r*/) { return view.cols(); }, fill);
  }

  XL_FN f32 max(int r) const {
    f32 scores[View::kSlots];
    XL_UNROLL
    for (int s = 0; s < View::kSlots; ++s) scores[s] = (*this)(r, s);
    return foldPairwise<View::kSlots>(scores, [](f32 a, f32 b) { return maxOrNan(a, b); });
  }
  XL_FN void repack(f32 /*after*/) {}
};

}  // namespace xl
