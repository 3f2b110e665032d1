#include "jit/tuning/timing_harness.h"

#include <chrono>

#include "jit/call/launch.h"
#include "jit/tuning/elements.h"
#include "layout/fail.h"
#include "xorlane/custom_kernel.h"

namespace xorlane {
namespace {

/// The copies of a call's tensors add up to about this size, which is several times an L2 cache.
constexpr std::int64_t kRotatedBytes = 400 << 20;
constexpr std::int64_t kMostCopies = 32;
/// The data repeats after this many elements. The count is prime, so that rows differ from each other.
constexpr std::int64_t kPatternElements = 1000003;
/// Each measurement takes at least this long, so that the host's wait for the GPU is a small part of it.
constexpr std::chrono::milliseconds kLeastTimed{4};
constexpr int kSamples = 3;

/// Makes data on which an operation does its usual work: nothing is masked, rows have their full length, and
/// indices are in range.
std::string syntheticData(const RecordedCall& recorded, int operand, std::int64_t count) {
  const Definition& definition = *recorded.definition;
  const Operand& spec = definition.operand(operand);
  const DType type = recorded.problem.type(operand);
  const std::int64_t cols = recorded.problem.colCount();
  const auto constant = [&](double value) { return randomElements(type, count, operand, value, value); };
  if (definition.kernels && spec.name == "padding") return constant(0);
  if (type == DType::boolean) return constant(1);
  if (isFloat(type)) return spec.spansRow() ? constant(0.875) : normalElements(type, count, operand);
  if (spec.special == SpecialShape::bitmask) return constant(-1);
  if (operand == definition.starts) return constant(0);
  if (operand == definition.slots) return spacedElements(type, count, 1);
  if (operand == definition.segments) {
    const auto steps = static_cast<double>(recorded.tensors[0].second.shape()[0]);
    return spacedElements(type, count, steps / static_cast<double>(recorded.problem.rows[0].extent));
  }
  if (definition.name() == "groupByExpert")
    return randomElements(type, count, operand, 0, recorded.problem.constant("count"));
  if (spec.name == "lengths") return constant(static_cast<double>(cols));
  const std::int64_t end = operand == kLead ? std::int64_t{1} << (8 * std::min(sizeOf(type), 4) - 1)
                           : operand == definition.gather ? recorded.tensors[0].second.shape()[0]
                                                          : std::min<std::int64_t>(cols, 64);
  return randomElements(type, count, operand, 0, static_cast<double>(end));
}

constexpr const char* kMemoryFloorSource = R"(
struct alignas(16) Line { unsigned words[4]; };
extern "C" __global__ void move(const Line* from, Line* to, long long count, int writes) {
  Line held[4] = {};
  const long long first = blockIdx.x * 1024LL + threadIdx.x;
  for (int i = 0; i < 4; ++i) if (first + i * 256 < count) held[i] = from[first + i * 256];
  unsigned seen = 0;
  for (int i = 0; i < 4; ++i) {
    if (writes && first + i * 256 < count) to[first + i * 256] = held[i];
    seen ^= held[i].words[0] ^ held[i].words[1] ^ held[i].words[2] ^ held[i].words[3];
  }
  if (!writes && seen == 0x9e3779b9u) to[0] = held[0];  // Keeps the loads alive.
})";

}  // namespace

TimingHarness::TimingHarness(Context context, const RecordedCall& recorded)
    : context_(std::move(context)), device_(runtimeOf(context_).device()), recorded_(recorded) {
  if (recorded.tensors[0].second.size() == 0)
    fail("{}: an empty call has nothing to time", recorded.problem.name());
  std::int64_t total = 0;
  for (const auto& [operand, view] : recorded.tensors) {
    std::int64_t before = 0;
    std::int64_t after = 1;
    for (int dim = 0; dim < view.rank() && view.size() > 0; ++dim)
      (view.strides()[dim] < 0 ? before : after) += std::abs(view.strides()[dim]) * (view.shape()[dim] - 1);
    const int size = sizeOf(view.dtype());
    const std::int64_t firstAt =
        roundUp(before * size, kVectorBytes) + recorded.problem.misalignments[operand] * size;
    total += memory_
                 .emplace_back(
                     OperandMemory{operand, view, firstAt, roundUp(firstAt + after * size, kVectorBytes)})
                 .bytes;
  }
  if (!device_.isHost())
    copyCount_ = static_cast<int>(std::clamp<std::int64_t>(ceilDiv(kRotatedBytes, total), 1, kMostCopies));

  for (OperandMemory& memory : memory_) {
    const std::int64_t count = std::min(memory.bytes / sizeOf(memory.view.dtype()), kPatternElements);
    const std::string pattern = isWritten(memory) ? "" : syntheticData(recorded, memory.operand, count);
    for (int index = 0; index < copyCount_; ++index) {
      const DeviceBuffer& buffer = memory.copies.emplace_back(context_, DType::u8, Dims{memory.bytes});
      for (std::int64_t at = 0; at < memory.bytes && !pattern.empty(); at += std::ssize(pattern))
        device_.copy(buffer.as<char>() + at, pattern.data(),
                     std::min(std::ssize(pattern), memory.bytes - at));
    }
  }
}

