#pragma once

#include <memory>
#include <vector>

#include "jit/backends/host/fiber.h"

namespace xorlane {

/// Fibers that are borrowed from a pool that all threads share. Each fiber takes two of the 65,530 memory
/// mappings that Linux allows a process, so the pool has a limit, and a borrower may have to wait.
class BorrowedFibers {
 public:
  explicit BorrowedFibers(std::size_t count);
  BorrowedFibers(const BorrowedFibers&) = delete;
  BorrowedFibers& operator=(const BorrowedFibers&) = delete;
  ~BorrowedFibers();

  const std::vector<std::unique_ptr<Fiber>>& all() const { return fibers_; }

 private:
  std::vector<std::unique_ptr<Fiber>> fibers_;
};

}  // namespace xorlane
