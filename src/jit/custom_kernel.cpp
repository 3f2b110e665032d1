#include "xorlane/custom_kernel.h"

#include <limits>

#include "codegen/print/print.h"
#include "codegen/schedule/tiling.h"
#include "jit/runtime.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

Program programOf(const KernelSource& given, std::span<const std::size_t> parameterSizes,
                  const Target& target) {
  requireIdentifier(given.name, "CustomKernel");
  if (given.threads < 1 || given.threads > kMaxThreads || given.threads % target.warpSize != 0) {
    fail("CustomKernel: a block on {} has whole warps of {}, and at most {} threads; not {}", target.name,
         target.warpSize, kMaxThreads, given.threads);
  }
  if (given.dynamicSharedBytes < 0 || given.dynamicSharedBytes > target.sharedBytes) {
    fail("CustomKernel: a block on {} has 0 to {} bytes of shared memory, not {}", target.name,
         target.sharedBytes, given.dynamicSharedBytes);
  }
  requireFileName(given.fileName, "CustomKernel");

  std::string source = printDeviceHeaders({"platform_user.cuh"});
  const auto append = [&](std::string_view fileName, std::string_view text) {
    source += asFile(fileName, text);
  };
  for (std::size_t i = 0; i < given.headers.size(); ++i)
    append(fmt::format("header {}", i + 1), given.headers[i]);
  append(given.fileName, given.code);
  std::string sizes;
  for (const std::size_t size : parameterSizes) sizes += fmt::format(", {}", size);
  append("CustomKernel", fmt::format("static_assert(xl::kTakes<decltype({0}){1}>, \"the parameters of {0} "
                                     "differ from those of its CustomKernel\");\nXL_ENTRY({0})",
                                     given.name, sizes));
  return {.source = source,
          .explanation = given.name,
          .kernels = {{given.name, given.threads, 1, given.dynamicSharedBytes, 1, 1}},
          .isCustom = true};
}

}  // namespace

using detail::CustomKernelBase;

struct CustomKernelBase::State {
  Context context;
  SharedExecutable executable;
};

CustomKernelBase::CustomKernelBase(const Context& context, const KernelSource& source,
                                   std::span<const std::size_t> parameterSizes) {
  Program program = programOf(source, parameterSizes, context.target());
  // The cache identifies a kernel by its source, so the source must include the launch configuration.
  program.source +=
      fmt::format("\n// {} threads, {} dynamic shared bytes\n", source.threads, source.dynamicSharedBytes);
  state_ = std::make_shared<const State>(State{context, runtimeOf(context).cache().get(std::move(program))});
  if (Rehearsal* rehearsal = rehearsalOf(context)) {
    const std::scoped_lock lock(rehearsal->mutex);
    rehearsal->customKernels.push_back(state_->executable);
  }
}

void CustomKernelBase::launch(std::int64_t blocks, Stream stream, void** parameters) const {
  const Kernel& kernel = state_->executable->program.kernels[0];
  const std::int64_t most = std::numeric_limits<std::uint32_t>::max() / kernel.threads;
  if (blocks < 0 || blocks > most)
    fail("{}: a grid has 0 to {} of these blocks, not {}", kernel.name, most, blocks);
  if (rehearsalOf(state_->context) != nullptr)
    fail("{}: a CustomKernel from inside a warm-up cannot run; make it with the Context itself", kernel.name);
  runtimeOf(state_->context).device();  // Throws for an offline Context.
  if (blocks > 0) state_->executable->module->launch(0, static_cast<unsigned>(blocks), parameters, stream);
}

}  // namespace xorlane
