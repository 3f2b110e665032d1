// Runs a recorded call on synthetic data in memory of its own, to time kernels and to compare their results.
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
  /// Whether the results differ by no more than another order of summing can explain.
  bool agree(const Results& some, const Results& expected) const;

  /// The time of one call. A CUDA or HIP graph runs the call on several copies of its tensors in turn, so
  /// that the L2 cache does not hold them.
  double microsecondsOf(const Executable& kernel);
  /// The memory floor: the time of a kernel that only reads the lead, and copies it if the call has an output
  /// of that size.
  double memoryFloorMicroseconds() const;

 private:
  /// The memory of one operand, including the gaps between its elements.
  struct OperandMemory {
    int operand;
    ConstTensorView view;
    std::int64_t firstAt;  ///< The offset of the first element, in bytes.
    std::int64_t bytes;
    std::vector<DeviceBuffer> copies;
  };

  void run(const Executable& kernel, int copy, Stream stream) const;
  void reserveScratch(const Executable& kernel);
  double microsecondsOf(const std::function<void(int copy, Stream)>& call) const;
  bool isWritten(const OperandMemory& memory) const {
    return recorded_.definition->operand(memory.operand).written;
  }

  const Context context_;
  const Device& device_;
  const RecordedCall& recorded_;
  std::vector<OperandMemory> memory_;
  int copyCount_ = 1;
  std::optional<DeviceBuffer> scratch_;
};

}  // namespace xorlane