void TimingHarness::reserveScratch(const Executable& kernel) {
  const std::int64_t needed = kernel.program.scratchBytes(recorded_.problem, recorded_.problem.rowCount());
  if (!scratch_ || scratch_->size() < needed) scratch_.emplace(context_, DType::u8, Dims{needed});
}

void TimingHarness::run(const Executable& kernel, int copy, Stream stream) const {
  std::vector<ConstTensorView> views;
  views.reserve(memory_.size());
  Tensors tensors;
  for (const auto& [operand, view, firstAt, bytes, copies] : memory_)
    tensors.add(operand, views.emplace_back(copies[copy].as<char>() + firstAt, view.dtype(), view.shape(),
                                            view.strides()));
  launch(device_, kernel, recorded_.call, tensors, recorded_.problem, recorded_.problem.rowCount(), stream,
         scratch_ ? Scratch(scratch_->as<std::byte>(), scratch_->bytes()) : Scratch());
}

TimingHarness::Results TimingHarness::resultsOf(const Executable& kernel) {
  reserveScratch(kernel);
  Results results;
  // Outputs start as 0xff bytes, so that an element that the kernel fails to write stands out.
  for (const OperandMemory& memory : memory_) {
    if (isWritten(memory)) memory.copies[0].upload(results.emplace_back(memory.bytes, '\xff').data());
  }
  run(kernel, 0, nullptr);
  for (auto next = results.begin(); const OperandMemory& memory : memory_) {
    if (!isWritten(memory)) continue;
    memory.copies[0].download(next->data());
    if (recorded_.problem.isUnordered()) sortElements(memory.view.dtype(), *next);
    ++next;
  }
  return results;
}

bool TimingHarness::agree(const Results& some, const Results& expected) const {
  const bool isExact = recorded_.definition->spec.isExact;
  std::size_t i = 0;
  for (const OperandMemory& memory : memory_) {
    if (!isWritten(memory)) continue;
    if (some[i] != expected[i] && (isExact || !areClose(memory.view.dtype(), some[i], expected[i])))
      return false;
    ++i;
  }
  return true;
}

double TimingHarness::microsecondsOf(const std::function<void(int, Stream)>& call) const {
  const std::function<void(Stream)> onEachCopy = [&](Stream stream) {
    for (int index = 0; index < copyCount_; ++index) call(index, stream);
  };
  const Device::Replay replay = device_.record(onEachCopy);
  const auto timeOf = [&](int times) {
    const auto start = std::chrono::steady_clock::now();
    replay(times);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start);
  };
  replay(1);
  int times = 1;
  auto least = timeOf(times);
  while (least < kLeastTimed) least = timeOf(times *= 2);
  for (int sample = 1; sample < kSamples; ++sample) least = std::min(least, timeOf(times));
  return least.count() / times / copyCount_;
}

double TimingHarness::microsecondsOf(const Executable& kernel) {
  reserveScratch(kernel);
  return microsecondsOf([&](int index, Stream stream) { run(kernel, index, stream); });
}

double TimingHarness::memoryFloorMicroseconds() const {
  const OperandMemory& lead = memory_[0];
  const auto output = std::ranges::find_if(memory_, [&](const OperandMemory& memory) {
    return isWritten(memory) && memory.view.shape() == lead.view.shape() && memory.bytes >= lead.bytes;
  });
  const OperandMemory& to = output != memory_.end() ? *output : lead;
  const std::int64_t lines = lead.bytes / kVectorBytes;
  const CustomKernel<void*, void*, std::int64_t, int> move(context_,
                                                           {.name = "move", .code = kMemoryFloorSource});
  return microsecondsOf([&](int index, Stream stream) {
    move(ceilDiv(lines, 1024), stream, lead.copies[index].data(), to.copies[index].data(), lines,
         &to != &lead ? 1 : 0);
  });
}

}  // namespace xorlane
