// Runs a body of the row language on segments: rows of different lengths, which offsets cut from one axis.
//
// A segment is run as a call of its own. A thread copies the launch's arguments, moves each operand's address
// to the segment, and sets the row's length. The Engine then works as it does for any row whose length comes
// with the launch. The Problem's rows are the other dims, such as the 64 features of [edges, 64].
//
// The work is shared out by elements, among warps that never wait for each other. The axis is cut into
// windows of equal width, and there is a warp for each window and each tile of rows. A segment's length then
// decides who runs it:
//
//   Short   A team of a few lanes holds it in registers, so that a warp runs several segments at once. There
//           are teams of up to two sizes, such as 4 lanes for 32 columns and 16 lanes for 128.
//   Medium  The whole warp.
//   Long    A segment of two windows or more is split into slices of one window each. The last slice also
//           takes the remainder. Each slice holds the first column of exactly one window, whose warp runs it.
//
// A short or medium segment i belongs to the window that holds `offsets[i] + kWeight * i`. The weight stands
// for the fixed cost of a segment, so a million empty segments are shared out too.
//
// For example, take windows of 100 columns, a weight of 10, and the offsets [0, 5, 95, 370, 380]. Segments 0
// and 1 are at 0 and 15, and belong to window 0. Segment 3 is at 400, and belongs to window 4. Segment 2 has
// 275 columns, and is split: window 1 runs its columns 0 to 99, and window 2 its columns 100 to 274.
//
// The first launch finishes all short and medium segments, and notes which slice each window has. For the
// long segments, each stage then takes two launches: `runSlices` leaves each slice's state in scratch memory,
// and `totalSlices` combines those. If the body stores elements, `storeSlices` does that last.
//
// print/segments.cpp prints a struct `Layout` with these members:
//   WarpSpec, TeamSpecs      The Spec of the warp's tile, and a List of the teams', the smallest first.
//   TotalsTile               A tile of one row, in which a warp combines the states of many slices.
//   kLanes                   The lanes of a warp.
//   kWeight                  The weight of a segment.
//   Offset, offsetAt(a, i)   The type of the offsets, and the address of one.
//   count(a)                 The number of segments.
//   Shifts                   A List with a Shift for each operand whose address depends on the segment.
//   Prefetched, Zeroed       Lists of the inputs that are narrow enough to prefetch, as Shifts, and of the
//                            outputs by element, as Tensors.
//   narrow(words, ...)       Sets the words that hold a row's length and the first row's index.
#pragma once

#include "../row/kernels.cuh"
#include "offsets.cuh"

namespace xl::row {

/// The bytes by which an operand's address moves for each column before the segment, and for each segment.
template <int kOperand, i64 kColumnBytes, i64 kSegmentBytes>
struct Shift {
  static constexpr int kIndex = kOperand;
  static constexpr i64 kPerColumn = kColumnBytes, kPerSegment = kSegmentBytes;
};

/// The Spec of a long segment's kernels. The number of its parts comes from its length.
template <class Spec>
struct SlicedSpec : Spec {
  static constexpr int kParts = 2;
  static constexpr bool kHasFinish = Spec::kStages > 0;
};

/// The Specs of `totalSlices`, which loads no element.
template <class Spec>
struct FewSlicesSpec : SlicedSpec<Spec> {
  using Inputs = List<>;
};
template <class Spec, class TotalsTile>
struct ManySlicesSpec : FewSlicesSpec<Spec> {
  using Tile = TotalsTile;
  static constexpr bool kPeelsHead = false, kHasRowVectors = false;
};

/// One warp's share of a call. `Run::body<Spec, kPhase>(view)` runs the operation's body.
template <class Layout, class Run>
class Window {
  using Spec = typename Layout::WarpSpec;
  using Col = typename Spec::Col;
  using Words = typename Spec::Words;
  using Query = typename Offsets<Layout>::Query;
  static constexpr int kLanes = Layout::kLanes, kTileRows = Spec::Tile::kRows;

