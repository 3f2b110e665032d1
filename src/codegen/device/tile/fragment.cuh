// A thread's share of one tensor under a Window, and the loads and stores that move it.
#pragma once

#include "tile_view.cuh"
#include "vector.cuh"

namespace xl {

struct Everywhere {
  XL_FN bool operator()(int /*r*/, int /*s*/) const { return true; }
};

template <class Spec, class Tensor>
class Fragment {
  using Element = typename Tensor::Element;
  using Place = TileView<Spec>;
  using Body = Vector<Element, Tensor::kAccess>;
  using Single = Vector<Element, 1>;
  /// The slots of a vector that share one element of a tensor by groups.
  static constexpr int kSpread = lesser(Tensor::kGroup, Place::kVector);
  static constexpr int kRowStep = Tensor::kSameInRows ? Place::kRowSlots
                                  : Spec::kAlongRows  ? greater(Tensor::kAccess, Tensor::kRowsAlike)
                                                      : 1;
  static constexpr int kEdgeRowStep = Spec::kAlongRows ? 1 : kRowStep;
  static constexpr int kColStep = Spec::kAlongRows ? 1 : Tensor::kAccess * kSpread;
  static constexpr bool kHasPairs = kHalf<Element> && Tensor::kAccess > 1;
  static constexpr int kBodyAccesses = Place::kBodySlots / kColStep;
  /// Tested first, so that the front end drops the fringe's code. That is quicker than inlining it.
  static constexpr bool kIsAllBody = Place::kEdgeSlots == 0;

 public:
  /// Slots outside the tensor get `fill`, so that a reduction to which it is neutral needs no mask. So do
  /// those of an access that starts at a slot where `wanted(r, s)` is false.
  template <class Fill = Zeros, class Wanted = Everywhere>
  XL_FN void load(const Place& view, Fill fill = {}, Wanted wanted = {}) {
    if constexpr (kPresent<Tensor>) {
      forEachAccess(view, [&](int r, int s, bool inside, const Element* address) {
        const bool reads = inside && (Tensor::kSameInRows || wanted(r, s));
        if (kIsAllBody || s < Place::kBodySlots) {
          body_[r / kRowStep][s / kColStep] = Body::template load<Spec::kReuse>(reads, address, fill);
        } else {
          edges_[r / kEdgeRowStep][s - Place::kBodySlots] = Single::load(reads, address, fill);
        }
      });
      if constexpr (Spec::kAlongRows) endLoads();
    }
  }

  /// For a `load` that comes later.
  XL_FN static void prefetch(const Place& view) {
    forEachAccess(
        view, [](int /*r*/, int /*s*/, bool inside, const Element* address) { prefetchIf(inside, address); });
  }

  /// A block's vectors in shared memory. Each thread touches only its own, so they need no barrier.
  using Staged = Body[Place::kRowSlots / kRowStep][kBodyAccesses][Spec::Tile::kThreads];

  XL_FN static void stage(const Place& view, Staged& staged) {
    forEachAccess(view, [&](int r, int s, bool inside, const Element* address) {
      if (s < Place::kBodySlots)
        startCopy(inside, address, staged[r / kRowStep][s / kColStep][threadInBlock()].packet);
    });
  }
  /// As `load`, once those copies have arrived.
  XL_FN void loadStaged(const Place& view, const Staged& staged) {
    forEachAccess(view, [&](int r, int s, bool inside, const Element* address) {
      if (kIsAllBody || s < Place::kBodySlots) {
        body_[r / kRowStep][s / kColStep] = staged[r / kRowStep][s / kColStep][threadInBlock()];
      } else {
        edges_[r / kEdgeRowStep][s - Place::kBodySlots] = Single::load(inside, address, Zeros{});
      }
    });
  }

  /// Writes `value(r, s)` to each slot. A tensor by groups gets that of each group's first column.
  template <class Value>
  XL_FN static void store(const Place& view, Value value) {
    forEachAccess(view, [&](int r, int s, bool inside, Element* address) {
      const auto element = [&](int i) { return Spec::kAlongRows ? value(r + i, s) : value(r, s + i); };
      const bool writes =
          inside && view.owns() && (Tensor::kGroup == 1 || view.col(r, s) % Tensor::kGroup == 0);
      if (kIsAllBody || s < Place::kBodySlots) {
        Body::of(element).store(writes, address);
        if constexpr (kBodyAccesses > 8) endOverlap();  // A long row leaves no registers for it.
      } else {
        Single::of(element).store(writes, address);
      }
    });
  }

  /// Comes after `store`, to change one column of each row. The thread that stored it does that, so the two
  /// keep their order.
  template <class Index, class Value>
  XL_FN static void overwrite(const Place& view, Index index, Value value) {
    static_assert(Tensor::kGroup == 1, "replacedAt goes to an output by element");
    using Col = typename Place::Col;
    keepStoresInOrder();
    XL_UNROLL
    for (int r = 0; r < Place::kRowSlots; ++r) {
      const Col col =
          static_cast<u64>(index(r)) < static_cast<u64>(view.cols()) ? static_cast<Col>(index(r)) : -1;
      bool isOwn = false;
      XL_UNROLL
      for (int s = 0; s < Place::kSlots; s += s < Place::kBodySlots ? kColStep : 1) {
        const auto within = static_cast<Unsigned<sizeof(Col)>>(col - view.col(r, 0) - view.distance(r, s));
        isOwn |= view.holds(r, s) && within < (s < Place::kBodySlots ? kColStep : 1);
      }
      Single::of([&](int /*i*/) {
        return value(r);
      }).store(isOwn && view.owns() && view.hasRow(r), addressOf<Tensor>(view.arguments, view.row(r), col));
    }
  }

