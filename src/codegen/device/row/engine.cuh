// The Engine runs a body's verbs and stores under a schedule, so that the body need not know the schedule.
//
// Each thread runs the whole body. When the body calls a verb, the Engine sweeps the row: it loads each pass,
// and asks the verb's reducer (reducers.cuh) for the state of the thread's own elements. The row's threads
// then combine their states, so that all of them have the result. How often a row is read depends on its
// length:
//
//   Held      The row fits in one pass. Each input is loaded once, and stays in registers.
//   Streamed  The row takes several passes, and each stage or store reads it again. A sweep starts at the
//             end where the last one stopped, since that pass is still in registers and its neighbours are
//             still in the cache. With 3 passes, a softmax visits 0, 1, 2 for its sum and 2, 1, 0 to store.
//   Split     Several blocks each take a slice of the row, and each stage is a launch. That launch runs the
//             body from the start, finds the states of earlier stages in scratch memory, sweeps for its own
//             stage, and skips the later ones. A last launch makes the stores. Where a tile has many rows, a
//             kernel in between totals the slices' states, since each block would otherwise read about as
//             many bytes of states as of elements.
//
// A body with scans is held or split, and each slice is one pass (scan/tile_scan.cuh).
//
// If the rows are products (product/product_tile.cuh), they are streamed or split, and each sweep computes
// them again. If they are segments (segment/segments.cuh), each is streamed or split as its length needs, and
// a split one has its states totalled after every stage.
//
// The Engine's counters and masks are constants at each point of a straight-line body, so the compiler folds
// them away. In a loop that the compiler does not unroll, they are ordinary variables.
//
// `Spec` has the members that tile/contracts.cuh lists. `printSpec` in print/rows.cpp adds those that only
// the Engine needs, mostly from the RowDesign of schedule/rows/design_rows.h, which explains them.
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/fragment.cuh"
#include "../tile/swap.cuh"
#include "values.cuh"

namespace xl::row {

XL_MISTAKE(the_body_has_more_stages_than_its_spec_declares)
XL_MISTAKE(the_body_has_more_scans_than_its_spec_declares)
XL_MISTAKE(the_body_leaves_an_output_unwritten)
XL_MISTAKE(the_body_writes_an_output_twice)
XL_MISTAKE(the_body_reads_an_input_after_a_store_that_may_overwrite_it)
XL_MISTAKE(the_body_calls_readUpTo_after_its_first_verb_or_twice)

template <class... Tensors>
struct List {
  static constexpr int kCount = sizeof...(Tensors);
};

/// A struct with one base `Part<Spec, Tensor>` for each Tensor of a List.
template <template <class, class> class Part, class Spec, class Tensors>
struct ForEach;
template <template <class, class> class Part, class Spec, class... Tensors>
struct ForEach<Part, Spec, List<Tensors...>> : Part<Spec, Tensors>... {};
template <class Spec, class Tensor>
class PartialSum;
template <class Spec>
using Fragments = ForEach<Fragment, Spec, typename Spec::Inputs>;
template <class Spec>
using PartialSums = ForEach<PartialSum, Spec, typename Spec::ColumnOutputs>;

/// The part of the body's work that a kernel does.
enum class Phase : u8 {
  whole,   ///< Runs everything, except that a split row's states come from scratch memory.
  slices,  ///< Sweeps one slice of a split row for one stage, and stores the state in scratch memory.
  finish,  ///< Totals a split row's states, and writes its outputs by row. It loads no element.
};

/// What the Engine tells a scan.
struct ScanTurn {
  int index;              ///< The number of scans that came before this one in the body.
  bool mayFollowAnother;  ///< Whether this block may have run a scan already.
  bool fillsTree;         ///< Whether this launch posts the slices' totals (scan/scan_tree.cuh).
};

template <class Spec, Phase kPhase>
class Engine {
  using View = TileView<Spec>;
  using Inputs = typename Spec::Inputs;
  static constexpr bool kIsSplit = Spec::kParts > 1;
  static constexpr bool kWritesRows = kPhase == (Spec::kHasFinish ? Phase::finish : Phase::whole);
  /// Whether a launch runs the body only up to its own stage.
  static constexpr bool kHasOwnStage =
      kPhase == Phase::slices || (Spec::kHasSegments && kPhase == Phase::finish);
  /// A body with many stages widens its 16-bit inputs only once, if a thread has room for them as f32.
  static constexpr bool kKeepsWidened =
      Spec::kStages > 3 && View::kRowSlots* View::kSlots* Inputs::kCount <= 64;
  static constexpr bool kHasPadding = !View::kIsFull || View::kEdgeSlots > 0;

