// Runs a body's verbs and stores under a schedule, of which the body knows nothing.
//
// A row of one pass is loaded once. A longer one is streamed for each stage, each time from the end at which
// the last sweep stopped, whose pass is still in registers and whose neighbours are still in the cache. A row
// that is split takes a launch for each stage: that runs the body again, finds the states of earlier stages
// in scratch memory, and does nothing after its own. Where a tile has many rows, a kernel in between totals
// their slices' states, which would rival its own share of the elements.
//
// The engine's own members are known at each point of a straight-line body, so the compiler folds them away.
// In a loop that it keeps, they are ordinary variables.
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/fragment.cuh"
#include "values.cuh"

namespace xl::row {

XL_MISTAKE(the_body_has_more_stages_than_its_spec_declares)
XL_MISTAKE(the_body_leaves_an_output_unwritten)
XL_MISTAKE(the_body_writes_an_output_twice)
XL_MISTAKE(the_body_reads_an_input_after_a_store_that_may_overwrite_it)
XL_MISTAKE(the_body_calls_readUpTo_after_its_first_verb_or_twice)

template <class... Tensors>
struct List {};

/// One `Part` for each tensor of a list.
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

/// What a kernel does with the body.
enum class Phase : u8 {
  whole,   ///< All of it, but for the sweeps of a split row's stages.
  slices,  ///< One of those sweeps.
  finish,  ///< As `whole`, for a split row's outputs by row and its total: it loads no element.
};

template <class Spec, Phase kPhase>
class Engine {
  using Place = TileView<Spec>;
  using Inputs = typename Spec::Inputs;
  static constexpr bool kIsSplit = Spec::kParts > 1;
  static constexpr bool kWritesRows = kPhase == (Spec::kHasFinish ? Phase::finish : Phase::whole);
  static constexpr bool kHasPadding = !Place::kIsFull || Place::kEdgeSlots > 0;

 public:
  using Real = typename Spec::Real;
  using Col = typename Spec::Col;
  using Integer = u64;
  using Tile = typename Spec::Tile;
  using GroupTile = typename Spec::GroupTile;
  static constexpr int kRowSlots = Place::kRowSlots, kSlots = Place::kSlots, kPlaces = Spec::kPlaces,
                       kRanked = Spec::kRanked;
  static constexpr u32 kMayBeOverwritten = Spec::kMayBeOverwritten;
  static constexpr bool kHasGroupTile = kPresent<GroupTile>;
  static constexpr bool kHoldsRow = kPhase == Phase::whole && Spec::kPasses == 1;
  /// Whether a verb may keep a Real for each slot, in place of the element that it came from.
  static constexpr bool kHasRoomToKeep =
      kHoldsRow && !kIsSplit &&
      (sizeof(typename Spec::Lead::Element) == sizeof(Real) || kRowSlots * kSlots <= 40);
  /// Unless `readUpTo` may yet spare some loads, or any vector may need the first verb's padding.
  static constexpr u32 kLoadedAtOnce =
      kHoldsRow && !Spec::kMayLimitReads && !Spec::kAnyLength ? Spec::kLoadedFirst : 0;

  /// The arrays are apart from the engine, so that its members fold before their loops are unrolled.
  XL_FN Engine(Place& view, Fragments<Spec>& fragments, PerRow<Engine, Col>& limit, PartialSums<Spec>* sums)
      : view_(view), fragments_(fragments), limit_(limit), sums_(sums) {
    if constexpr (kLoadedAtOnce != 0) load<kLoadedAtOnce>(Inputs{});
  }

