#pragma once

#include <cstdint>
#include <optional>

#include "xorlane/layout.h"

namespace xorlane {

/// The algorithm of top-k. All strategies give the same results, except for the order of unsorted ones.
enum class Strategy : std::uint8_t {
  automatic,
  network,    ///< Sorting networks in registers: k up to 32.
  threshold,  ///< For long rows: finds each chunk's maximum, and reads the best chunks again.
  radix,      ///< Radix selection over the whole row: any k.
  bitonic,    ///< A sorting network over a warp's lanes: any k of a short row.
  grid,       ///< Selection and radix sort by the whole GPU, through scratch memory: the largest k.
  sieve,      ///< For a large k or an outer axis: keeps what reaches a bound that samples give.
};

/// Which row lengths a kernel is made for. docs/jit.md has the costs.
enum class Fit : std::uint8_t {
  adaptive,   ///< Like `exact`, until lengths keep changing or a warm-up has made any-length kernels.
  exact,      ///< A kernel for each length: the fastest.
  anyLength,  ///< A kernel for each power of two. A Plan takes any length up to the one it was planned with.
};

/// How a problem is mapped onto the GPU. A field that is left at its default is chosen for you, and
/// `Plan::schedule` returns the choice.
struct Schedule {
  Strategy strategy = Strategy::automatic;
  /// The layout of one tile. It maps "register", "lane", "warp" and "block" (within a cluster) onto "row" and
  /// "col".
  std::optional<LinearLayout> layout;
  /// How many tiles of a row a thread loads before it uses any.
  int repeats = 0;
  /// Above 1, each row is cut into up to this many parts, whose results are combined through scratch memory.
  /// If a row over a narrow or odd inner dim is folded, its subrows count as parts too. In top-k, only the
  /// threshold, grid and sieve strategies take this field. A body with scans gets as many parts as cover the
  /// row in one pass each, if that is more.
  int slices = 0;
  /// For the threshold and network strategies: the elements in a chunk, which is a power of two. For
  /// top-k of products: one pass of keys in this many is sampled.
  int chunk = 0;
  /// The most registers that a thread should take, which decides how many blocks share a multiprocessor.
  /// Top-k always keeps the 64 or more that its sorts need.
  int registers = 0;
  Fit fit = Fit::adaptive;
  /// From sm_90 on, lets the kernel start while the previous kernel in the stream is ending. The kernel only
  /// prefetches until the previous one is done.
  bool dependentLaunch = false;
};

}  // namespace xorlane
