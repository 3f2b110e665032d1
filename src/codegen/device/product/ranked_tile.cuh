// What top-k's two sweeps share (product_sample.cuh and product_lists.cuh): the scores as they are ranked,
// which keys a row may take, and the layout of scratch memory.
//
// Besides the members of product_spec.cuh and top_k_spec.cuh, the Spec has:
//   WarpTile           The Team of each warp.
//   kScreens           Whether the scores only give ranges (screening.cuh), and are not yet results.
//   kFindsKeyTerms     Whether the sweeps compute the keys' norms for those ranges. With few queries, a
//                      separate kernel would double the time, by reading the keys again.
//   kNanLoses          Whether NaN ranks last even if the largest values win.
//   Allowed            The Tensor with a bit for each key that may win, or `Absent`.
//   kRowBytes          The size of a row's ProductRow.
#pragma once

#include "product_tile.cuh"
#include "screening.cuh"

namespace xl {

/// A row's scratch memory. All the rows follow the key terms, and the blocks' working lists follow them.
template <class Spec>
struct ProductRow {
  f32 limit;  ///< At least k of the row's scores are this good.
  u32 count;  ///< The number of Entries that the slices have left.

  /// These two share their memory, since the sample is done with before there is any Entry.
  XL_FN u32* sample() { return reinterpret_cast<u32*>(this + 1); }
  XL_FN u64* entries() { return reinterpret_cast<u64*>(this + 1); }

  XL_FN static ProductRow& of(const Arguments& arguments, i64 row) {
    i64 batches = 1;
    if constexpr (Spec::kRowsPerBatch > 0) batches = arguments.rows / Spec::kRowsPerBatch;
    return *reinterpret_cast<ProductRow*>(static_cast<u8*>(arguments.scratch) +
                                          batches * Spec::kKeyTerms * sizeof(f32) + row * Spec::kRowBytes);
  }
};

/// The order of the lists. When screening they hold upper bounds, among which NaN is the greatest.
template <class Spec>
using ListOrder = If<Spec::kScreens, Order<f32, u64, true>, ResultOrder<Spec>>;

template <class Spec>
class RankedTile : public ProductTile<Spec> {
  using Tile = typename Spec::Tile;
  using Warp = typename Spec::WarpTile;
  using View = TileView<Spec>;

 public:
  static constexpr int kLanes = kTeamSize<Warp>, kWarpRows = Tile::kRows / Warp::kRows;

  /// The bits of `Allowed` for one row in one pass, shifted so that a slot's bit has a constant place.
  struct AllowedSlots {
    u32 words[Tile::kCols / 32];

    XL_FN bool operator()(int s) const {
      return !kPresent<typename Spec::Allowed> ||
             (words[Tile::col(0, s) / 32] >> Tile::col(0, s) % 32 & 1) != 0;
    }
  };
  /// This lies at the start of shared memory.
  struct Shared {
    f32 queryTerms[Tile::kRows];
  };

  XL_FN static int firstWarpRow() { return Tile::row(threadInBlock() & -kLanes, 0); }

  XL_FN void start(const View& view) {
    ProductTile<Spec>::start(view);
    if constexpr (Spec::kScreens) {
      using Pieces = typename Spec::PieceTile;
      constexpr int kAtOnce = kLanes / Pieces::kThreadsPerRow;
      static_assert(kWarpRows % kAtOnce == 0);
      XL_NO_UNROLL
      for (int first = 0; first < kWarpRows; first += kAtOnce) {
        const int own = firstWarpRow() + first + indexInTeam<Warp>() / Pieces::kThreadsPerRow;
        const f32 term =
            Screen<Spec>::queryTermOf(view.arguments, view.firstRow + own, view.hasRowInTile(own));
        if (Pieces::indexInRow(threadInBlock()) == 0) shared().queryTerms[own] = term;
      }
      syncWarp();
    }
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      i64 length = view.hasRow(r) ? view.cols() : 0;
      if constexpr (kPresent<typename Spec::Lengths>) {
        if (view.hasRow(r))
          length = lesser<i64>(*addressOf<typename Spec::Lengths>(view.arguments, view.row(r)), length);
      }
      lengths_[r] = static_cast<u32>(greater<i64>(length, 0));
    }
  }