 public:
  using Real = typename Spec::Real;
  using Col = typename Spec::Col;
  using Integer = u64;
  using Tile = typename Spec::Tile;
  using GroupTile = typename Spec::GroupTile;
  using Partners = typename Spec::Partners;
  using Scans = typename Spec::Scans;
  static constexpr int kRowSlots = View::kRowSlots, kSlots = View::kSlots, kPlaces = Spec::kPlaces,
                       kRanked = Spec::kRanked;
  /// The first kBodySlots slots hold vectors of kVector columns, whose first is a multiple of kColAlignment.
  static constexpr int kBodySlots = View::kBodySlots, kVector = View::kVector,
                       kColAlignment = Spec::kPeelsHead ? 1 : kVector;
  static constexpr bool kHasRowIndex = Spec::kHasRowIndex;
  static constexpr u32 kMayBeOverwritten = Spec::kMayBeOverwritten;
  static constexpr bool kHasGroupTile = kPresent<GroupTile>;
  static constexpr bool kHoldsRow = kPhase == Phase::whole && Spec::kPasses == 1;
  /// Whether a verb may keep a Real in registers for each slot, in place of the element that it came from.
  static constexpr bool kHasRoomToKeep =
      kHoldsRow && !kIsSplit &&
      (sizeof(typename Spec::Lead::Element) == sizeof(Real) || kRowSlots * kSlots <= 40);
  /// The inputs that are loaded before the body starts. There are none if `readUpTo` may still spare some
  /// loads, or in an any-length kernel, where any vector may need the padding that the first verb asks for.
  /// A small call loads them in any case, because waiting for its limits would take longer.
  static constexpr u32 kLoadedAtOnce =
      (Spec::kLoadsEarly ? kPhase != Phase::finish : kHoldsRow && !Spec::kMayLimitReads && !Spec::kAnyLength)
          ? Spec::kLoadedFirst
          : 0;

  /// The arrays live outside the Engine, so that the compiler can fold its members before it unrolls the
  /// loops over those arrays.
  XL_FN Engine(View& view, Fragments<Spec>& fragments, PerRow<Engine, Col>& limit, PartialSums<Spec>* sums)
      : view_(view), fragments_(fragments), limit_(limit), sums_(sums) {
    if constexpr (kLoadedAtOnce != 0) load<kLoadedAtOnce>(Inputs{});
  }

  XL_FN const Arguments& arguments() const { return view_.arguments; }
  XL_FN Col cols() const { return view_.cols(); }
  XL_FN i64 row(int r) const { return view_.row(r); }
  XL_FN i64 index(int r) const {
    if constexpr (Spec::kHasSegments) return Spec::firstIndex(arguments()) + row(r);
    return row(r);
  }
  XL_FN bool hasRow(int r) const { return view_.hasRow(r); }
  XL_FN bool holds(int r, int s) const { return view_.holds(r, s); }
  XL_FN Col col(int r, int s) const { return view_.col(r, s); }
  XL_FN Col distance(int r, int s) const { return view_.distance(r, s); }
  /// Whether the results that the body has got for this row are real. In a split row's sweep, the stages
  /// after the kernel's own give only identities.
  XL_FN bool isLive(int r) const {
    return hasRow(r) && (!kHasOwnStage || stages_ <= ownStage() + (kPhase == Phase::finish ? 1 : 0));
  }
  template <class Tensor>
  XL_FN const Fragment<Spec, Tensor>& held() const {
    return fragments_;
  }

