#include "jit/call/launch.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "codegen/device/platform/arguments.cuh"
#include "codegen/launch_words.h"
#include "codegen/schedule/product/product_layouts.h"
#include "jit/call/product_shapes.h"
#include "jit/call/sampler_views.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// Room for the `xl::Launch` of any operation. The driver copies only as many bytes as the kernel declares.
struct alignas(xl::TensorMap) KernelParameter {
  xl::Arguments arguments;
  std::array<std::int64_t, LaunchWords::kMost> words;
};

/// Puts the maps where `xl::WithTensorMaps` has them. A kernel of products has far fewer than the most words,
/// which leaves room for them.
void writeTensorMaps(const Device& device, const Program& program, const Problem& problem,
                     const Tensors& tensors, KernelParameter& parameter) {
  const std::int64_t rows = parameter.arguments.rows;
  const std::array maps{
      device.tensorMapOf(geometryOf(problem, tensors, kLead, rows, program.boxRows)),
      device.tensorMapOf(geometryOf(problem, tensors, problem.definition->productKeys, rows, kPassKeys))};
  const LaunchWords& words = program.words;
  const auto end = static_cast<std::int64_t>(
      sizeof(xl::Arguments) + sizeof(std::int64_t) * (words.operands + words.numbers + words.integers));
  std::memcpy(reinterpret_cast<std::byte*>(&parameter) + roundUp(end, alignof(xl::TensorMap)), &maps,
              sizeof(maps));
}

/// Returns the reason if kernels cannot use this address.
std::optional<std::string> whyUnusable(const Device& device, const void* address) {
  return address == nullptr ? "is a null pointer" : device.whyUnusable(address);
}

std::int64_t wordOf(double number, DType real) {
  if (real == DType::f64) return std::bit_cast<std::int64_t>(number);
  return std::bit_cast<std::int64_t>(std::array{static_cast<float>(number), 0.0F});
}

/// Writes the extents and strides that an any-length kernel takes at launch.
void writeGeometry(const Problem& problem, std::span<std::int64_t> integers) {
  std::ranges::fill(integers.subspan(LaunchWords::kCols), 0);
  integers[LaunchWords::kCols] = problem.colCount();
  for (const int operand : Members(problem.given))
    integers[LaunchWords::colStride(operand)] = problem.cols[0].strides[operand];
  for (int i = 0; i < kMaxRowAxes; ++i) integers[LaunchWords::rowExtent(i)] = 1;
  for (int i = 0; i < std::ssize(problem.rows); ++i) {
    const Axis& axis = problem.rows[problem.rows.size() - 1 - i];
    integers[LaunchWords::rowExtent(i)] = axis.extent;
    for (const int operand : Members(problem.given))
      integers[LaunchWords::rowStride(operand, i)] = axis.strides[operand];
  }
  // A row that is looked up may lie past the call's own, so the outermost axis must not wrap round.
  if (problem.looksUpRows())
    integers[LaunchWords::rowExtent(static_cast<int>(problem.rows.size()) - 1)] =
        std::numeric_limits<std::int64_t>::max();
}

/// Writes a lookup table's extents and strides. A table of one dim serves every row of the call.
void writeTable(const ConstTensorView& table, std::span<std::int64_t> words) {
  const bool isShared = table.rank() == 1;
  words[0] = isShared ? std::numeric_limits<std::int64_t>::max() : table.shape()[0];
  words[1] = table.shape().back();
  words[2] = isShared ? 0 : table.strides()[0];
  words[3] = table.strides().back();
}

/// A lookup's rows have their strides compiled in, so this writes only its extent and stride along the axis.
void writeLookup(const ConstTensorView& lookup, int axis, std::span<std::int64_t> words) {
  const int dim = lookup.rank() == 1 ? 0 : axis;
  std::ranges::copy(
      std::array<std::int64_t, LaunchWords::kTableWords>{0, lookup.shape()[dim], 0, lookup.strides()[dim]},
      words.begin());
}

