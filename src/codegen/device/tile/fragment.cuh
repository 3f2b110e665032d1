// A Fragment is a thread's elements of one tensor for one pass of a TileView, with the loads and stores that
// move them. The elements of the row's body move as vectors, and its edge elements one by one. contracts.cuh
// describes the Spec and the Tensor.
#pragma once

#include "tile_view.cuh"
#include "unaligned.cuh"

namespace xl {

struct Everywhere {
  XL_FN bool operator()(int /*r*/, int /*s*/) const { return true; }
};

template <class Spec, class Tensor>
class Fragment {
  using Element = typename Tensor::Element;
  using View = TileView<Spec>;
  static constexpr int kWidth = Tensor::kJoined;
  using Body = Vector<Element, kWidth>;
  using Single = Vector<Element, 1>;
  /// The numbers in one element. The schedule gives both columns of a packed element to one thread.
  static constexpr int kPacking = kPacked<Element> ? 2 : 1;
  /// In a tensor by groups or a packed one, the slots of a vector that share one element.
  static constexpr int kSpread = greater(lesser(Tensor::kGroup, View::kVector), kPacking);
  /// The row slots that one access covers. kColStep is the same for slots.
  static constexpr int kRowStep = Tensor::kSameInRows ? View::kRowSlots
                                  : Spec::kAlongRows  ? greater(kWidth, Tensor::kRowsAlike)
                                                      : 1;
  static constexpr int kEdgeRowStep = Spec::kAlongRows ? 1 : kRowStep;
  static constexpr int kColStep = Spec::kAlongRows ? kSpread : kWidth * kSpread;
  static constexpr bool kHasPairs = kHalf<Element> && kWidth > 1;
  static constexpr int kBodyAccesses = View::kBodySlots / kColStep;
  /// Conditions test this first, so that the compiler's front end drops the code for edge elements. That
  /// compiles sooner than inlining the code and removing it later.
  static constexpr bool kIsAllBody = View::kEdgeSlots == 0;

 public:
  /// Slots outside the tensor get `fill`, so a reduction for which `fill` is neutral needs no mask. An access
  /// is also skipped, and filled, if `wanted(r, s)` is false for its first slot.
  template <class Fill = Zeros, class Wanted = Everywhere>
  XL_FN void load(const View& view, Fill fill = {}, Wanted wanted = {}) {
    if constexpr (kPresent<Tensor>) {
      forEachAccess(view, [&](int r, int s, bool inside, const Element* address) {
        const bool reads = inside && (Tensor::kSameInRows || wanted(r, s));
        if (kIsAllBody || s < View::kBodySlots) {
          body_[r / kRowStep][s / kColStep] = loadVector(view, r, reads, address, fill);
        } else {
          edges_[r / kEdgeRowStep][s - View::kBodySlots] = Single::load(reads, address, fill);
        }
      });
      // For a team's segment, ptxas 13.0 would give all the loads a few registers, and wait for each load in
      // order to copy it over its fill. It does not if the slots are filled again afterwards.
      constexpr bool kFillsAgain = Spec::kHasSegments && Spec::kPasses == 1 && kWidth == 1;
      if constexpr (Spec::kAlongRows || kFillsAgain) endLoads();
      if constexpr (kFillsAgain && kSame<Fill, Zeros>) pad(view, Element{});
      if constexpr (kFillsAgain && !kSame<Fill, Zeros>) pad(view, fill);
    }
  }

  /// Starts to bring the elements into the L2 cache, for a later `load`.
  XL_FN static void prefetch(const View& view) {
    forEachAccess(
        view, [](int /*r*/, int /*s*/, bool inside, const Element* address) { prefetchIf(inside, address); });
  }

  /// Room in shared memory for a block's vectors. Each thread touches only its own, so no barrier is needed.
  using Staged = Body[View::kRowSlots / kRowStep][kBodyAccesses][Spec::Tile::kThreads];

  /// Starts to copy the body's vectors to shared memory in the background.
  XL_FN static void stage(const View& view, Staged& staged) {
    forEachAccess(view, [&](int r, int s, bool inside, const Element* address) {
      if (s < View::kBodySlots)
        startCopy(inside, address, staged[r / kRowStep][s / kColStep][threadInBlock()].packet);
    });
  }
  /// Like `load`, from the copies that `stage` started. The caller must first wait with `awaitCopies`.
  XL_FN void loadStaged(const View& view, const Staged& staged) {
    forEachAccess(view, [&](int r, int s, bool inside, const Element* address) {
      if (kIsAllBody || s < View::kBodySlots) {
        body_[r / kRowStep][s / kColStep] = staged[r / kRowStep][s / kColStep][threadInBlock()];
      } else {
        edges_[r / kEdgeRowStep][s - View::kBodySlots] = Single::load(inside, address, Zeros{});
      }
    });
  }

