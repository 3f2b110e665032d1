#pragma once

#include <cstdint>
#include <optional>

#include "xorlane/layout.h"

namespace xorlane {

/// How top-k works. All give the same results, but for the order of unsorted ones.
enum class Strategy : std::uint8_t {
  automatic,
  network,    ///< Sorting networks in registers: k up to 32.
  threshold,  ///< One read that keeps each chunk's maximum, then the best chunks again: long rows.
  radix,      ///< Radix selection over the whole row: any k.
  bitonic,    ///< A sorting network over a warp's lanes: any k of a short row.
  grid,       ///< Selection and merge sort by the whole GPU, through scratch memory: the largest k.
  sieve,      ///< One read keeps what reaches a bound from samples: a large k, or an outer axis.
};

/// Which row lengths a kernel is made for. docs/jit.md has the costs.
enum class Fit : std::uint8_t {
  adaptive,   ///< As `exact`, until lengths keep changing or a warm-up has made kernels for any length.
  exact,      ///< A kernel for each length: the fastest.
  anyLength,  ///< A kernel for each power of two. A Plan takes any length up to the one it was planned with.
};

/// How a problem is laid on the GPU. A field that is left at its default is chosen for you, and
/// `Plan::schedule` gives the choice back.
struct Schedule {
  Strategy strategy = Strategy::automatic;
  /// One tile: from "register", "lane", "warp" and "block" (of a cluster) onto "row" and "col".
  std::optional<LinearLayout> layout;
  /// How many tiles of a row a thread loads before it uses any.
  int repeats = 0;
  /// Above 1, each row is cut into up to this many parts, which meet in scratch memory. Over a narrow or odd
  /// inner dim, the strands of a folded row count among them. Of top-k's strategies, the threshold, the grid
  /// and the sieve take it.
  int slices = 0;
  /// For the threshold and the network: the elements in a chunk, a power of two.
  int chunk = 0;
  /// The most registers that a thread should take, which decides how many blocks share a multiprocessor.
  /// Top-k keeps what its sorts need, which is 64 or more.
  int registers = 0;
  Fit fit = Fit::adaptive;
  /// From sm_90 on, lets the kernel start while the one before it in the stream ends. It only prefetches
  /// until that one is done.
  bool dependentLaunch = false;
};

}  // namespace xorlane
