// Runs a rehearsed call on made-up data, in memory of its own, to time kernels and to compare their results.
#pragma once

#include "jit/runtime.h"
#include "xorlane/device_buffer.h"

namespace xorlane {

class TimingHarness {
 public:
  TimingHarness(Context context, const RecordedCall& recorded);

  /// The bytes of each output.
  using Results = std::vector<std::string>;
  Results resultsOf(const Executable& kernel);
  /// Whether they differ by no more than another order of summing can explain.
  bool agree(const Results& some, const Results& expected) const;

  /// Of one call, in a graph of calls on several sets of memory, so that the L2 cache does not hold them.
  double microsecondsOf(const Executable& kernel);
  /// Likewise, for a kernel that only reads the first operand, and writes it if the call has such a result.
  double memoryFloorMicroseconds() const;
  static const char* const kMemoryFloorSource;

 private:
  /// An operand's elements, gaps included, for each set.
  struct Memory {
    int operand;
    ConstTensorView like;
    std::int64_t firstAt;  ///< In bytes.
    std::int64_t bytes;
    std::vector<DeviceBuffer> sets;
  };

  void run(const Executable& kernel, int set, Stream stream) const;
  void reserveScratch(const Executable& kernel);
  double microsecondsOf(const std::function<void(int set, Stream)>& call) const;
  bool isWritten(const Memory& memory) const { return recorded_.definition->operand(memory.operand).written; }

  const Context context_;
  const Device& device_;
  const RecordedCall& recorded_;
  std::vector<Memory> memory_;
  int sets_ = 1;
  std::optional<DeviceBuffer> scratch_;
};

}  // namespace xorlane
