#include "xorlane/context.h"

#include <algorithm>
#include <utility>

#include "jit/runtime.h"
#include "jit/system.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

std::unique_ptr<Device> openGpu(const ContextOptions& options) {
  if (options.vendor) return (options.vendor == Vendor::amd ? makeHipDevice : makeCudaDevice)(options.device);
  try {
    return makeCudaDevice(options.device);
  } catch (const UnavailableError& nvidia) {
    try {
      return makeHipDevice(options.device);
    } catch (const UnavailableError& amd) {
      fail<UnavailableError>(
          "There is no GPU to use; Context::host(), or XORLANE_CONTEXT_HOST in C, runs on the CPU.\n{}\n{}",
          nvidia.what(), amd.what());
    }
  }
}

OpenCompiler compilerFor(const Target& target, int driverVersion = 0) {
  return [=] { return target.vendor == Vendor::amd ? makeHiprtc(target) : makeNvrtc(target, driverVersion); };
}

}  // namespace

Context::Context(const ContextOptions& options) {
  std::unique_ptr<Device> device = openGpu(options);
  const Target target = device->target();
  OpenCompiler compiler = compilerFor(target, device->driverVersion());
  runtime_ = std::make_shared<Runtime>(target, std::move(device), std::move(compiler), options);
}

Context Context::host(const std::optional<Target>& target, const ContextOptions& options) {
  const Target chosen =
      target ? *target : Target::parse(environment("XORLANE_HOST_TARGET").value_or("sm_90"));
  return Context(std::make_shared<Runtime>(chosen, makeHostDevice(chosen), makeHostCompiler, options));
}

Context Context::offline(const Target& target, const ContextOptions& options) {
  return Context(std::make_shared<Runtime>(target, nullptr, compilerFor(target), options));
}

const Target& Context::target() const { return runtime_->target(); }

bool Context::isHost() const { return runtime_->hasDevice() && runtime_->device().isHost(); }

std::string Context::name() const {
  return runtime_->hasDevice() ? runtime_->device().name() : "an offline compiler for " + target().name;
}

std::string Context::compiler() const { return runtime_->cache().compiler(); }

std::shared_ptr<Rehearsal> rehearse(const Context& context,
                                    const std::function<void(const Context&)>& calls) {
  Context rehearsing = context;
  rehearsing.rehearsal_ = std::make_shared<Rehearsal>();
  calls(rehearsing);
  return rehearsing.rehearsal_;
}

void Context::warmUp(const std::function<void(const Context&)>& calls) const {
  const std::shared_ptr<Rehearsal> rehearsal = rehearse(*this, calls);
  runtime_->prepareAll(rehearsal->requests, Runtime::Keep::always);
  if (!runtime_->hasDevice()) runtime_->compileForOtherMachines(rehearsal->requests);
}

void Context::writeBundle(const std::filesystem::path& file,
                          const std::function<void(const Context&)>& calls) const {
  const std::shared_ptr<Rehearsal> rehearsal = rehearse(*this, calls);
  const std::vector<SharedExecutable> made = runtime_->prepareAll(rehearsal->requests, Runtime::Keep::always);
  std::vector<KernelRecord> records(rehearsal->requests.size());
  std::ranges::transform(rehearsal->requests, records.begin(), &KernelRequest::record);
  Bundle bundle({target(), isHost(), compiler(), runtime_->tunedSchedules()}, std::move(records));
  for (const auto* kernels : {&made, &std::as_const(rehearsal->customKernels)}) {
    for (const SharedExecutable& kernel : *kernels) bundle.add(kernel->program.source, kernel->binary);
  }
  bundle.write(file);
}

std::vector<KernelText> Context::preview(const Target& target,
                                         const std::function<void(const Context&)>& calls) {
  const std::shared_ptr<Rehearsal> rehearsal =
      rehearse(Context(std::make_shared<Runtime>(target, nullptr, nullptr, ContextOptions{})), calls);
  std::vector<KernelText> kernels;
  for (const KernelRequest& request : rehearsal->requests)
    kernels.push_back(
        {explainWithEstimate(request.program, *request.problem, target), request.program.source});
  return kernels;
}

void Context::freeze(bool frozen) const { runtime_->cache().freeze(frozen); }

CacheStats Context::cacheStats() const { return runtime_->cache().stats(); }

void Context::synchronize(Stream stream) const { runtime_->device().synchronize(stream); }

}  // namespace xorlane