 public:
  XL_FN explicit Window(const Arguments& arguments) : arguments_(arguments), offsets_(arguments) {
    const u64 rowTiles = (arguments.rows + kTileRows - 1) / kTileRows;
    const u64 warp =
        (arguments.firstRowTile + blockInGrid()) * (threadsInBlock() / kLanes) + threadInBlock() / kLanes;
    window_ = static_cast<i64>(warp / rowTiles);
    rowTile_ = static_cast<i64>(warp % rowTiles);
  }

  XL_FN void runSlices() const {
    if (window_ >= windows()) return;
    const Col segment = Spec::kStages <= 1 || arguments_.stage == 0 ? runWholeSegments() : notedSegment();
    if (segment >= 0) runSlice<Spec::kStages == 0 ? Phase::whole : Phase::slices>(offsets_.segment(segment));
  }

  XL_FN void totalSlices() const {
    const Col index = window_ < windows() ? notedSegment() : -1;
    if (index < 0) return;
    const Segment<Col> segment = offsets_.segment(index);
    const Words words = sliced(segment);
    const Col slices = segment.length / width(), slice = sliceOf(segment);
    // A tile of many rows has few lanes for each, which would take long over many slices. Then the slices'
    // warps share out the tile's rows instead.
    if constexpr (kTileRows > 1) {
      if (slices <= kFewSlices) {
        if (slice == 0) run<FewSlicesSpec<Spec>, Phase::finish>(words, rowTile_);
        return;
      }
    }
    XL_NO_UNROLL
    for (Col r = slice; r < kTileRows; r += slices)
      run<ManySlicesSpec<Spec, typename Layout::TotalsTile>, Phase::finish>(words, rowTile_ * kTileRows + r);
  }

  XL_FN void storeSlices() const {
    const Col index = window_ < windows() ? notedSegment() : -1;
    if (index >= 0) runSlice<Phase::whole>(offsets_.segment(index));
  }

 private:
  static constexpr int kFewSlices = 16, kLineBytes = 128;
  /// With more for each warp, the L2 cache drops lines before they are used.
  static constexpr int kPrefetchedBytes = kLanes * kLineBytes;

  XL_FN static int lane() { return threadInBlock() & (kLanes - 1); }
  XL_FN Col width() const { return Spec::window(arguments_); }
  XL_FN i64 windows() const { return Layout::windows(arguments_); }
  XL_FN bool maySplit() const { return Spec::cols(arguments_) / 2 >= width(); }
  XL_FN Col firstWindowOf(const Segment<Col>& segment) const {
    return (segment.start + width() - 1) / width();
  }
  XL_FN Col sliceOf(const Segment<Col>& segment) const {
    return static_cast<Col>(window_) - firstWindowOf(segment);
  }

  /// Scratch memory starts with each window's long segment, or -1. Each window then has room for two states
  /// of each row and stage. A long segment takes the room of all its windows, for its slices and its totals.
  XL_FN i64* notes() const { return static_cast<i64*>(arguments_.scratch); }
  XL_FN Col notedSegment() const { return static_cast<Col>(notes()[window_]); }
  XL_FN Words sliced(const Segment<Col>& segment) const {
    Words words = narrowed(segment);
    const i64 bytesPerWindow = 2 * arguments_.rows * Spec::kStages * Spec::kStateBytes;
    words.scratch =
        moved(words.scratch, (windows() + 1) / 2 * 2 * sizeof(i64) + firstWindowOf(segment) * bytesPerWindow);
    return words;
  }

