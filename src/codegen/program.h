// The code generator's result: source text, and how to launch what is in it.
#pragma once

#include <string>
#include <vector>

#include "codegen/schedule/access.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

/// A grid has `blocksPerGroup` blocks for each group of `rowsPerGroup` rows.
struct Kernel {
  std::string name;
  int threads;
  int cluster;
  int sharedBytes;
  int rowsPerGroup;
  std::int64_t blocksPerGroup;
  bool isDependent = false;  ///< It waits by itself for the kernel before it.
};

struct Program {
  std::string source;
  std::string explanation;
  std::vector<Kernel> kernels;  ///< To be launched in order.
  std::int64_t scratchPerRow = 0;
  Access access;
  bool isBounded = false;  ///< Its kernels take BoundedArguments.
  bool isCustom = false;   ///< A CustomKernel, which may use anything that the compiler declares.
};

/// Pure: the same arguments give the same text.
Program generate(const Problem& problem, const Target& target, const Schedule& schedule);

}  // namespace xorlane