  /// Reads one element straight from memory.
  template <class Tensor>
  XL_FN auto fetch(int r, i64 col) const {
    static_assert(!Tensor::kIsGathered, "a gathered operand can only be swept");
    using Element = typename Tensor::Element;
    const Element element = hasRow(r) ? *addressOf<Tensor>(arguments(), row(r), col) : Element{};
    if constexpr (kPacked<Element>) {
      return widenE2m1(element.bits, col & 1);
    } else {
      return widen(element);
    }
  }
  /// Whether this is the row's first thread (or a copy of it) in the row's first pass. That happens once in a
  /// sweep.
  XL_FN bool startsRow() const { return Tile::indexInRow(view_.thread) == 0 && view_.origin == 0; }

  /// Returns an input's registers, with `kPadding` in the slots beyond the row. The padding is changed in
  /// place, because a padded copy would double the registers.
  template <class Tensor, Padding kPadding>
  XL_FN const Fragment<Spec, Tensor>& padded() {
    if constexpr (kHasPadding) {
      using Element = typename Tensor::Element;
      constexpr u32 kBit = 1u << Tensor::kIndex;
      constexpr u32 kLow = kPadding == Padding::lowest ? kBit : 0,
                    kHigh = kPadding == Padding::highest ? kBit : 0;
      if ((low_ & kBit) != kLow || (high_ & kBit) != kHigh) {
        static_cast<Fragment<Spec, Tensor>&>(fragments_)
            .pad(view_, kLow    ? lowest<Element>()
                        : kHigh ? highest<Element>()
                                : Element{});
      }
      low_ = (low_ & ~kBit) | kLow;
      high_ = (high_ & ~kBit) | kHigh;
    }
    return fragments_;
  }

  /// Whether `paddedFromLimit` suits an input. It has a cost for each row, which a short row does not repay.
  /// An input that all rows share has no registers for each row.
  template <class Tensor>
  static constexpr bool kPadsFromLimit = Spec::kMayLimitReads && kSlots >= 32 && !Tensor::kSameInRows;
  /// Like `padded` with the lowest value, which the slots from the limit of `readUpTo` on get too.
  template <class Tensor>
  XL_FN const Fragment<Spec, Tensor>& paddedFromLimit() {
    static_cast<Fragment<Spec, Tensor>&>(fragments_)
        .padFrom(view_, limit_, lowest<typename Tensor::Element>());
    low_ |= 1u << Tensor::kIndex;
    high_ &= ~(1u << Tensor::kIndex);
    return fragments_;
  }

  /// Makes the compiler forget the f32 values that it has widened from packed 16-bit inputs, if a thread
  /// holds too many elements to keep both forms in registers.
  XL_FN void repackIfLong() {
    if constexpr (kHoldsRow && kRowSlots * kSlots > 72) repack(Inputs{}, notANumber<f32>());
  }

  XL_FN void readUpTo(const PerRow<Engine, Col>& limit) {
    the_body_calls_readUpTo_after_its_first_verb_or_twice(isLimited_ || hasSwept_ || stages_ > 0);
    limit_ = limit;
    isLimited_ = true;
  }