  /// Writes `value(r, s)` to each slot. A tensor by groups gets the value of each group's first column.
  /// `wanted` is as for `load`.
  template <class Value, class Wanted = Everywhere>
  XL_FN static void store(const View& view, Value value, Wanted wanted = {}) {
    forEachAccess(view, [&](int r, int s, bool inside, Element* address) {
      const auto element = [&](int i) {
        return Spec::kAlongRows ? value(r + i / kPacking, s + i % kPacking) : value(r, s + i);
      };
      const bool writes = inside && wanted(r, s) && view.owns() &&
                          (Tensor::kGroup == kPacking || view.col(r, s) % Tensor::kGroup == 0);
      if (kIsAllBody || s < View::kBodySlots) {
        Body::of(element).store(writes, address);
        // A long row leaves no registers with which to compute the next vector early.
        if constexpr (kBodyAccesses > 8) endOverlap();
      } else {
        Single::of(element).store(writes, address);
      }
    });
  }

  /// After `store`, writes `value(r)` to the column `index(r)` of each row. The thread that stored that
  /// column also overwrites it, which keeps the two writes in order.
  template <class Index, class Value>
  XL_FN static void overwrite(const View& view, Index index, Value value) {
    static_assert(Tensor::kGroup == 1, "replacedAt goes to an output by element");
    using Col = typename View::Col;
    keepStoresInOrder();
    XL_UNROLL
    for (int r = 0; r < View::kRowSlots; ++r) {
      const Col col =
          static_cast<u64>(index(r)) < static_cast<u64>(view.cols()) ? static_cast<Col>(index(r)) : -1;
      bool isOwn = false;
      XL_UNROLL
      for (int s = 0; s < View::kSlots; s += s < View::kBodySlots ? kColStep : 1) {
        const auto within = static_cast<Unsigned<sizeof(Col)>>(col - view.col(r, 0) - view.distance(r, s));
        isOwn |= view.holds(r, s) && within < (s < View::kBodySlots ? kColStep : 1);
      }
      Single::of([&](int /*i*/) {
        return value(r);
      }).store(isOwn && view.owns() && view.hasRow(r), addressOf<Tensor>(view.arguments, view.row(r), col));
    }
  }

  XL_FN Element element(int r, int s) const {
    if (!kIsAllBody && s >= View::kBodySlots)
      return edges_[r / kEdgeRowStep][s - View::kBodySlots].element(0);
    return body_[r / kRowStep][s / kColStep].element((Spec::kAlongRows ? r : s) % kWidth);
  }
  XL_FN Wide<Element> operator()(int r, int s) const {
    if constexpr (kPacked<Element>) {
      return body_[r / kRowStep][s / kColStep][(Spec::kAlongRows ? r % kWidth * 2 : 0) + s % kColStep];
    } else {
      return widen(element(r, s));
    }
  }
  /// The 32-bit word that holds a slot of the body, for a tensor of 16-bit floats.
  XL_FN u32 pair(int r, int s) const {
    return body_[r / kRowStep][s / kColStep].packet.words[(Spec::kAlongRows ? r : s) % kWidth / 2];
  }

  /// Sets the slots outside the rows to a new `fill`. This costs one select for each vector, and not for each
  /// slot.
  XL_FN void pad(const View& view, Element fill) {
    XL_UNROLL
    for (int r = 0; r < View::kRowSlots; r += kRowStep) {
      XL_UNROLL
      for (int i = 0; i < kBodyAccesses; ++i) {
        if (!view.holds(r, i * kColStep)) body_[r / kRowStep][i] = Body::filledWith(fill);
      }
    }
    XL_UNROLL
    for (int r = 0; r < View::kRowSlots; r += kEdgeRowStep) {
      XL_UNROLL
      for (int i = 0; i < View::kEdgeSlots; ++i) {
        if (!view.holds(r, View::kBodySlots + i)) edges_[r / kEdgeRowStep][i] = Single::filledWith(fill);
      }
    }
  }

