#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace xorlane {

enum class Vendor : std::uint8_t { nvidia, amd };

/// All that the code generator knows of a GPU.
struct Target {
  std::string name;  ///< The compiler's name for it, such as "sm_90" or "gfx942".
  Vendor vendor = Vendor::nvidia;
  int warpSize = 32;
  int multiprocessors = 1;
  int sharedBytes = 0;  ///< The most shared memory that one block may have.
  int maxCluster = 1;   ///< The most blocks in a cluster, or 1 if the GPU has no clusters.

  /// Returns the typical GPU of an architecture. An unknown name throws ArgumentError, which lists the known
  /// names.
  static Target parse(std::string_view name);
};

/// Whether the two targets run each other's generated kernels, as sm_90 and sm_90a do.
bool haveSameArchitecture(const Target& a, const Target& b);

}  // namespace xorlane
