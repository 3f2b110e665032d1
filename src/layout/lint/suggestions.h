// Finds a better swizzle for each shared memory that has bank conflicts.
#pragma once

#include <map>

#include "layout/text/triton.h"
#include "xorlane/lint.h"

namespace xorlane {

/// Collects the uses of each shared memory. Within a module, all buffers with the same layout and element
/// size count as one memory, because their types do not tell them apart.
class SwizzleAdvisor {
 public:
  /// Notes that `findings.back()` accesses `memory`.
  void addUse(const std::vector<Finding>& findings, const TensorType& memory, std::size_t module);
  /// Gives a suggestion to each finding with conflicts, if some swizzle is better over all uses of its
  /// memory.
  void suggest(std::vector<Finding>& findings) const;

 private:
  struct Memory {
    DimOrder order;
    /// The distinct uses, and the sum of their wavefronts.
    std::vector<SharedUse> uses;
    std::uint64_t wavefronts = 0;
    std::vector<std::size_t> findings;
  };

  std::vector<Memory> memories_;
  std::map<std::string, std::size_t> indices_;
};

}  // namespace xorlane
