// What the host back end does for a kernel that runs on its fibers. Both sides include this file.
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
  void (*fault)(const char* what);
};

}  // namespace xl
