#include <algorithm>
#include <limits>

#include "codegen/schedule/bounded.h"
#include "jit/call/request.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// Why kernels cannot use this address, if they cannot.
std::optional<std::string> objectionTo(const Device& device, const void* address) {
  return address == nullptr ? "is a null pointer" : device.objectionTo(address);
}

void launchKernels(const Executable& executable, xl::BoundedArguments& arguments, Stream stream) {
  void* parameter = &arguments;  // A kernel that is not bounded reads only its start.
  const std::vector<Kernel>& kernels = executable.program.kernels;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    // The lower of the vendors' limits: AMD's, of 2^32 threads in a grid.
    const std::int64_t mostGroups = std::max<std::int64_t>(
        std::numeric_limits<std::uint32_t>::max() / (kernels[i].threads * kernels[i].blocksPerGroup), 1);
    const std::int64_t groups = ceilDiv(arguments.rows, kernels[i].rowsPerGroup);
    for (arguments.firstGroup = 0; arguments.firstGroup < groups; arguments.firstGroup += mostGroups) {
      const std::int64_t blocks =
          std::min<std::int64_t>(groups - arguments.firstGroup, mostGroups) * kernels[i].blocksPerGroup;
      executable.module->launch(i, static_cast<unsigned>(blocks), &parameter, stream);
    }
  }
}

}  // namespace

void launch(const Device& device, const Executable& executable, const Call& call, const Tensors& tensors,
            const Problem& problem, std::int64_t rows, Stream stream, Scratch scratch) {
  xl::BoundedArguments arguments;
  static_cast<xl::Arguments&>(arguments) = {
      .scratch = scratch.data(), .rows = rows, .scale = call.scale, .addend = call.addend};
  if (executable.program.isBounded) arguments.geometry = geometryOf(problem);
  for (int role = 0; role < xl::kQueries; ++role) {
    if (tensors[role] == nullptr || tensors[role]->size() == 0) continue;
    if (const auto objection = objectionTo(device, tensors[role]->data()))
      fail("{}: `{}` {}", call.operation.name(), nameOf(static_cast<Role>(role)), *objection);
    arguments.tensors[role] = const_cast<void*>(tensors[role]->data());
  }
  checkOverlaps(call, tensors);
  if (call.causal) {
    const ConstTensorView& input = *tensors[xl::kInput];
    arguments.causalShift = problem.colCount() - input.shape()[axisOf(call, input) - 1] + 1;
  }

  const std::size_t needed = executable.program.scratchPerRow * arguments.rows;
  const bool borrows = needed > 0 && scratch.empty();
  if (needed > 0 && !borrows) {
    if (scratch.size() < needed)
      fail("{}: `scratch` has {} bytes, but the call needs {}", call.operation.name(), scratch.size(),
           needed);
    if (reinterpret_cast<std::uintptr_t>(scratch.data()) % kVectorBytes != 0)
      fail("{}: `scratch` is not aligned to 16 bytes", call.operation.name());
    if (const auto objection = objectionTo(device, scratch.data()))
      fail("{}: `scratch` {}", call.operation.name(), *objection);
  }
  if (borrows) arguments.scratch = device.borrow(needed, stream);
  try {
    launchKernels(executable, arguments, stream);
  } catch (...) {
    if (borrows) device.giveBack(arguments.scratch, stream);
    throw;
  }
  if (borrows) device.giveBack(arguments.scratch, stream);
}

}  // namespace xorlane