  XL_FN const Arguments& arguments() const { return view_.arguments; }
  XL_FN Col cols() const { return view_.cols(); }
  XL_FN i64 row(int r) const { return view_.row(r); }
  XL_FN bool hasRow(int r) const { return view_.hasRow(r); }
  XL_FN bool holds(int r, int s) const { return view_.holds(r, s); }
  XL_FN Col col(int r, int s) const { return view_.col(r, s); }
  XL_FN Col distance(int r, int s) const { return view_.distance(r, s); }
  /// Whether the row's results so far are true ones.
  XL_FN bool isLive(int r) const { return hasRow(r) && (kPhase != Phase::slices || stages_ <= ownStage()); }
  template <class Tensor>
  XL_FN const Fragment<Spec, Tensor>& held() const {
    return fragments_;
  }

  /// One element, straight from memory.
  template <class Tensor>
  XL_FN auto fetch(int r, i64 col) const {
    static_assert(!Tensor::kIsGathered, "a gathered operand can only be swept");
    return widen(hasRow(r) ? *addressOf<Tensor>(arguments(), row(r), col) : typename Tensor::Element{});
  }
  /// True for one of a row's threads and its copies, in one pass of a sweep.
  XL_FN bool startsRow() const { return Tile::indexInRow(view_.thread) == 0 && view_.origin == 0; }

  /// Changes the padding in place, since a padded copy would double the registers.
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

  XL_FN void repackIfLong() {
    if constexpr (kHoldsRow && kRowSlots * kSlots > 72) repack(Inputs{}, notANumber<f32>());
  }

  XL_FN void readUpTo(const PerRow<Engine, Col>& limit) {
    the_body_calls_readUpTo_after_its_first_verb_or_twice(isLimited_ || hasSwept_ || stages_ > 0);
    limit_ = limit;
    isLimited_ = true;
  }

