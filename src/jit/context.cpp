#include "xorlane/context.h"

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
      fail<UnavailableError>("There is no GPU to use; Context::host() runs on the CPU.\n{}\n{}",
                             nvidia.what(), amd.what());
    }
  }
}

std::unique_ptr<Compiler> compilerFor(const Target& target, int driverVersion = 0) {
  return target.vendor == Vendor::amd ? makeHiprtc(target) : makeNvrtc(target, driverVersion);
}

}  // namespace

Context::Context(const ContextOptions& options) {
  std::unique_ptr<Device> device = openGpu(options);
  const Target target = device->target();
  std::unique_ptr<Compiler> compiler = compilerFor(target, device->driverVersion());
  runtime_ = std::make_shared<Runtime>(target, std::move(device), std::move(compiler), options);
}

Context Context::host(const std::optional<Target>& target, const ContextOptions& options) {
  const Target chosen =
      target ? *target : Target::parse(environment("XORLANE_HOST_TARGET").value_or("sm_90"));
  return Context(std::make_shared<Runtime>(chosen, makeHostDevice(chosen), makeHostCompiler(), options));
}

Context Context::offline(const Target& target, const ContextOptions& options) {
  return Context(std::make_shared<Runtime>(target, nullptr, compilerFor(target), options));
}

const Target& Context::target() const { return runtime_->target(); }

bool Context::isHost() const { return runtime_->hasDevice() && runtime_->device().isHost(); }

std::string Context::name() const {
  return runtime_->hasDevice() ? runtime_->device().name() : "an offline compiler for " + target().name;
}

std::string Context::compiler() const {
  const std::string identity = runtime_->cache().compilerIdentity();
  return identity.substr(0, identity.find('\n'));
}

void Context::warmUp(const std::function<void(const Context&)>& calls) const {
  Context rehearsing = *this;
  rehearsing.rehearsal_ = std::make_shared<Rehearsal>();
  calls(rehearsing);
  runtime_->prepareAll(rehearsing.rehearsal_->orders, Runtime::Keep::always);
}

std::vector<KernelText> Context::preview(const Target& target,
                                         const std::function<void(const Context&)>& calls) {
  Context rehearsing(std::make_shared<Runtime>(target, nullptr, nullptr, ContextOptions{}));
  rehearsing.rehearsal_ = std::make_shared<Rehearsal>();
  calls(rehearsing);
  std::vector<KernelText> kernels;
  for (const Order& order : rehearsing.rehearsal_->orders)
    kernels.push_back({order.program.explanation, order.program.source});
  return kernels;
}

void Context::freeze(bool frozen) const { runtime_->cache().freeze(frozen); }

CacheStats Context::cacheStats() const { return runtime_->cache().stats(); }

void Context::synchronize(Stream stream) const { runtime_->device().synchronize(stream); }

}  // namespace xorlane
