// Start here: a map of top-k's device code, its terms, and what its `Spec` template parameter must provide.
//
// select/             Selection and sorting of Entries, which know nothing of top-k's Spec. The sampler and
//                     the device functions use them too.
// select/top_k/       The building blocks that need the Spec: loading, scoring, taking samples and writing.
// select/strategies/  The kernels. Each file opens with its algorithm and why it is exact.
//
// Terms
//   Key, Entry  An element's value, and its value with its column, as unsigned integers (order.cuh).
//   bound       An Entry that serves as a cutoff. An Entry "reaches" a bound if it is greater or equal.
//   winner      One of a row's best k elements.
//   place       A position in a list or in a row's result, counting from 0.
//   rank        An Entry's position in the order, counting from 1 for the best.
//   chunk       A run of neighbouring elements of one row that is summarised by its maximum.
//   team        The threads that share a list in shared memory: a block or a warp (team.cuh).
//   source      A callable that supplies a thread's Entries, and can be run again (team.cuh).
//
// The Spec is a struct of types, constants and functions that print/top_k.cpp prints for each kernel. Besides
// the part that all kernels share (tile/contracts.cuh), every strategy's Spec has:
//   Entry, kColShift   The Entry's type (u32, u64 or u128), and the shift of its column (order.cuh).
//   kK, k(arguments)   The greatest k that the kernel takes, and the k of this launch.
//   kLargest           Whether the greatest values win, or the least.
//   kIsNetwork         Whether the strategy is the network one.
//   kScores            What is written as the values (see Scores below).
//   kRenormalizes      Whether the winners' scores are divided by their sum.
//   scale(arguments), weightScale(arguments)
//                      The factor of the logits, and the factor of the routing weights that are written.
//   kDividesByScales   Whether a row's value in `Scales` divides its logits, as a temperature does.
//   kGroups, kTopGroups
//                      The groups of experts, and how many are kept. Both are 1 if no group is dropped.
//   Input, Output, Indices, LogSumExp, Lengths, Scales, Bias, Payload, Starts, Offsets, PageTable, TableRows
//                      The operands (see include/xorlane/top_k.h). Each is a Tensor, or `Absent`.
// With a page table it has `kPageSize`. With more than one group it has:
//   GroupTile          A Tile with one row for each group that the block ranks at once.
//   kGroupScoreOf, kGroupRunBits
//                      How many experts add up to a group's score, and the log2 of that, rounded up.
//
// Each strategy then adds the fields of its structs in schedule/select/strategy_designs.h, which describes
// them. The field `binBits` is printed as `kBinBits`, and `teamTile` as `TeamTile`.
//   network    NetworkDesign, and `kRunBits`: the log2 of kK, rounded up.
//   bitonic    BitonicDesign. Its steps are `exchange(i)` for each i below `kExchanges`.
//   threshold  SelectionDesign, and `kScratchBytes`: the scratch memory of a row.
//   radix      SelectionDesign. For a held row, `kSorts` says whether the results are sorted.
//   sieve      SelectionDesign and SieveDesign. With buckets, `kBucketBits` is the log2 of kBuckets, rounded
//              up, and `kScratchBytes` is the scratch memory of a row.
//   grid       GridDesign and `kScratchBytes`. If `kSorts`, also GridSortDesign.
#pragma once

#include "../../platform/numbers.cuh"

namespace xl {

/// What top-k writes as its values. This mirrors `xorlane::Scores` in include/xorlane/scores.h.
enum class Scores : u8 { raw, logProbability, softmax, sigmoid, sqrtSoftplus };

}  // namespace xl
