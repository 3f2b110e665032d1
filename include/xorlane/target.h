#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace xorlane {

enum class Vendor : std::uint8_t { nvidia, amd };

/// All that the code generator knows of a GPU.
struct Target {
  std::string name;  ///< As its compiler spells it: "sm_90", "gfx942".
  Vendor vendor = Vendor::nvidia;
  int warpSize = 32;
  int multiprocessors = 1;
  int sharedBytes = 0;  ///< The most that one block may have.
  int maxCluster = 1;   ///< In blocks; 1 where there are no clusters.

  /// The typical GPU of an architecture. An unknown name throws, and the message lists the known ones.
  static Target parse(std::string_view name);
};

/// Whether one's kernels are the other's too, as for sm_90 and sm_90a.
bool haveSameArchitecture(const Target& a, const Target& b);

}  // namespace xorlane
