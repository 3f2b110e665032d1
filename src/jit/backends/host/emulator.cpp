#include "jit/backends/host/emulator.h"

#include <algorithm>

#include "jit/backends/host/fiber_pool.h"
#include "layout/bits.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

struct Barrier {
  int arrived = 0;
  unsigned round = 0;

  /// Returns the round that must end before the caller may go on.
  unsigned arrive(int expected) {
    if (++arrived < expected) return round;
    arrived = 0;
    return round++;
  }
};

struct Thread {
  Fiber* fiber;
  int index = 0;  // The thread's index in its cluster.
  /// The thread waits while this word has the value `awaitedValue`.
  const unsigned* awaited = nullptr;
  unsigned awaitedValue = 0;
  unsigned clusterRound = 0;
  /// The words that this lane offered in its last two shuffles, by the parity of the round. A lane may be one
  /// shuffle ahead of the lane that reads its word.
  std::array<unsigned, 2> shuffledWords{};

  bool canRun() const { return !fiber->isDone() && (awaited == nullptr || *awaited != awaitedValue); }
};

struct alignas(16) SharedLine {
  std::array<unsigned char, 16> bytes;
};

class Cluster {
 public:
  Cluster(const Kernel& kernel, int warpSize, unsigned gridBlocks)
      : kernel_(kernel),
        warpSize_(warpSize),
        gridBlocks_(gridBlocks),
        fibers_(kernel.threads * kernel.cluster),
        warps_(kernel.threads * kernel.cluster / warpSize),
        blocks_(kernel.cluster),
        shared_(kernel.cluster, std::vector<SharedLine>(ceilDiv(kernel.sharedBytes, sizeof(SharedLine)))) {
    for (const std::unique_ptr<Fiber>& fiber : fibers_.all())
      threads_.push_back({fiber.get(), static_cast<int>(threads_.size())});
  }

  /// Runs one cluster. Each warp runs as far as it can before the next one starts, because that order is the
  /// most likely to expose a missing barrier. `backwards` reverses the order of the threads, and alternates
  /// between runs.
  void run(unsigned firstBlock, bool backwards, const std::function<void()>& body) {
    firstBlock_ = firstBlock;
    // Shared memory starts as garbage on a GPU. These bytes are NaN in every float type, so a stray read
    // shows.
    for (auto& lines : shared_) {
      for (SharedLine& line : lines) line.bytes.fill(0xff);
    }
    for (Thread& thread : threads_) {
      thread.awaited = nullptr;
      thread.fiber->reset(body);
    }
    const int flip = backwards ? static_cast<int>(threads_.size()) - 1 : 0;
    for (bool moved = true; moved;) {
      moved = false;
      for (int first = 0; first < std::ssize(threads_); first += warpSize_) {
        while (runLanes(first, flip)) moved = true;
      }
    }
    if (!std::ranges::all_of(threads_, [](const Thread& thread) { return thread.fiber->isDone(); })) {
      fail<DriverError>("{} hangs: some threads wait at a barrier or a shuffle that others never reach",
                        kernel_.name);
    }
  }

  int threadInBlock() const { return current_->index % kernel_.threads; }
  unsigned blockInGrid() const { return firstBlock_ + block(); }
  unsigned blockInCluster() const { return block(); }
  unsigned threadsInBlock() const { return kernel_.threads; }
  unsigned blocksInGrid() const { return gridBlocks_; }
  void* sharedMemory() { return shared_[block()].data(); }

  unsigned shuffleWord(unsigned word, int laneMask) {
    if (laneMask < 0 || laneMask >= warpSize_) fault("a shuffle beyond its warp");
    Barrier& warp = warps_[current_->index / warpSize_];
    const unsigned round = warp.arrive(warpSize_);
    current_->shuffledWords[round % 2] = word;
    await(warp, round);
    return threads_[current_->index ^ laneMask].shuffledWords[round % 2];
  }

  void syncBlock() { await(blocks_[block()], blocks_[block()].arrive(kernel_.threads)); }
  void joinCluster() { current_->clusterRound = cluster_.arrive(static_cast<int>(threads_.size())); }
  void awaitCluster() { await(cluster_, current_->clusterRound); }
  void awaitChange(const unsigned* word) { awaitOtherThan(word, *word); }

  void* inBlock(void* shared, int peer) {
    if (peer < 0 || peer >= kernel_.cluster) fault("an access to a block outside its cluster");
    return reinterpret_cast<char*>(shared_[peer].data()) +
           (static_cast<char*>(shared) - static_cast<char*>(sharedMemory()));
  }

  /// Reports a fault. An exception cannot cross the kernel's frames, so the fiber pauses for good and
  /// `runLanes` throws.
  void fault(const char* what) {
    fault_ = what;
    current_->fiber->pause();
  }

 private:
  int block() const { return current_->index / kernel_.threads; }

  bool runLanes(int first, int flip) {
    bool moved = false;
    for (int i = first; i < first + warpSize_; ++i) {
      current_ = &threads_[i ^ flip];
      if (!current_->canRun()) continue;
      current_->fiber->resume();
      if (fault_ != nullptr) fail<DriverError>("{} made {}", kernel_.name, fault_);
      moved = true;
    }
    return moved;
  }

  void await(const Barrier& barrier, unsigned round) { awaitOtherThan(&barrier.round, round); }
  void awaitOtherThan(const unsigned* word, unsigned value) {
    current_->awaited = word;
    current_->awaitedValue = value;
    current_->fiber->pause();
  }

  const Kernel& kernel_;
  int warpSize_;
  unsigned gridBlocks_;
  BorrowedFibers fibers_;
  std::vector<Thread> threads_;
  std::vector<Barrier> warps_;
  std::vector<Barrier> blocks_;
  Barrier cluster_;
  std::vector<std::vector<SharedLine>> shared_;
  unsigned firstBlock_ = 0;
  Thread* current_ = nullptr;
  const char* fault_ = nullptr;
};

thread_local Cluster* running = nullptr;

template <auto kMethod, class... Arguments>
auto hook(Arguments... arguments) {
  return (running->*kMethod)(arguments...);
}

}  // namespace

xl::HostHooks emulatorHooks() {
  return {.threadInBlock = hook<&Cluster::threadInBlock>,
          .blockInGrid = hook<&Cluster::blockInGrid>,
          .threadsInBlock = hook<&Cluster::threadsInBlock>,
          .blocksInGrid = hook<&Cluster::blocksInGrid>,
          .sharedMemory = hook<&Cluster::sharedMemory>,
          .shuffleWord = hook<&Cluster::shuffleWord, unsigned, int>,
          .syncBlock = hook<&Cluster::syncBlock>,
          .blockInCluster = hook<&Cluster::blockInCluster>,
          .joinCluster = hook<&Cluster::joinCluster>,
          .awaitCluster = hook<&Cluster::awaitCluster>,
          .inBlock = hook<&Cluster::inBlock, void*, int>,
          .awaitChange = hook<&Cluster::awaitChange, const unsigned*>,
          .fault = hook<&Cluster::fault, const char*>};
}

void emulate(const Kernel& kernel, int warpSize, unsigned blocks, const std::function<void()>& body) {
  thread_local unsigned runs = 0;
  const auto cluster = std::make_unique<Cluster>(kernel, warpSize, blocks);
  running = cluster.get();
  for (unsigned first = 0; first < blocks; first += kernel.cluster)
    cluster->run(first, runs++ % 2 != 0, body);
}

}  // namespace xorlane
