// The code generator's result: source text, and how to launch what is in it.
#pragma once

#include <string>
#include <vector>

#include "codegen/launch_words.h"
#include "codegen/schedule/design.h"

namespace xorlane {

/// A grid has `blocksPerRowTile` blocks for each group of `rowsPerTile` rows.
struct Kernel {
  std::string name;
  int threads;
  int cluster;
  int sharedBytes;
  int rowsPerTile;
  std::int64_t blocksPerRowTile;
  bool isDependent = false;  ///< It waits by itself for the kernel before it.
  int stages = 1;            ///< It is launched once for each.
  int persistentTiles =
      0;  ///< If any, the grid has blocks for only this many groups, and they take the others in turn.
  int subrows = 1;             ///< Each row counts as this many.
  bool isOverColumns = false;  ///< Its rows are the call's columns.
};

struct Program {
  std::string source;
  std::string explanation;
  std::vector<Kernel> kernels;  ///< To be launched in order.
  int cluster = 1;              ///< The largest of theirs.
  ScratchNeed scratch;
  Access access;
  LaunchWords words;
  Schedule schedule;  ///< With every choice made.
  std::int64_t passes = 1;
  DType real = DType::f32;   ///< The type in which its kernels take numbers.
  bool isAnyLength = false;  ///< Its kernels take the tensors' extents and strides at launch.
  bool isCustom = false;     ///< A CustomKernel, which may use anything that the compiler declares.
};

/// What a family of kernels makes of a problem, for `generate` to put together.
struct KernelSet {
  struct Entry {
    Kernel kernel;     ///< Its name is only the suffix.
    std::string call;  ///< The kernel's body.
    int registers;
    bool releasesEarly = false;
    std::string whileWaiting;   ///< What a dependent kernel does before the one before it has ended.
    std::string spec = "Spec";  ///< The printed Spec whose `Words` are the kernel's parameter.
  };

  /// Adds a kernel that runs `tilesPerRow` tiles on each group of rows.
  Kernel& add(std::string suffix, const Tile& tile, std::int64_t tilesPerRow, std::string call);
  /// Runs `next` after this one's kernels. Its operands are the same, and its Spec lies in the namespace
  /// `scope`.
  void append(const KernelSet& next, std::string_view scope);

  Design design;
  std::vector<std::string> headers;  ///< The device headers that the calls need.
  std::string bodies;
  std::string declarations;  ///< The Spec, and whatever else of namespace xl they name.
  std::vector<Entry> entries;
};

KernelSet generateRows(const Problem& problem, const Target& target, const Schedule& schedule);
KernelSet generateTopK(const Problem& problem, const Target& target, const Schedule& schedule);
KernelSet generateSampling(const Problem& problem, const Target& target, const Schedule& schedule);

/// Pure: the same arguments give the same text.
Program generate(const Problem& problem, const Target& target, const Schedule& schedule);

}  // namespace xorlane
