// A mock of the HIP runtime, built on its real declarations. It has two gfx942 GPUs, whose memory is the
// host's.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace hip_mock {

struct Launch {
  std::string kernel;
  int gpu;
  unsigned blocks;
  unsigned threads;
  unsigned sharedBytes;
  void* stream;
  void** parameters;
};

struct Allocation {
  std::size_t bytes;
  int gpu;
};

struct State {
  /// Runs a kernel. Without it, a launch fails.
  std::function<void(const Launch&)> run;
  void* capturingStream = nullptr;
  int loadedModules = 0;
  int calls = 0;
  std::map<const char*, Allocation> memory;
};

State& state();

}  // namespace hip_mock
