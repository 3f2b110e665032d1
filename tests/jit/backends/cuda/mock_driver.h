// A mock of NVIDIA's driver, built on its real declarations. It answers queries about one GPU, whose memory
// is the host's, and runs no kernels.
#pragma once

#include <map>

namespace cuda_mock {

struct State {
  int driverVersion = 13000;
  const char* name = "NVIDIA H100 80GB HBM3";
  int architecture = 90;
  int multiprocessors = 132;
  bool hasPools = true;
  /// The streams of green contexts, and the largest cluster in each.
  std::map<void*, int> greenStreams;

  int allocations = 0;
  int waits = 0;
  /// Streams, captures, graphs and their instances that have not been ended.
  int handles = 0;
  int replays = 0;
  /// These describe the last launch.
  unsigned blocks = 0;
};

State& state();

}  // namespace cuda_mock