  /// Like `pad`, for the slots from the column `limit(r)` on too. Vectors must lie along the row.
  template <class Limit>
  XL_FN void padFrom(const View& view, const Limit& limit, Element fill) {
    XL_UNROLL
    for (int r = 0; r < View::kRowSlots; ++r) {
      const auto keepUpToLimit = [&](auto& vector, int s, typename View::Col width) {
        const auto left = view.holds(r, s) ? limit(r) - view.col(r, 0) - view.distance(r, s) : 0;
        if (left < width) vector.keepFirst(static_cast<int>(greater<typename View::Col>(left, 0)), fill);
      };
      XL_UNROLL
      for (int i = 0; i < kBodyAccesses; ++i) keepUpToLimit(body_[r][i], i * kColStep, kColStep);
      XL_UNROLL
      for (int i = 0; i < View::kEdgeSlots; ++i) keepUpToLimit(edges_[r][i], View::kBodySlots + i, 1);
    }
  }

  /// The greatest of `kCount` slots from `first` on, or NaN if one is NaN. Words of two 16-bit floats are
  /// compared without being widened.
  template <int kCount = View::kSlots>
  XL_FN Wide<Element> max(int r, int first = 0) const {
    // With kAlongRows a word holds one slot of each of two rows, and both rows share the same instructions.
    constexpr int kInWord = Spec::kAlongRows ? 1 : 2;
    constexpr int kWords = kHasPairs ? lesser(kCount, View::kBodySlots) / kInWord : 0;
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

  /// Call this between two uses of the elements, with the last result of the first use. See `Vector::repack`.
  XL_FN void repack(f32 after) {
    XL_UNROLL
    for (auto& row : body_) {
      XL_UNROLL
      for (Body& vector : row) vector.repack(after);
    }
  }

 private:
  template <class Fill>
  XL_FN static Body loadVector(const View& view, int r, bool reads, const Element* address, Fill fill) {
    if constexpr (kWidth == Tensor::kAccess) {
      return Body::template load<Spec::kReuse>(reads, address, fill);
    } else {
      // All of a row's vectors are misaligned alike, so they share the arithmetic on `head`.
      const u32 head = headOf<kWidth>(addressOf<Tensor>(view.arguments, view.row(r), view.head[r]));
      return loadUnaligned<kWidth, Tensor::kAccess>(reads, address, head, fill);
    }
  }

  /// Calls `access(r, s, inside, address)` for the first slot of each vector, and for each edge element.
  template <class Access>
  XL_FN static void forEachAccess(const View& view, Access access) {
    XL_UNROLL
    for (int r = 0; r < View::kRowSlots; r += kIsAllBody ? kRowStep : kEdgeRowStep) {
      const auto exact = [&](int s) {
        return addressOf<Tensor>(view.arguments, view.row(r), view.col(r, s));
      };
      Element* const start = exact(0);
      XL_UNROLL
      for (int i = 0; i < kBodyAccesses + View::kEdgeSlots; ++i) {
        if (kEdgeRowStep < kRowStep && i < kBodyAccesses && r % kRowStep != 0) continue;
        const int s = i < kBodyAccesses ? i * kColStep : View::kBodySlots + (i - kBodyAccesses);
        const bool inside = (Tensor::kSameInRows || view.hasRow(r)) && view.holds(r, s);
        if constexpr (Tensor::kIsGathered) {
          const i64 entry = view.entry(r, s, inside);
          access(r, s, entry >= 0, addressOf<Tensor>(view.arguments, view.row(r), entry));
        } else {
          constexpr bool kSteps = Spec::kColsAreLinear && Tensor::kGroup == kPacking;
          access(r, s, inside,
                 kSteps && (kIsAllBody || s < View::kBodySlots)
                     ? start + Tensor::colOffset(view.arguments, view.distance(r, s))
                     : exact(s));
        }
      }
    }
  }

  Body body_[View::kRowSlots / kRowStep][kBodyAccesses];
  Single edges_[View::kRowSlots / kEdgeRowStep][greater(View::kEdgeSlots, 1)];
};

/// Writes `value(r)` for each row slot, to an output with one element for each row. Adjacent rows go as one
/// vector if the address is aligned. That is tested at run time, since a Plan asks no alignment of such an
/// output. The row language's printer adds the two members that this reads.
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