/// Writes the integers that depend on the shapes of the sampler's views. `given` has the call's own tensors.
void writeViews(const Call& call, const Tensors& given, const Problem& problem, const LaunchWords& counts,
                std::span<std::int64_t> integers) {
  const SamplerViews views(call, given);
  const Tensors& tensors = views.tensors();
  if (call.diagonal != 0)
    integers[LaunchWords::kDiagonal] = problem.colCount() - tensors[kLead].shape()[tensors[kLead].rank() - 2];
  if (call.definition->seeds >= 0) integers[counts.streams] = streamsPerSeed(call, tensors);
  if (problem.looksUpRows()) {
    integers[counts.bounds] = views.slotCount();
    integers[counts.bounds + 1] = given[kLead].shape()[0];
  }
  for (const int list : Members(problem.with(SpecialShape::list)))
    writeLookup(tensors[list], views.itemDimOf(list), integers.subspan(counts.table(list)));
}

/// Launches kernel `index` of the Program once, on `rowTiles` row tiles.
void launchTiles(const Executable& executable, std::size_t index, std::int64_t rowTiles,
                 KernelParameter& parameter, Stream stream) {
  void* address = &parameter;
  xl::Arguments& arguments = parameter.arguments;
  const Kernel& kernel = executable.program.kernels[index];
  // A larger grid takes several launches. The limit is AMD's 2^32 threads, which is lower than NVIDIA's.
  const std::int64_t maxRowTiles = std::max<std::int64_t>(
      std::numeric_limits<std::uint32_t>::max() / (kernel.threads * kernel.blocksPerRowTile), 1);
  for (arguments.firstRowTile = 0; arguments.firstRowTile < rowTiles; arguments.firstRowTile += maxRowTiles) {
    const std::int64_t blocks =
        std::min<std::int64_t>(rowTiles - arguments.firstRowTile, maxRowTiles) * kernel.blocksPerRowTile;
    executable.module->launch(index, static_cast<unsigned>(blocks), &address, stream);
  }
}

void launchKernels(const Executable& executable, KernelParameter& parameter, std::int64_t cols,
                   Stream stream) {
  xl::Arguments& arguments = parameter.arguments;
  const std::vector<Kernel>& kernels = executable.program.kernels;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = kernels[i];
    std::int64_t rowTiles =
        ceilDiv(kernel.isOverColumns ? cols : arguments.rows * kernel.subrows, kernel.rowsPerTile);
    if (kernel.rowsPerBatch > 0)
      rowTiles = arguments.rows / kernel.rowsPerBatch * ceilDiv(kernel.rowsPerBatch, kernel.rowsPerTile);
    if (kernel.persistentTiles > 0) rowTiles = std::min<std::int64_t>(rowTiles, kernel.persistentTiles);
    rowTiles = std::max<std::int64_t>(rowTiles, kernel.leastTiles);
    for (arguments.stage = 0; arguments.stage < kernel.stages; ++arguments.stage)
      launchTiles(executable, i, rowTiles, parameter, stream);
  }
}

/// The first two kernels take turns for each stage, and a third may follow.
void launchOnSegments(const Executable& executable, const Windows& windows, int stages,
                      KernelParameter& parameter, Stream stream) {
  const std::vector<Kernel>& kernels = executable.program.kernels;
  const auto run = [&](std::size_t index) {
    launchTiles(executable, index, ceilDiv(windows.warps, kernels[index].rowsPerTile), parameter, stream);
  };
  if (!windows.maySplit) {
    run(0);
    return;
  }
  for (parameter.arguments.stage = 0; parameter.arguments.stage < stages; ++parameter.arguments.stage) {
    run(0);
    run(1);
  }
  if (kernels.size() > 2) run(2);
}

}  // namespace

