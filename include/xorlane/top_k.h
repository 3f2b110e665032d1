// Exact top-k and sorting. NaN ranks above +inf, -0 equals +0, and the lower index wins a tie.
#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"
#include "xorlane/scores.h"

namespace xorlane {

struct TopKOptions {
  int axis = -1;
  bool largest = true;
  /// False allows any order that is the same on every run, which spares a large k its sort.
  bool sorted = true;
  /// i32 or i64, one a row: later elements are ignored. A row shorter than k is padded with index -1.
  std::optional<ConstTensorView> lengths;
  /// Of the indices' type, a vector along `axis` or broadcast to the input: written in place of each index.
  std::optional<ConstTensorView> payload;

  Scores scores = Scores::raw;
  /// Multiplies the logits: 1 / temperature. Positive and finite.
  double scale = 1;
  /// A further factor for each row.
  std::optional<ConstTensorView> scales;
  /// With Scores::logProbability: gets each row's logsumexp.
  std::optional<TensorView> logSumExp;
  /// For expert routing: divides the k weights by their sum.
  bool renormalize = false;
  /// For expert routing: added to the weights to choose and order them, but not to those
  /// written.
  std::optional<ConstTensorView> bias;

  /// Scores depend neither on the number of rows nor on a row's place or alignment. Raw results never do.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;

  /// For expert routing: the experts make this many equal runs, and only those of a row's best `topGroups`
  /// may be chosen. 0 keeps all. A group's score is the sum of its best `groupScoreOf` biased weights.
  int groups = 1;
  int topGroups = 0;
  int groupScoreOf = 2;
  /// For expert routing: multiplies the weights that are written.
  double weightScale = 1;

  /// These three are i32 or i64, one a row. A row's window starts there, and its length and indices count
  /// from there. For raw scores.
  std::optional<ConstTensorView> starts;
  /// Added to each index.
  std::optional<ConstTensorView> offsets;
  /// The row of `pageTable` to take. By default, the row's own.
  std::optional<ConstTensorView> tableRows;
  /// Index i then becomes pageTable[row, i / pageSize] * pageSize + i % pageSize, or -1 if the table has no
  /// such entry or a negative one.
  std::optional<ConstTensorView> pageTable;
  int pageSize = 1;
};

/// k is the extent of `indices` (i32 or i64) along the axis. Pass `std::nullopt` as `values` for indices
/// alone.
void topK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options = {});

/// The Plan takes `input`, `output` for the values and `indices`, and whichever tensors the options have.
Plan planTopK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const TopKOptions& options = {});

struct SortOptions {
  int axis = -1;
  bool descending = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// Stable: top-k of all the elements. Pass `std::nullopt` as `values` for an argsort.
void sort(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
          const TensorView& indices, const SortOptions& options = {});
Plan planSort(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const SortOptions& options = {});

/// As `Rows`, with the results' shape.
struct TopKRows {
  DType dtype = DType::f32;
  std::int64_t cols = 0;
  std::int64_t k = 1;
  DType indexType = DType::i64;
  std::int64_t rows = Rows{}.rows;
};

inline Plan planTopK(const Context& context, const TopKRows& rows, const TopKOptions& options = {}) {
  return planTopK(context, Rows{rows.dtype, rows.cols, rows.rows}.view(),
                  Rows{rows.dtype, rows.k, rows.rows}.view(), Rows{rows.indexType, rows.k, rows.rows}.view(),
                  options);
}

}  // namespace xorlane