  /// The arguments of a call on one segment. With `hasRows` false, that call reads and writes nothing.
  XL_FN Words narrowed(const Segment<Col>& segment, bool hasRows = true) const {
    Words words = Spec::words(arguments_);
    words.firstRowTile = 0;
    words.rows = hasRows ? words.rows : 0;
    Layout::narrow(words, hasRows ? segment.length : 0, segment.index * arguments_.rows);
    shift(words, segment, typename Layout::Shifts{});
    return words;
  }
  template <class... Shifts>
  XL_FN static void shift(Words& words, const Segment<Col>& segment, List<Shifts...> /*shifts*/) {
    ((words.operands[Shifts::kIndex] =
          moved(words.operands[Shifts::kIndex],
                segment.start * Shifts::kPerColumn + segment.index * Shifts::kPerSegment)),
     ...);
  }
  /// An empty tensor's address is null, to which C++ allows nothing to be added.
  XL_FN static void* moved(void* address, i64 bytes) {
    if constexpr (!XL_ON_GPU) return bitCast<void*>(bitCast<i64>(address) + bytes);
    return static_cast<u8*>(address) + bytes;
  }

  template <class Under, Phase kPhase>
  XL_FN static void run(const Words& words, i64 rowTile, Col slice = 0) {
    Run::template body<Under, kPhase>(TileView<Under>(words, TilePosition{rowTile, static_cast<u32>(slice)}));
  }
  template <Phase kPhase>
  XL_FN void runSlice(const Segment<Col>& segment) const {
    run<SlicedSpec<Spec>, kPhase>(sliced(segment), rowTile_, sliceOf(segment));
  }

  /// Whether a segment is split. Offsets that fall can make long segments overlap, and a window has only one
  /// slice. So a segment is split only if its first and last windows find it, and then all between do.
  XL_FN bool isSplit(const Segment<Col>& segment) const {
    if (segment.length / 2 < width()) return false;
    const i64 first = firstWindowOf(segment), last = first + segment.length / width() - 1;
    Query ends[] = {{first * width() + 1}, {last * width() + 1}};
    offsets_.search(ends);
    return ends[0].found == segment.index + 1 && ends[1].found == segment.index + 1;
  }

  /// Runs the window's short and medium segments. Returns the long segment of which it has a slice, or -1.
  XL_FN Col runWholeSegments() const {
    const i64 begin = window_ * width();
    Query queries[] = {{begin, Layout::kWeight}, {begin + width(), Layout::kWeight}, {begin + 1}};
    offsets_.search(queries);
    Col sliced = queries[2].found - 1;
    if (sliced >= 0) {
      const Segment<Col> segment = offsets_.segment(sliced);
      const Col slice = sliceOf(segment);
      if (slice < 0 || slice >= segment.length / width() || !isSplit(segment)) sliced = -1;
    }
    if (Spec::kStages > 0 && maySplit() && rowTile_ == 0 && lane() == 0) notes()[window_] = sliced;
    zeroOutside(typename Layout::Zeroed{});
    runRange(queries[0].found, queries[1].found, typename Layout::TeamSpecs{});
    return sliced;
  }

  /// Takes a segment for each lane at a time, and runs them by their lengths. Neighbouring segments go to
  /// neighbouring teams of the smallest size, whose loads then share cache lines. With teams of 4 lanes,
  /// lanes 0, 4, 8 and so on take the first 8 segments.
  template <class... Teams>
  XL_FN void runRange(Col first, Col end, List<Teams...> /*teams*/) const {
    constexpr int kSizes[] = {Teams::Tile::kThreads..., kLanes};
    const int place = lane() % kSizes[0] * (kLanes / kSizes[0]) + lane() / kSizes[0];
    const Col lastCol = offsets_[end];
    Col prefetched = 0;
    XL_NO_UNROLL
    for (; first < end; first += kLanes) {
      bool waits = first + place < end;
      const Segment<Col> own = offsets_.segment(waits ? first + place : first);
      prefetchIf(first + kLanes + lane() < end,
                 Layout::offsetAt(arguments_, lesser<Col>(first + kLanes + lane() + 1, end)));
      prefetch(prefetched, shuffle(own.start, lane()), lastCol, typename Layout::Prefetched{});
      (runShort<Teams>(own, waits), ...);
      inTurn<kLanes>(own, waits, [&](const Segment<Col>& segment, bool /*exists*/) {
        if (!isSplit(segment)) run<Spec, Phase::whole>(narrowed(segment), rowTile_);
      });
    }
  }