  /// Calls `visit()` with each pass loaded.
  template <class Work, class Visit>
  XL_FN void sweep(const Work& work, Visit visit) {
    static_assert((Work::kReads & kByPlace) == 0,
                  "a value by place goes only to an output by place, or to ranks");
    the_body_reads_an_input_after_a_store_that_may_overwrite_it((overwritten_ & Work::kReads) != 0);
    hasSwept_ = true;
    if constexpr (Spec::kPasses == 1) {
      constexpr u32 kLoads =
          (Work::kReads | (kHoldsRow ? Spec::kLoadedFirst : 0)) & ~kLoadedAtOnce & ~kByColumn;
      if constexpr (kLoads != 0) load<kLoads, kPaddedLow<Work>>(Inputs{});
      if constexpr (Work::kHasGroups) work.prepare();
      visit();
    } else {
      XL_NO_UNROLL
      for (int i = 0; i < Spec::kPasses; ++i) {
        view_.moveTo(isAtEnd_ ? Spec::kPasses - 1 - i : i);
        if (i > 0) loaded_ = 0;
        load<Work::kReads, kPaddedLow<Work>>(Inputs{});
        if constexpr (Work::kHasGroups) work.prepare();
        visit();
      }
      isAtEnd_ = !isAtEnd_;
      loaded_ = Work::kReads;
    }
  }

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
    } else if (kPhase != Phase::slices || stages_ <= ownStage()) {
      runStage(reducer, states);
    }
    ++stages_;
    return reducer.result([&](int r) { return states[r]; });
  }

  template <class State, int kGroups, class Combine>
  XL_FN void exchangeInGroups(State (&states)[kGroups], Combine combine) {
    static_assert(sizeof(State) <= Spec::kStateBytes,
                  "a group carries more than the spec's stateSize; raise it");
    exchange<GroupTile>(states, Spec::kGroupsSharedAt, combine);
    if constexpr (GroupTile::kWarpSteps > 0) syncBlock();
  }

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
    if (kWritesRows && view_.slice == 0) storeByRow<Tensor>(view_, valueOf);
  }
  template <class Tensor, class ValueOf>
  XL_FN void writePlaces(ValueOf valueOf) {
    markWritten(1u << Tensor::kIndex);
    if (!kWritesRows || view_.slice != 0 || !view_.owns()) return;
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      for (int place = Tile::indexInRow(view_.thread); place < kPlaces && hasRow(r);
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
              states[r] = reducer.combine(r, states[r], reducer.partial(r));
            }
          }
        });
      }
    }
    if constexpr (kIsSplit && (kPhase != Phase::slices || Spec::kStages > 1)) {
      if (!sweeps) gatherSlices(states, combine);
    }
    // With two buffers in turn, each exchange's barrier also ends the reads of the one before it.
    exchange<Tile>(states, stages_ % 2 * Spec::kExchangeBytes, combine);

    if constexpr (kPhase == Phase::slices) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) {
        if (sweeps && view_.leads(r))
          sliceStates<State>(row(r))[view_.slice * Place::kFolds + view_.fold(r)] = states[r];
      }
    } else if constexpr (kPhase == Phase::finish && Spec::kRevisits) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) {
        if (view_.leads(r)) totalOf<State>(row(r)) = states[r];
      }
    } else if constexpr (!kIsSplit && Spec::kRevisits) {
      f32 after = 0;  // The state's last word, which is usually the last to be known.
      constexpr int kBytes = lesser(sizeof(State), sizeof(after));
      XL_COPY(&after, reinterpret_cast<const u8*>(&states[0]) + sizeof(State) - kBytes, kBytes);
      repack(Inputs{}, after);
    }
  }

  template <class State>
  XL_FN State* sliceStates(i64 ofRow) const {
    u8* ofStage = static_cast<u8*>(arguments().scratch) +
                  (ofRow * Spec::kStages + stages_) * Spec::kParts * Spec::kStateBytes;
    return reinterpret_cast<State*>(ofStage);
  }
  /// The totals come after all of those, and each stage's lie side by side.
  template <class State>
  XL_FN State& totalOf(i64 ofRow) const {
    const i64 rows = arguments().rows;
    u8* ofStage = static_cast<u8*>(arguments().scratch) +
                  (Spec::kStages * Spec::kParts + stages_) * rows * Spec::kStateBytes;
    return reinterpret_cast<State*>(ofStage)[ofRow];
  }

  /// The loads of a split row's stores overlap those of its states.
  XL_FN void loadAhead() {
    view_.moveTo(isAtEnd_ ? Spec::kPasses - 1 : 0);
    load<Spec::kLoadedFirst & ~kLoadedAtOnce>(Inputs{});
  }

  template <class State>
  XL_FN void takeTotals(State (&states)[kRowSlots]) {
    loadAhead();
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) states[r] = totalOf<State>(lesser(row(r), arguments().rows - 1));
  }

  /// A row's threads share out its slices' states, which hold the identity when they are called.
  template <class State, class Combine>
  XL_FN void gatherSlices(State (&states)[kRowSlots], Combine combine) {
    if constexpr (kPhase == Phase::whole) loadAhead();
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      const State* slices = sliceStates<State>(lesser(row(r), arguments().rows - 1));
      const State identity = states[r];
      XL_UNROLL_BY(8)
      for (int first = 0; first < Spec::kParts; first += Tile::kThreadsPerRow) {
        const int slice = first + Tile::indexInRow(view_.thread);
        // A choice between two references would be one between addresses, which puts `identity` on the stack.
        states[r] = combine(r, states[r], slice < Spec::kParts ? State(slices[slice]) : State(identity));
      }
    }
  }

  /// Comes well before a cluster's exchange, so that no block then waits for another to get there.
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

  Place& view_;
  Fragments<Spec>& fragments_;
  PerRow<Engine, Col>& limit_;
  PartialSums<Spec>* sums_;
  int stages_ = 0;  // Those that are done.
  u32 loaded_ = kPhase == Phase::whole ? Spec::kStaged : 0;
  u32 written_ = 0, overwritten_ = 0;
  u32 low_ = 0, high_ = 0;  // The operands whose padding is not zeros.
  bool isAtEnd_ = kIsSplit && kPhase == Phase::whole;
  bool isLimited_ = false, hasSwept_ = false, hasJoined_ = false;
};

}  // namespace xl::row
