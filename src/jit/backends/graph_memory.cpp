// Scratch memory that a captured graph owns. The driver counts the graph, its clones and their launches as
// references to a "user object", and calls back when the last of them is gone.
#include <list>
#include <mutex>

#include "jit/backends/gpu_device.h"

namespace xorlane::gpu {
namespace {

struct GraphBlock {
  Vendor vendor;
  int ordinal;
  std::size_t bytes;
  void* memory;
  bool isLent;
};

/// Blocks are reused and never freed, because freeing waits for the GPU, and the driver's callback may not
/// call the driver.
struct GraphBlocks {
  static GraphBlocks& all() {
    static auto& blocks = *new GraphBlocks;
    return blocks;
  }
  static void takeBack(void* block) {
    const std::scoped_lock lock(all().mutex);
    static_cast<GraphBlock*>(block)->isLent = false;
  }

  /// The smallest free block that is large enough, or null.
  GraphBlock* lend(const GraphBlock& wanted) {
    const std::scoped_lock lock(mutex);
    GraphBlock* best = nullptr;
    for (GraphBlock& block : blocks) {
      const bool fits = block.vendor == wanted.vendor && block.ordinal == wanted.ordinal && !block.isLent &&
                        block.bytes >= wanted.bytes;
      if (fits && (best == nullptr || block.bytes < best->bytes)) best = &block;
    }
    if (best != nullptr) best->isLent = true;
    return best;
  }
  GraphBlock* add(const GraphBlock& block) {
    const std::scoped_lock lock(mutex);
    return &blocks.emplace_back(block);
  }

  std::mutex mutex;
  std::list<GraphBlock> blocks;
};

}  // namespace

void* GpuDevice::allocateForGraph(std::size_t bytes, Stream stream) const {
  const Scope scope(*this);
  if (!isCapturing(stream)) return nullptr;
  const RelaxedCapture relaxed(common_);
  const UserObjectApi objects{common_.library};
  int status = 0;
  Handle graph = nullptr;
  objects.captureInfo(stream, &status, nullptr, &graph, nullptr, nullptr);

  GraphBlock wanted{common_.library.vendor, ordinal_, bytes, nullptr, true};
  GraphBlock* block = GraphBlocks::all().lend(wanted);
  if (block == nullptr) {
    wanted.memory = allocate(bytes);
    block = GraphBlocks::all().add(wanted);
  }
  Handle owner = nullptr;
  objects.create(&owner, block, GraphBlocks::takeBack, 1, kNoDestructorSync);
  objects.retain(graph, owner, 1, kMoveReferences);
  return block->memory;
}

}  // namespace xorlane::gpu
