// Where a row finds its inputs, when an engine keeps them in tables by slot or packs its steps without gaps.
//
// The host describes such a call as if all of its tensors had a row for each row of the batch
// (jit/call/sampler_views.h). Looking a row up is then only a matter of giving `addressOf` another row index.
// Take 3 requests of up to 4 steps each, with `slots` of [7, 2, 5] and `segments` of [0, 2, 6, 7]. Row 6 is
// step 2 of request 1. Its settings are at row 2 * 4 + 2 of the tables, and its logits at row 2 + 2.
#pragma once

#include "../tile/contracts.cuh"

namespace xl::sampling {

/// The index of a row among its request's steps. A request has several only in `verifyDrafts`.
template <class Spec>
XL_FN i64 stepOf(const Arguments& arguments, i64 row) {
  if constexpr (kPresent<typename Spec::Step>) return Spec::Step::rowOffset(arguments, row);
  return 0;
}

/// A row's index in the tables of settings, counts and biases.
struct TableRow {
  i64 index;
  /// False if the row's slot is outside the tables. The index is then that of slot 0.
  bool exists;
};

template <class Spec>
XL_FN TableRow tableRowOf(const Arguments& arguments, i64 row) {
  if constexpr (kPresent<typename Spec::Slots>) {
    const i64 slot = *addressOf<typename Spec::Slots>(arguments, row);
    const bool exists = slot >= 0 && slot < Spec::slotCount(arguments);
    return {(exists ? slot : 0) * Spec::steps(arguments) + stepOf<Spec>(arguments, row), exists};
  }
  return {row, true};
}

/// The row of ragged logits at which the request of `row` starts. It is clamped to the logits.
template <class Spec>
XL_FN i64 segmentStartOf(const Arguments& arguments, i64 row) {
  const i64 given = *addressOf<typename Spec::Segments>(arguments, row);
  return lesser(greater<i64>(given, 0), Spec::raggedRows(arguments));
}

/// A row's index in the logits and in `allowed`.
template <class Spec>
XL_FN i64 logitsRowOf(const Arguments& arguments, i64 row) {
  if constexpr (kPresent<typename Spec::Segments>)
    return segmentStartOf<Spec>(arguments, row) + stepOf<Spec>(arguments, row);
  return row;
}

/// Where a row of `verifyDrafts` stands in its sequence.
template <class Spec>
struct Step {
  i64 index;
  i64 steps;
  /// The number of drafts that the sequence has. The step after the last draft gives one more token. A
  /// sequence whose segment is empty does not have even that step, and has -1 here.
  i64 drafts;

  XL_FN Step(const Arguments& arguments, i64 row)
      : index(stepOf<Spec>(arguments, row)), steps(Spec::steps(arguments)), drafts(steps - 1) {
    if constexpr (kPresent<typename Spec::DraftCounts>)
      drafts = lesser<i64>(greater<i64>(*addressOf<typename Spec::DraftCounts>(arguments, row), 0), drafts);
    if constexpr (kPresent<typename Spec::Segments>) {
      const i64 rows = segmentStartOf<Spec>(arguments, row + steps) - segmentStartOf<Spec>(arguments, row);
      drafts = lesser(greater<i64>(rows, 0) - 1, drafts);
    }
  }

  XL_FN bool exists() const { return index <= drafts; }
  XL_FN bool hasDraft() const { return index < drafts; }
};

}  // namespace xl::sampling
