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

  /// Moves the view to each pass in turn, and calls `visit(done)` once the scores are there. `done` counts
  /// the passes so far, from 1. `inspect(stage)` may read each step's buffers while they are multiplied. The
  /// whole block must call this.
  template <class Visit, class Inspect>
  XL_FN void sweep(View& view, PassOrder order, Inspect inspect, Visit visit) {
    stages_.start(view, order);
    XL_NO_UNROLL
    for (int done = 1, pass = 0; done <= order.count; ++done, pass = order.after(pass)) {
      view.moveTo(pass);
      multiply(view, order, inspect);
      scaleAndBias(view);
      visit(done);
    }
  }

  XL_FN f32& operator()(int r, int s) {
    return sums_[Spec::Accumulator::ofRegister(r * Tile::kColSlots + s)];
  }
  XL_FN f32 operator()(int r, int s) const {
    return sums_[Spec::Accumulator::ofRegister(r * Tile::kColSlots + s)];
  }

  /// Replaces each score by `change(r, score, valueOf(s))`, where `valueOf` is called once for each key.
  template <class ValueOf, class Change>
  XL_FN void changeByKey(ValueOf valueOf, Change change) {
    XL_UNROLL
    for (int s = 0; s < Tile::kColSlots; ++s) {
      const f32 value = valueOf(s);
      XL_UNROLL
      for (int r = 0; r < Tile::kRowSlots; ++r) (*this)(r, s) = change(r, (*this)(r, s), value);
    }
  }

 private:
  template <class Inspect>
  XL_FN void multiply(const View& view, PassOrder order, Inspect inspect) {
    // The sums start anew, which tells the compiler that it may use their registers between passes.
    XL_UNROLL
    for (int i = 0; i < kSums; ++i) sums_[i] = unspecified();
    constexpr int kLast = Operands::kChunks - 1;
    if constexpr (kLast > 0) step<kChunkBytes, true>(view, order, 0, inspect);
    XL_NO_UNROLL
    for (int chunk = 1; chunk < kLast; ++chunk) step<kChunkBytes, false>(view, order, chunk, inspect);
    step<Operands::kLastChunkBytes, kLast == 0>(view, order, kLast, inspect);
    if constexpr (Stages::kHoldsTwo) {
      Multiplier<Spec>::template finish<0>(sums_);
      stages_.release(view, order);
    }
  }

  template <int kBytes, bool kIsFirst, class Inspect>
  XL_FN void step(const View& view, PassOrder order, int chunk, Inspect inspect) {
    const Stage stage = stages_.acquire(view, order, chunk);
    Multiplier<Spec>::template multiply<kBytes>(stage, sums_, !kIsFirst);
    inspect(stage);
    if constexpr (!Stages::kHoldsTwo || !kIsFirst) {
      Multiplier<Spec>::template finish<Stages::kHoldsTwo ? 1 : 0>(sums_);
      stages_.release(view, order);
    }
  }

  XL_FN void scaleAndBias(const View& view) {
    using Bias = typename Spec::KeyBias;
    const f32 scale = Spec::kScalesProducts ? Spec::productScale(view.arguments) : 1;
    if constexpr (kPresent<Bias>) {
      const auto* first = addressOf<Bias>(view.arguments, view.firstRow, view.col(0, 0));
      const auto biasOf = [&](int s) {
        const auto* address = first + Bias::colOffset(view.arguments, view.distance(0, s));
        return static_cast<f32>(loadVector<1>(view.holds(0, s), address)[0]);
      };
      changeByKey(biasOf, [&](int /*r*/, f32 score, f32 bias) { return fma(score, scale, bias); });
    } else if constexpr (Spec::kScalesProducts) {
      XL_UNROLL
      for (int i = 0; i < kSums; ++i) sums_[i] *= scale;
    }
  }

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
  XL_FN void forEachPass(View& view, Visit visit) {
    this->sweep(
        view, {this->passesOf(view)}, [](Stage /*stage*/) {},
        [&](int /*done*/) {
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
    if (!view.isPassWhole) padFrom(view, [&](int /*r*/) { return view.cols(); }, fill);
  }
  /// Only the pass that holds the limit, and any after it, pay for a comparison in each slot.
  template <class Limit>
  XL_FN void padFrom(const View& view, const Limit& limit, f32 fill) {
    XL_UNROLL
    for (int r = 0; r < View::kRowSlots; ++r) {
      if (view.origin + Spec::Tile::kCols <= limit(r)) continue;
      XL_UNROLL
      for (int s = 0; s < View::kSlots; ++s) {
        if (view.distance(r, s) >= limit(r) - view.col(r, 0)) (*this)(r, s) = fill;
      }
    }
  }

  XL_FN f32 max(int r) const {
    return maxOfSlots<View::kSlots>([&](int s) { return (*this)(r, s); });
  }
  XL_FN void repack(f32 /*after*/) {}
};

}  // namespace xl