  /// Loads each pass of the inputs that `work` reads, and calls `visit()` for it. `work` is a reducer, a
  /// value or some stores.
  template <class Work, class Visit>
  XL_FN void sweep(const Work& work, Visit visit) {
    static_assert((Work::kReads & kByPlace) == 0,
                  "a value by place goes only to an output by place, or to ranks");
    the_body_reads_an_input_after_a_store_that_may_overwrite_it((overwritten_ & Work::kReads) != 0);
    hasSwept_ = true;
    if constexpr (kSame<typename Spec::Lead, ProductRows>) {
      static_cast<Fragment<Spec, ProductRows>&>(fragments_).sweep(view_, [&] {
        loaded_ = 0;
        load<Work::kReads, kPaddedLow<Work>>(Inputs{});
        if constexpr (Work::kHasGroups) work.prepare();
        visit();
      });
    } else if constexpr (Spec::kPasses == 1) {
      constexpr u32 kLoads =
          (Work::kReads | (kHoldsRow ? Spec::kLoadedFirst : 0)) & ~kLoadedAtOnce & ~kByColumn;
      if constexpr (kLoads != 0) load<kLoads, kPaddedLow<Work>>(Inputs{});
      if constexpr (Work::kHasGroups) work.prepare();
      visit();
    } else {
      const int passes = view_.passes();
      XL_NO_UNROLL
      for (int i = 0; i < passes; ++i) {
        view_.moveTo(isAtEnd_ ? passes - 1 - i : i);
        // An any-length kernel has passes for its longest row, and a shorter one leaves some of them empty.
        if (Spec::kAnyLength && !Spec::kHasSegments && !Spec::kRevisits && !isAtEnd_ && i > 0 &&
            view_.origin >= cols())
          break;
        if (i > 0) loaded_ = 0;
        load<Work::kReads, kPaddedLow<Work>>(Inputs{});
        if constexpr (Work::kHasGroups) work.prepare();
        visit();
      }
      isAtEnd_ = !isAtEnd_;
      loaded_ = Work::kReads;
    }
  }

  /// Runs one stage, and returns the reducer's result.
  template <class Reducer>
  XL_FN auto reduce(const Reducer& reducer) {
    using State = typename Reducer::State;
    static_assert(sizeof(State) <= Spec::kStateBytes,
                  "a stage carries more than the spec's stateSize; raise it");
    State states[kRowSlots];
    XL_UNROLL
    for (State& state : states) state = reducer.identity();
    the_body_has_more_stages_than_its_spec_declares(stages_ >= Spec::kStages);
    if constexpr (kPhase == Phase::whole && Spec::kHasFinish) {
      takeTotals(states);
    } else if constexpr (Spec::kHasSegments && kHasOwnStage) {
      if (stages_ < ownStage()) takeTotals(states);
      if (stages_ == ownStage()) runStage(reducer, states);
    } else if (kPhase != Phase::slices || stages_ <= ownStage()) {
      runStage(reducer, states);
    }
    ++stages_;
    return reducer.result([&](int r) { return states[r]; });
  }

  /// Fills `results` with the scan of `x`, unless this launch ends before the scan. Bit 0 of `kOptions` is
  /// kReverse. Each launch that gets this far scans its slice again, and the first of them fills the tree.
  template <template <class, class, int> class Scan, int kOptions, class X, class Rule, class Results>
  XL_FN void scan(const X& x, const Rule& rule, Results& results) {
    constexpr bool kIsReverse = (kOptions & 1) != 0;
    constexpr bool kIsStage = kIsSplit && kIsReverse != Scans::kAreTicketsReversed;
    int& done = kIsReverse ? reverseScans_ : forwardScans_;
    the_body_has_more_scans_than_its_spec_declares(
        done >= (kIsReverse ? Scans::kReverseCount : Scans::kForwardCount));
    the_body_has_more_stages_than_its_spec_declares(kIsStage && stages_ >= Spec::kStages);
    if constexpr (kPhase != Phase::finish) {
      const int launch = kPhase == Phase::slices ? ownStage() : Spec::kStages;
      const int index = forwardScans_ + reverseScans_;
      const ScanTurn turn{index, index > 0 || !kSame<typename Spec::ColumnOutputs, List<>>,
                          stages_ == launch};
      if (stages_ <= launch) sweep(x, [&] { Scan<Spec, Rule, kOptions>(view_, rule, turn).run(x, results); });
    } else if constexpr (kIsStage) {
      syncBlock();  // A stage has a barrier, since the stages before and after it share a buffer.
    }
    ++done;
    stages_ += kIsStage ? 1 : 0;
  }

