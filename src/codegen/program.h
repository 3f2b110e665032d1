// The code generator's result: source text, and how to launch what is in it.
#pragma once

#include <string>
#include <vector>

#include "codegen/launch_words.h"
#include "codegen/schedule/design.h"

namespace xorlane {

/// How to launch one `__global__` function. The grid has `blocksPerRowTile` blocks for each `rowsPerTile`
/// rows.
struct Kernel {
  std::string name;
  int threads;
  int cluster;
  int sharedBytes;
  int rowsPerTile;
  std::int64_t blocksPerRowTile;
  /// The kernel is launched with programmatic dependent launch, and waits for the previous kernel itself.
  bool isDependent = false;
  int stages = 1;  ///< The kernel is launched once for each stage.
  /// If this is not 0, the grid has blocks for at most this many row tiles, and they loop over the rest.
  int persistentTiles = 0;
  int subrows = 1;  ///< A folded kernel sees each row as this many rows: see schedule/folding.h.
  /// The kernel's rows are the call's columns, as when it adds up the partial sums over rows.
  bool isOverColumns = false;
  int leastTiles = 0;  ///< The grid has blocks for this many row tiles even if the call has no rows.
  /// If this is not 0, each batch of this many rows starts a new row tile.
  std::int64_t rowsPerBatch = 0;
};

/// One translation unit, with all the kernels of a call.
struct Program {
  /// The scratch memory of a call on `rows` rows, which is otherwise like `problem`.
  std::int64_t scratchBytes(const Problem& problem, std::int64_t rows) const {
    return windows ? windows->windowsFor(problem, rows).scratchBytes : scratch.bytes(rows);
  }

  std::string source;
  std::string explanation;
  std::vector<Kernel> kernels;  ///< A call launches these in order.
  int cluster = 1;              ///< The largest cluster of any of the kernels.
  ScratchNeed scratch;
  Access access;
  LaunchWords words;
  Schedule schedule;  ///< The schedule, with every choice filled in.
  /// What the kernels were printed from. There are two if top-k selects first and a body then scores the
  /// winners.
  std::vector<Design> designs;
  std::int64_t passes = 1;
  DType real = DType::f32;   ///< The type in which the kernels take numbers.
  bool isAnyLength = false;  ///< The kernels take extents and strides at launch.
  /// The source is a user's CustomKernel, which may use anything that the compiler declares.
  bool isCustom = false;
  bool usesWgmma = false;  ///< The source must be compiled for sm_90a.
  /// If this is not 0, the parameter ends in two tensor maps, and a box of the queries has this many rows.
  int boxRows = 0;
  /// If the rows are segments, the kernels are `runSlices` and those that follow it in
  /// device/segment/segments.cuh, and their grids have a warp for each window.
  std::optional<WindowRule> windows;
};

/// The pieces of source that one family (rows, top-k or the sampler) prints for a Problem. `generate`
/// assembles them into a Program.
struct KernelSet {
  struct Item {
    Kernel kernel;     ///< Its `name` is only the suffix of the function's name.
    std::string call;  ///< The statement that is the function's body.
    /// The limit on each thread's registers, or 0 for none.
    int registers;
    /// Under dependent launch, the kernel lets the next one start at once. Only small kernels do: the next
    /// kernel gets just the multiprocessors that happen to be free, which cost it up to 28% on the H100.
    bool releasesEarly = false;
    /// A statement that a dependent kernel runs before it waits for the previous kernel.
    std::string whileWaiting;
    std::string spec = "Spec";  ///< The printed Spec whose `Words` are the kernel's parameter.
  };

  /// Adds a kernel whose grid has `tilesPerRow` tiles side by side along each row.
  Kernel& add(std::string suffix, const Tile& tile, std::int64_t tilesPerRow, std::string call);
  /// Appends the kernels of `next`, which must have the same operands. Its Spec goes in the namespace
  /// `scope`.
  void append(const KernelSet& next, std::string_view scope);

  Design design;
  std::vector<std::string> headers;  ///< The device headers that the calls need.
  /// The source of the operation's body.
  std::string bodies;
  /// The Spec, and the other declarations in namespace xl that the calls use.
  std::string declarations;
  std::vector<Item> entries;
  std::vector<Design> appendedDesigns;
};

KernelSet generateRows(const Problem& problem, const Target& target, const Schedule& schedule);
KernelSet generateTopK(const Problem& problem, const Target& target, const Schedule& schedule);
KernelSet generateGrouping(const Problem& problem, const Target& target, const Schedule& schedule);
KernelSet generateProductTopK(const Problem& problem, const Target& target, const Schedule& schedule);
KernelSet generateSegments(const Problem& given, const Target& target, const Schedule& schedule,
                           int stateBytes);
KernelSet generateSampling(const Problem& problem, const Target& target, const Schedule& schedule);

/// Designs and prints the kernels of a call. The same arguments always give the same text, which the caches
/// rely on.
Program generate(const Problem& problem, const Target& target, const Schedule& schedule);

/// Returns the Program's explanation, with a line for the estimated time of `problem`. That line is no part
/// of the Program, which other row counts and other GPUs share.
std::string explainWithEstimate(const Program& program, const Problem& problem, const Target& target);

}  // namespace xorlane