  XL_FN Element element(int r, int s) const {
    if (!kIsAllBody && s >= Place::kBodySlots)
      return edges_[r / kEdgeRowStep][s - Place::kBodySlots].element(0);
    return body_[r / kRowStep][s / kColStep].element((Spec::kAlongRows ? r : s) % Tensor::kAccess);
  }
  XL_FN Wide<Element> operator()(int r, int s) const { return widen(element(r, s)); }
  /// The word of two 16-bit floats that a slot of the body is in.
  XL_FN u32 pair(int r, int s) const {
    return body_[r / kRowStep][s / kColStep].packet.words[(Spec::kAlongRows ? r : s) % Tensor::kAccess / 2];
  }

  /// Puts another `fill` outside the rows. That takes a choice for each vector, and none for each slot.
  XL_FN void pad(const Place& view, Element fill) {
    XL_UNROLL
    for (int r = 0; r < Place::kRowSlots; r += kRowStep) {
      XL_UNROLL
      for (int i = 0; i < kBodyAccesses; ++i) {
        if (!view.holds(r, i * kColStep)) body_[r / kRowStep][i] = Body::filledWith(fill);
      }
    }
    XL_UNROLL
    for (int r = 0; r < Place::kRowSlots; r += kEdgeRowStep) {
      XL_UNROLL
      for (int i = 0; i < Place::kEdgeSlots; ++i) {
        if (!view.holds(r, Place::kBodySlots + i)) edges_[r / kEdgeRowStep][i] = Single::filledWith(fill);
      }
    }
  }

  /// The greatest of `kCount` slots from `first` on, or NaN. Whole words of 16-bit floats need no widening.
  template <int kCount = Place::kSlots>
  XL_FN Wide<Element> max(int r, int first = 0) const {
    // Along rows a word has one slot of two rows, which share its maximum's instructions.
    constexpr int kInWord = Spec::kAlongRows ? 1 : 2;
    constexpr int kWords = kHasPairs ? lesser(kCount, Place::kBodySlots) / kInWord : 0;
    Vector<Element, kWords == 0 ? 1 : 2> best{};
    if constexpr (kWords > 0) {
      const auto word = [&](int i) { return pair(r, first + kInWord * i); };
      best.packet.words[0] =
          foldSlots<kWords>(word, [](u32 a, u32 b) { return maxOfPairs(Element{}, a, b); });
    }
    constexpr int kHalves = kWords > 0 ? kInWord : 0;
    return maxOfSlots<kHalves + kCount - kInWord * kWords>([&](int i) {
      return i < kHalves ? best[Spec::kAlongRows ? r % 2 : i]
                         : (*this)(r, first + kInWord * kWords + i - kHalves);
    });
  }

  /// Comes between two uses of the elements, with the last result of the first.
  XL_FN void repack(f32 after) {
    XL_UNROLL
    for (auto& row : body_) {
      XL_UNROLL
      for (Body& vector : row) vector.repack(after);
    }
  }

 private:
  template <class Access>
  XL_FN static void forEachAccess(const Place& view, Access access) {
    XL_UNROLL
    for (int r = 0; r < Place::kRowSlots; r += kIsAllBody ? kRowStep : kEdgeRowStep) {
      const auto exact = [&](int s) {
        return addressOf<Tensor>(view.arguments, view.row(r), view.col(r, s));
      };
      Element* const start = exact(0);
      XL_UNROLL
      for (int i = 0; i < kBodyAccesses + Place::kEdgeSlots; ++i) {
        if (kEdgeRowStep < kRowStep && i < kBodyAccesses && r % kRowStep != 0) continue;
        const int s = i < kBodyAccesses ? i * kColStep : Place::kBodySlots + (i - kBodyAccesses);
        const bool inside = (Tensor::kSameInRows || view.hasRow(r)) && view.holds(r, s);
        if constexpr (Tensor::kIsGathered) {
          const i64 entry = view.entry(r, s, inside);
          access(r, s, entry >= 0, addressOf<Tensor>(view.arguments, view.row(r), entry));
        } else {
          constexpr bool kSteps = Spec::kColsAreLinear && Tensor::kGroup == 1;
          access(r, s, inside,
                 kSteps && (kIsAllBody || s < Place::kBodySlots)
                     ? start + Tensor::colOffset(view.arguments, view.distance(r, s))
                     : exact(s));
        }
      }
    }
  }

  Body body_[Place::kRowSlots / kRowStep][kBodyAccesses];
  Single edges_[Place::kRowSlots / kEdgeRowStep][greater(Place::kEdgeSlots, 1)];
};

/// Writes `value(r)` for each row slot. Adjacent rows go as one vector where their address allows: a Plan
/// asks no alignment of an output by row.
template <class Tensor, class Spec, class Value>
XL_FN void storeByRow(const TileView<Spec>& view, Value value) {
  using Element = typename Tensor::Element;
  constexpr int kRows = Spec::kHasRowVectors ? Tensor::kRowsAdjacent : 1;
  XL_UNROLL
  for (int r = 0; r < TileView<Spec>::kRowSlots; r += kRows) {
    if (!view.leads(r)) continue;
    Element* const address = addressOf<Tensor>(view.arguments, view.row(r));
    if constexpr (kRows > 1) {
      if (bitCast<u64>(address) % sizeof(Element[kRows]) == 0) {
        Vector<Element, kRows>::of([&](int i) { return value(r + i); }).store(true, address);
        continue;
      }
    }
    XL_UNROLL
    for (int i = 0; i < kRows; ++i) address[i] = narrow<Element>(value(r + i));
  }
}

}  // namespace xl
