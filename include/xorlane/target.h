#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace xorlane {

enum class Vendor : std::uint8_t { nvidia, amd };

/// How fast a model of GPU is, for the cost model (docs/cost-model.md). The rates are those of one
/// multiprocessor, so they also suit a smaller part of the same chip. The defaults describe the H100.
struct Machine {
  std::string name = "H100";
  double gigabytesPerSecond = 23.2;  ///< A multiprocessor's share of what a plain copy kernel reaches.
  double gigahertz = 1.98;
  int instructionsPerCycle = 64;  ///< Of integer arithmetic and compares. Each lane of a warp counts as one.
  int threads = 2048;             ///< The most threads that a multiprocessor holds at once.
  double launchMicroseconds = 0.85;  ///< The time of an empty kernel in a graph.
  double memoryMicroseconds = 0.4;   ///< The latency of a load that misses the caches.
  double barrierCycles = 60;         ///< The latency of an exchange through shared memory, with its barrier.

  bool operator==(const Machine&) const = default;
};

/// All that the code generator knows of a GPU.
struct Target {
  std::string name;  ///< The compiler's name for it, such as "sm_90" or "gfx942".
  Vendor vendor = Vendor::nvidia;
  int warpSize = 32;
  int multiprocessors = 1;
  int sharedBytes = 0;  ///< The most shared memory that one block may have.
  int maxCluster = 1;   ///< The most blocks in a cluster, or 1 if the GPU has no clusters.
  Machine machine;

  /// Returns the typical GPU of an architecture. An unknown name throws ArgumentError, which lists the known
  /// names.
  static Target parse(std::string_view name);
  /// For example, 90 for sm_90. It is 0 for an AMD GPU.
  int computeCapability() const { return vendor == Vendor::nvidia ? std::stoi(name.substr(3)) : 0; }
};

/// Whether the two targets run each other's generated kernels, as sm_90 and sm_90a do.
bool haveSameArchitecture(const Target& a, const Target& b);

}  // namespace xorlane