  template <class State, int kGroups, class Combine>
  XL_FN void exchangeInGroups(State (&states)[kGroups], Combine combine) {
    static_assert(sizeof(State) <= Spec::kStateBytes,
                  "a group carries more than the spec's stateSize; raise it");
    exchange<GroupTile>(states, Spec::kGroupsSharedAt, combine);
    if constexpr (GroupTile::kWarpSteps > 0) syncBlock();
  }

  /// Replaces `values` by those of the thread whose index is this one's xor `kMask`.
  template <int kMask, class T, int kCount>
  XL_FN void exchangeWith(T (&values)[kCount]) {
    if constexpr (kMask >= Tile::kThreads) {
      // The exchange uses the cluster's barrier, at which `join` may already have arrived.
      if (hasJoined_) awaitCluster();
      hasJoined_ = false;
    }
    swapWithThread<Tile, Partners, kMask>(values);
  }

  /// Sweeps the row to write the outputs in the mask `kWrites`, which may overwrite the inputs in
  /// `kOverwrites`.
  template <u32 kWrites, u32 kOverwrites, class Work, class Visit>
  XL_FN void store(const Work& work, Visit visit) {
    if constexpr (kPhase == Phase::whole && kWrites != 0) sweep(work, [&] { visit(work); });
    markWritten(kWrites);
    overwritten_ |= kOverwrites;
  }
  template <class Tensor, class ValueOf>
  XL_FN void write(ValueOf valueOf) const {
    Fragment<Spec, Tensor>::store(view_, valueOf);
  }
  template <class Tensor, class IndexOf, class ValueOf>
  XL_FN void overwrite(IndexOf indexOf, ValueOf valueOf) const {
    Fragment<Spec, Tensor>::overwrite(view_, indexOf, valueOf);
  }
  template <class Tensor, class X>
  XL_FN void addToColumns(const X& x) const {
    static_cast<PartialSum<Spec, Tensor>&>(*sums_).add(view_, x);
  }
  template <class Tensor, class ValueOf>
  XL_FN void writeRows(ValueOf valueOf) {
    markWritten(1u << Tensor::kIndex);
    if (writesRows()) storeByRow<Tensor>(view_, valueOf);
  }
  /// Writes the places from `first` up to `end`.
  template <class Tensor, class ValueOf>
  XL_FN void writePlaces(ValueOf valueOf, int first = 0, int end = kPlaces) {
    if (first == 0) markWritten(1u << Tensor::kIndex);
    if (!writesRows() || !view_.owns()) return;
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      for (int place = first + Tile::indexInRow(view_.thread); place < end && hasRow(r);
           place += Tile::kThreadsPerRow)
        *addressOf<Tensor>(arguments(), row(r), place) = narrow<typename Tensor::Element>(valueOf(r, place));
    }
  }

  XL_FN void finish() const {
    the_body_leaves_an_output_unwritten(written_ != Spec::kOutputs);
    if constexpr (kPhase != Phase::slices) bodyEnds();
  }

 private:
  XL_FN int ownStage() const { return Spec::kStages == 1 ? 0 : static_cast<int>(arguments().stage); }

  XL_FN bool writesRows() const {
    return kWritesRows && view_.slice == 0 && (!kHasOwnStage || ownStage() == Spec::kStages - 1);
  }

  XL_FN void markWritten(u32 outputs) {
    the_body_writes_an_output_twice((written_ & outputs) != 0);
    written_ |= outputs;
  }

