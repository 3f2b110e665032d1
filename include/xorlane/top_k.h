// Exact top-k and sorting. NaN ranks above +inf, -0 equals +0, and the lower index wins a tie.
#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"
#include "xorlane/scores.h"

namespace xorlane {

struct TopKOptions {
  int axis = -1;
  /// Whether the greatest elements win, or the least.
  bool largest = true;
  /// If false, the results may come in any order that is the same on every run, which saves a large k its
  /// sort.
  bool sorted = true;
  /// One i32 or i64 for each row. Elements from that column on are ignored, and a row that is then shorter
  /// than k is padded with index -1.
  std::optional<ConstTensorView> lengths;
  /// Values to write in place of the indices. It has the indices' type, and is either a vector along `axis`
  /// or broadcasts to the input.
  std::optional<ConstTensorView> payload;

  /// What is written as the values.
  Scores scores = Scores::raw;
  /// Multiplies the logits, so it is 1 / temperature. It must be positive and finite.
  double scale = 1;
  /// A further factor of the logits, one for each row.
  std::optional<ConstTensorView> scales;
  /// With Scores::logProbability, receives each row's logsumexp.
  std::optional<TensorView> logSumExp;
  /// For expert routing: divides the k weights by their sum.
  bool renormalize = false;
  /// For expert routing: is added to the weights to choose and order the experts. The weights that are
  /// written do not include it.
  std::optional<ConstTensorView> bias;

  /// Makes the scores independent of the number of rows, and of a row's position and alignment. Raw results
  /// are always independent of them.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;

  /// For expert routing: the experts form this many equal groups of neighbours, and only the experts of a
  /// row's best `topGroups` groups may be chosen. A `topGroups` of 0 keeps all groups. A group's score is the
  /// sum of its best `groupScoreOf` biased weights.
  int groups = 1;
  int topGroups = 0;
  int groupScoreOf = 2;
  /// For expert routing: multiplies the weights that are written.
  double weightScale = 1;

  /// The column at which each row's window starts. The row's length and its indices count from there. It goes
  /// only with raw scores. `starts`, `offsets` and `tableRows` each have one i32 or i64 for each row.
  std::optional<ConstTensorView> starts;
  /// Is added to each index of the row.
  std::optional<ConstTensorView> offsets;
  /// The row of `pageTable` that each row of the input uses. By default, row r uses row r.
  std::optional<ConstTensorView> tableRows;
  /// Maps index i, after its offset, to pageTable[row, i / pageSize] * pageSize + i % pageSize. The result is
  /// -1 if the table has no such entry, or a negative one.
  std::optional<ConstTensorView> pageTable;
  int pageSize = 1;

  /// For expert routing: a boolean for each row. Where it is true, the experts are -1 and their weights 0.
  std::optional<ConstTensorView> padding;
};

/// Writes the best k elements of each row, and their indices. k is the extent of `indices` (i32 or i64) along
/// the axis. Pass `std::nullopt` as `values` to get only the indices.
void topK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options = {});

/// The Plan's operands are `input`, `output` (the values), `indices`, and whichever tensors the options have.
Plan planTopK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const TopKOptions& options = {});

struct SortOptions {
  int axis = -1;
  bool descending = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// A stable sort, which is top-k of all the elements. Pass `std::nullopt` as `values` for an argsort.
void sort(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
          const TensorView& indices, const SortOptions& options = {});
Plan planSort(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const SortOptions& options = {});

/// Describes dense rows and their results, so that a Plan can be made without tensors. See `Rows`.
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
