#include "jit/backends/host/fiber_pool.h"

#include <unistd.h>

#include <mutex>
#include <thread>
#include <utility>

#include "jit/fork.h"

namespace xorlane {
namespace {

/// Enough for a cluster of 16 blocks of 512 threads. A larger cluster runs alone, and the pool then shrinks
/// again.
constexpr std::size_t kMostFibers = 8192;

struct Pool {
  ForkSafeMutex mutex;
  std::vector<std::unique_ptr<Fiber>> idle;
  std::size_t lent = 0;
  pid_t process = getpid();
};

Pool& pool() {
  static auto& only = *new Pool;
  return only;
}

}  // namespace

BorrowedFibers::BorrowedFibers(std::size_t count) {
  auto& [mutex, idle, lent, process] = pool();
  std::unique_lock<std::shared_mutex> lock(mutex);
  // After a fork, the fibers that the parent's other threads had borrowed never come back.
  if (std::exchange(process, getpid()) != getpid()) lent = 0;
  // This polls, because a condition variable does not survive a fork.
  while (lent > 0 && lent + count > kMostFibers) {
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    lock.lock();
  }
  while (idle.size() < count) idle.push_back(std::make_unique<Fiber>());
  fibers_.assign(std::make_move_iterator(idle.rbegin()),
                 std::make_move_iterator(idle.rbegin() + static_cast<std::ptrdiff_t>(count)));
  idle.resize(idle.size() - count);
  lent += count;
}

BorrowedFibers::~BorrowedFibers() {
  auto& [mutex, idle, lent, process] = pool();
  const std::scoped_lock<std::shared_mutex> lock(mutex);
  lent -= fibers_.size();
  idle.insert(idle.end(), std::make_move_iterator(fibers_.rbegin()), std::make_move_iterator(fibers_.rend()));
  idle.resize(std::min(idle.size(), kMostFibers));
}

}  // namespace xorlane