  template <u32 kOperands, u32 kLow = 0, class... Tensors>
  XL_FN void load(List<Tensors...> /*inputs*/) {
    (((kOperands >> Tensors::kIndex & 1) != 0                          ? load < Tensors,
      kHasPadding && (kLow >> Tensors::kIndex & 1) != 0 > (fragments_) : void()),
     ...);
    loaded_ |= kOperands;
  }
  template <class Tensor, bool kLow>
  XL_FN void load(Fragment<Spec, Tensor>& fragment) {
    constexpr u32 kBit = 1u << Tensor::kIndex;
    if ((loaded_ & kBit) != 0) return;
    low_ = kLow ? low_ | kBit : low_ & ~kBit;
    high_ &= ~kBit;
    If<kLow, typename Tensor::Element, Zeros> fill{};
    if constexpr (kLow) fill = lowest<typename Tensor::Element>();
    if constexpr (Spec::kMayLimitReads) {
      fragment.load(view_, fill,
                    [&](int r, int s) { return !isLimited_ || distance(r, s) < limit_(r) - col(r, 0); });
    } else {
      fragment.load(view_, fill);
    }
  }
  template <class... Tensors>
  XL_FN void repack(List<Tensors...> /*inputs*/, f32 after) {
    (static_cast<Fragment<Spec, Tensors>&>(fragments_).repack(after), ...);
  }