  /// The row's keys from this one on cannot win. It is 0 for a row that does not exist.
  XL_FN u32 length(int r) const { return lengths_[r]; }
  XL_FN static f32 queryTerm(int rowInTile) { return shared().queryTerms[rowInTile]; }

  /// Calls `visit()` for each pass. When screening, each score has become the upper bound of its range, or
  /// with `kLower` the lower bound.
  template <bool kLower, class Visit>
  XL_FN void sweep(View& view, Visit visit) {
    this->forEachPass(view, [&] {
      if constexpr (!Spec::kScreens) {
        this->multiply(view);
      } else if constexpr (Spec::kFindsKeyTerms) {
        multiplyAndWriteKeyTerms(view);
        toBounds<kLower>(view, keyTerms(view));
      } else {
        const KeyValues<Spec> terms = keyTerms(view);  // They arrive while the tensor cores work.
        this->multiply(view);
        toBounds<kLower>(view, terms);
      }
      visit();
    });
  }

  XL_FN AllowedSlots allowedSlots(const View& view, int r) const {
    AllowedSlots allowed{};
    if constexpr (kPresent<typename Spec::Allowed>) {
      const auto origin = static_cast<u32>(view.origin);
      XL_UNROLL
      for (u32 i = 0; i < Tile::kCols / 32; ++i) {
        const auto* word = addressOf<typename Spec::Allowed>(view.arguments, view.row(r), origin / 32 + i);
        allowed.words[i] = static_cast<u32>(loadVector<1>(origin + 32 * i < length(r), word)[0]) >>
                           Tile::col(view.thread, 0);
      }
    }
    return allowed;
  }

 private:
  XL_FN static Shared& shared() { return sharedAs<Shared, Spec::kBuffersAt>(); }

  /// Each of the first 128 threads adds up the squares of one key.
  XL_FN void multiplyAndWriteKeyTerms(const View& view) {
    using Operands = ProductOperands<Spec>;
    static_assert(Tile::kThreads >= Tile::kCols);
    const bool hasKey = threadInBlock() < Tile::kCols;
    f32 squares = 0;
    this->multiply(view, [&](Stage stage) {
      if (!hasKey) return;
      const u8* keys = Buffers<Spec>::get().keys[stage.keys];
      XL_UNROLL
      for (int byte = 0; byte < kChunkBytes; byte += kPieceBytes) {
        const int offset = Spec::Swizzle::ofThread(threadInBlock()) ^ Spec::Swizzle::ofRegister(byte);
        const auto piece = *reinterpret_cast<const typename Operands::Piece*>(keys + offset);
        XL_UNROLL
        for (int i = 0; i < Operands::kPerPiece; ++i) squares = fma(piece[i], piece[i], squares);
      }
    });
    if (hasKey)
      Screen<Spec>::writeKeyTerm(view.arguments, view.firstRow, view.origin + threadInBlock(), squares);
    syncBlock();
  }

  XL_FN static KeyValues<Spec> keyTerms(const View& view) {
    constexpr int kRun = Tile::col(0, 1) == 1 ? 2 : 1;
    struct alignas(kRun * sizeof(f32)) Run {
      f32 terms[kRun];
    };
    const f32* first = Screen<Spec>::keyTermsOf(view.arguments, view.firstRow) + view.col(0, 0);
    KeyValues<Spec> terms;
    XL_UNROLL
    for (int s = 0; s < Tile::kColSlots; s += kRun) {
      const Run run = *reinterpret_cast<const Run*>(first + view.distance(0, s));
      XL_UNROLL
      for (int i = 0; i < kRun; ++i) terms.values[s + i] = run.terms[i];
    }
    return terms;
  }

  template <bool kLower>
  XL_FN void toBounds(const View& view, const KeyValues<Spec>& keyTerms) {
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      const f32 ofQuery = queryTerm(view.rowInTile(r));
      XL_UNROLL
      for (int s = 0; s < Tile::kColSlots; ++s) {
        const f32 upper = Screen<Spec>::upperBound((*this)(r, s), keyTerms.values[s], ofQuery);
        (*this)(r, s) = kLower ? Screen<Spec>::lowerBound(upper, keyTerms.values[s], ofQuery) : upper;
      }
    }
  }

  u32 lengths_[Tile::kRowSlots];
};

}  // namespace xl