  /// Runs those of the lanes' waiting segments that this kind of team holds.
  template <class Team>
  XL_FN void runShort(const Segment<Col>& own, bool& waits) const {
    const bool fits = waits && own.length <= TileView<Team>::kPassCols;
    waits = waits && !fits;
    inTurn<Team::Tile::kThreads>(own, fits, [&](const Segment<Col>& segment, bool exists) {
      run<Team, Phase::whole>(narrowed(segment, exists), rowTile_);
    });
  }

  /// Each team of `kSize` lanes calls `visit(segment, true)` for the segment of each of its lanes that
  /// `isChosen`. A team that has none left calls `visit(segment, false)`, so that the warp stays converged.
  template <int kSize, class Visit>
  XL_FN static void inTurn(const Segment<Col>& own, bool isChosen, Visit visit) {
    using Lanes = LaneSet<kLanes>;
    Lanes left = ballot<kLanes>(isChosen) >> (lane() & -kSize) & (~Lanes{0} >> (kLanes - kSize));
    XL_NO_UNROLL
    for (; anyLane<kLanes>(left != 0); left &= left - 1) {
      const int holder = countLanes(~left & (left - 1));
      visit(shuffle(own, (holder ^ lane()) & (kSize - 1)), left != 0);
    }
  }

  /// Teams load too few bytes at a time to keep memory busy. So the warp brings the columns after `reached`
  /// into the L2 cache, as it has those before `done`. The first Shift is the widest.
  XL_FN static void prefetch(Col& /*done*/, Col /*reached*/, Col /*end*/, List<> /*inputs*/) {}
  template <class Widest, class... Others>
  XL_FN void prefetch(Col& done, Col reached, Col end, List<Widest, Others...> /*inputs*/) const {
    const Col from = greater(done, reached);
    done = lesser<Col>(reached + kPrefetchedBytes / Widest::kPerColumn, end);
    const auto start = [&](int operand, int bytesPerColumn) {
      const i64 byte = i64{from} * bytesPerColumn + lane() * kLineBytes;
      prefetchIf(byte < i64{done} * bytesPerColumn, moved(Spec::words(arguments_).operands[operand], byte));
    };
    start(Widest::kIndex, Widest::kPerColumn);
    (start(Others::kIndex, Others::kPerColumn), ...);
  }

  /// Writes zeros to the window's columns that come before the first offset or after the last.
  template <class... Outputs>
  XL_FN void zeroOutside(List<Outputs...> /*outputs*/) const {
    if constexpr (sizeof...(Outputs) > 0) {
      const i64 begin = window_ * width();
      XL_NO_UNROLL
      for (int side = 0; side < 2; ++side) {
        const i64 from = side == 0 ? begin : greater<i64>(begin, offsets_[offsets_.count()]);
        const i64 to = lesser<i64>(begin + width(), side == 0 ? offsets_[0] : Spec::cols(arguments_));
        if (from >= to) continue;
        const Words words = narrowed({0, static_cast<Col>(from), static_cast<Col>(to - from)});
        TileView<Spec> view(words, TilePosition{rowTile_, 0});
        XL_NO_UNROLL
        for (int pass = 0; pass < view.passes(); ++pass) {
          view.moveTo(pass);
          (Fragment<Spec, Outputs>::store(view, [](int /*r*/, int /*s*/) { return forStoring<Outputs>(0); }),
           ...);
        }
      }
    }
  }

  const Arguments& arguments_;
  Offsets<Layout> offsets_;
  i64 window_;
  i64 rowTile_;
};

}  // namespace xl::row