  template <class Reducer, class State>
  XL_FN void runStage(const Reducer& reducer, State (&states)[kRowSlots]) {
    const auto combine = [&](int r, const State& a, const State& b) { return reducer.combine(r, a, b); };
    const bool sweeps = !kIsSplit || (kPhase == Phase::slices && stages_ == ownStage());
    join<Tile>();
    if constexpr (!kIsSplit || kPhase == Phase::slices) {
      if (sweeps) {
        sweep(reducer, [&] {
          XL_UNROLL
          for (int r = 0; r < kRowSlots; ++r) {
            if constexpr (Spec::kPasses == 1) {
              states[r] = reducer.partial(r);
            } else {
              states[r] = withPass(reducer, r, states[r]);
            }
          }
        });
      }
    }
    if constexpr (kIsSplit && (kPhase != Phase::slices || (Spec::kStages > 1 && !Spec::kHasSegments))) {
      if (!sweeps) gatherSlices(states, combine);
    }
    // Stages use two buffers in turn. The barrier of one exchange therefore also ends all reads of the buffer
    // that the next exchange will write.
    exchange<Tile>(states, stages_ % 2 * Spec::kExchangeBytes, combine);

    if constexpr (kPhase == Phase::slices) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) {
        if (sweeps && view_.leads(r))
          sliceStates<State>(row(r))[view_.slice * View::kFolds + view_.fold(r)] = states[r];
      }
    } else if constexpr (kPhase == Phase::finish && Spec::kRevisits) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) {
        if (view_.leads(r)) totalOf<State>(row(r)) = states[r];
      }
    } else if constexpr (!kIsSplit && Spec::kRevisits && !kKeepsWidened) {
      // The repacking must come after the exchange, so it is made to depend on the state's last word, which
      // is usually the last to be known.
      f32 after = 0;
      constexpr int kBytes = lesser(sizeof(State), sizeof(after));
      XL_COPY(&after, reinterpret_cast<const u8*>(&states[0]) + sizeof(State) - kBytes, kBytes);
      repack(Inputs{}, after);
    }
  }

  /// The states that a row's slices leave for the current stage. Scratch memory is [row][stage][part].
  template <class State>
  XL_FN State* sliceStates(i64 ofRow) const {
    u8* ofStage = static_cast<u8*>(arguments().scratch) +
                  (ofRow * Spec::kStages + stages_) * view_.parts() * Spec::kStateBytes;
    return reinterpret_cast<State*>(ofStage);
  }
  /// A row's total for the current stage. The totals follow all the slices' states, as [stage][row].
  template <class State>
  XL_FN State& totalOf(i64 ofRow) const {
    const i64 rows = arguments().rows;
    u8* ofStage = static_cast<u8*>(arguments().scratch) +
                  (Spec::kStages * view_.parts() + stages_) * rows * Spec::kStateBytes;
    return reinterpret_cast<State*>(ofStage)[ofRow];
  }

  /// Starts the loads that a split row's stores will need, so that they overlap the loads of its states.
  XL_FN void loadAhead() {
    view_.moveTo(isAtEnd_ ? view_.passes() - 1 : 0);
    load<Spec::kLoadedFirst & ~kLoadedAtOnce>(Inputs{});
  }

  template <class State>
  XL_FN void takeTotals(State (&states)[kRowSlots]) {
    if constexpr (kPhase == Phase::whole) loadAhead();
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) states[r] = totalOf<State>(lesser(row(r), arguments().rows - 1));
  }

  /// The row's threads each combine some of its slices' states. `states` must hold the identity on entry.
  template <class State, class Combine>
  XL_FN void gatherSlices(State (&states)[kRowSlots], Combine combine) {
    if constexpr (kPhase == Phase::whole) loadAhead();
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      const State* slices = sliceStates<State>(lesser(row(r), arguments().rows - 1));
      const State identity = states[r];
      // Both sides are copied, because a choice between two references would be a choice between addresses,
      // which puts `identity` on the stack.
      const auto stateAt = [&](int first) {
        const int slice = first + Tile::indexInRow(view_.thread);
        return slice < view_.parts() ? State(slices[slice]) : State(identity);
      };
      if constexpr (Spec::kHasSegments) {
        // A segment may have thousands of slices for each lane. A tree over each batch keeps the sum
        // accurate.
        constexpr int kBatch = sizeof(State) * kRowSlots <= 8 ? 32 : sizeof(State) * kRowSlots <= 32 ? 8 : 2;
        const auto merge = [&](const State& a, const State& b) { return combine(r, a, b); };
        XL_NO_UNROLL
        for (int first = 0; first < view_.parts(); first += kBatch * Tile::kThreadsPerRow) {
          const auto part = [&](int i) { return stateAt(first + i * Tile::kThreadsPerRow); };
          states[r] = merge(states[r], combineInThread<kBatch>(part, merge));
        }
      } else {
        XL_UNROLL_BY(8)
        for (int first = 0; first < Spec::kParts; first += Tile::kThreadsPerRow)
          states[r] = combine(r, states[r], stateAt(first));
      }
    }
  }

  /// Prepares a cluster exchange. This is called well before the exchange, so that no block has to wait there
  /// for another block to be ready.
  template <class Over>
  XL_FN void join() {
    if constexpr (Over::kBlockSteps > 0) {
      if (!hasJoined_) prepareAllReduce<Over>();
      hasJoined_ = true;
    }
  }

  template <class Over, class State, class Combine>
  XL_FN void exchange(State (&states)[Over::kRowSlots], int sharedAt, Combine combine) {
    join<Over>();
    allReduce<Over>(
        states, *reinterpret_cast<ReduceScratch<Over, State>*>(static_cast<u8*>(sharedMemory()) + sharedAt),
        combine);
    if constexpr (Over::kBlockSteps > 0) hasJoined_ = false;
  }

  View& view_;
  Fragments<Spec>& fragments_;
  PerRow<Engine, Col>& limit_;
  PartialSums<Spec>* sums_;
  int stages_ = 0;  // The number of stages that are done.
  int forwardScans_ = 0, reverseScans_ = 0;
  u32 loaded_ = kPhase == Phase::whole ? Spec::kStaged : 0;
  u32 written_ = 0, overwritten_ = 0;
  // Masks of the inputs that are padded with their lowest and their highest value. The others are padded with
  // zeros.
  u32 low_ = 0, high_ = 0;
  bool isAtEnd_ = kIsSplit && kPhase == Phase::whole;
  bool isLimited_ = false, hasSwept_ = false, hasJoined_ = false;
};

}  // namespace xl::row
