// The functions through which a kernel on the host back end calls the emulator that runs its fibers. The
// kernel and the emulator both include this file.
#pragma once

namespace xl {

struct HostHooks {
  int (*threadInBlock)();
  unsigned (*blockInGrid)();
  unsigned (*threadsInBlock)();
  unsigned (*blocksInGrid)();
  void* (*sharedMemory)();
  unsigned (*shuffleWord)(unsigned word, int laneMask);
  void (*syncBlock)();
  unsigned (*blockInCluster)();
  void (*joinCluster)();
  void (*awaitCluster)();
  void* (*inBlock)(void* shared, int block);
  void (*awaitChange)(const unsigned* word);
  void (*fault)(const char* what);
};

}  // namespace xl