void launch(const Device& device, const Executable& executable, const Call& call, const Tensors& tensors,
            const Problem& problem, std::int64_t rows, Stream stream, Scratch scratch) {
  const LaunchWords& counts = executable.program.words;
  KernelParameter parameter;
  parameter.arguments = {.scratch = scratch.data(), .rows = rows};
  const std::span addresses = std::span(parameter.words).first(counts.operands);
  const std::span numbers = std::span(parameter.words).subspan(counts.operands, counts.numbers);
  const std::span integers =
      std::span(parameter.words).subspan(counts.operands + counts.numbers, counts.integers);

  std::ranges::fill(addresses, 0);
  for (const int operand : Members(tensors.given())) {
    if (tensors[operand].size() == 0) continue;
    if (const auto reason = whyUnusable(device, tensors[operand].data()))
      fail("{}: `{}` {}", call.name(), call.nameOf(operand), *reason);
    addresses[operand] = std::bit_cast<std::int64_t>(tensors[operand].data());
  }
  checkOverlaps(call, tensors, scratch);
  numbers[0] = 0;
  for (int i = 0; const NumberSpec& number : call.definition->spec.numbers) {
    if (i == counts.numbers) break;
    numbers[i] =
        number.range == Range::whole ? call.wholes[i] : wordOf(call.numbers[i], executable.program.real);
    ++i;
  }
  const std::int64_t cols = problem.colCount();
  integers[LaunchWords::kDiagonal] =
      call.diagonal != 0 ? cols - tensors[kLead].shape()[axisOf(call, tensors[kLead]) - 1] : 0;
  if (problem.gathers()) integers[LaunchWords::kEntries] = tensors[kLead].shape()[0];
  if (problem.k > 0 && call.definition->kernels) integers[LaunchWords::kPlaces] = problem.k;
  if (executable.program.isAnyLength) writeGeometry(problem, integers);
  if (problem.hasProducts()) integers[LaunchWords::kCols] = cols;
  const std::optional<WindowRule>& rule = executable.program.windows;
  const Windows windows = rule ? rule->windowsFor(problem, rows) : Windows{};
  if (rule) {
    std::ranges::copy(std::array{cols, problem.segments.extent, windows.width, windows.count},
                      &integers[LaunchWords::kCols]);
  }
  if (executable.program.boxRows > 0)
    writeTensorMaps(device, executable.program, problem, tensors, parameter);
  for (const int operand : Members(counts.tables & ~problem.with(SpecialShape::list))) {
    const std::span words = integers.subspan(counts.table(operand));
    call.definition->operand(operand).per == Per::lookup
        ? writeLookup(tensors[operand], axisOf(call, tensors[kLead]), words)
        : writeTable(tensors[operand], words);
  }
  for (const int operand : Members(counts.settings & problem.given))
    numbers[operand - call.definition->settings] = problem.rows[0].strides[operand];
  if (SamplerViews::areNeeded(call, tensors)) {
    writeViews(call, tensors, problem, counts, integers);
  } else if (call.definition->seeds >= 0) {
    integers[counts.streams] = streamsPerSeed(call, tensors);
  }
  for (const int operand : Members(counts.strided))
    integers[counts.strides + operand] = problem.rows[0].strides[operand];

  const std::size_t needed = executable.program.scratchBytes(problem, rows);
  const bool borrows = needed > 0 && scratch.empty();
  if (needed > 0 && !borrows) {
    if (scratch.size() < needed)
      fail("{}: `scratch` has {} bytes, but the call needs {}", call.name(), scratch.size(), needed);
    if (reinterpret_cast<std::uintptr_t>(scratch.data()) % kVectorBytes != 0)
      fail("{}: `scratch` is not aligned to 16 bytes", call.name());
    if (const auto reason = whyUnusable(device, scratch.data()))
      fail("{}: `scratch` {}", call.name(), *reason);
  }
  if (borrows) parameter.arguments.scratch = device.borrow(needed, stream);
  try {
    rule ? launchOnSegments(executable, windows, rule->stages, parameter, stream)
         : launchKernels(executable, parameter, cols, stream);
  } catch (...) {
    if (borrows) device.giveBack(parameter.arguments.scratch, stream);
    throw;
  }
  if (borrows) device.giveBack(parameter.arguments.scratch, stream);
}

}  // namespace xorlane
