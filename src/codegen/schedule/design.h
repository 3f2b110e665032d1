// A Schedule with every choice made, and what follows from it. All heuristics are behind these two functions,
// which are pure.
#pragma once

#include "codegen/schedule/access.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

/// The sizes of a block's lists in the threshold and radix strategies.
struct Selection {
  Tile block;                  ///< One row over the selecting block's threads.
  std::optional<Tile> chunks;  ///< For the threshold strategy.

  int batch = 0;  ///< The places of the result that one block finds.
  int mostChunks = 0;
  int candidates = 0;
  int samples = 0;  ///< For sorting by bins; with none, a list is sorted by counting.
  int sharedMaxima = 0;
  int binBits = 0;
};

struct Design {
  Strategy strategy = Strategy::automatic;
  Tile tile;
  Access access;
  int repeats = 1;
  std::int64_t passes = 1;
  int slices = 1;
  int registers = 0;
  int sharedBytes = 0;
  std::int64_t scratchPerRow = 0;
  std::optional<Tile> finish;  ///< For a split reduction's second kernel.
  int entryBytes = 0;          ///< For top-k.
  std::optional<Selection> selection;

  std::int64_t sliceCols() const { return passes * repeats * tile.cols(); }
};

Design designRows(const Problem& problem, const Target& target, const Schedule& schedule);
Design designTopK(const Problem& problem, const Target& target, const Schedule& schedule);

}  // namespace xorlane
