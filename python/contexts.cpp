#include "contexts.h"

#include <atomic>

#include "exit_gate.h"

namespace xorlane::python {
namespace {

/// The cached Context of the CPU, and then that of each GPU.
std::array<std::atomic<const Context*>, 257> knownContexts;

const Context* known(int gpu) {
  return static_cast<std::size_t>(gpu) + 1 < knownContexts.size() ? knownContexts.at(gpu + 1).load()
                                                                  : nullptr;
}

const Context& askPackage(int gpu, std::optional<bool> isAmd) {
  static nb::handle find;
  if (!find) find = fromPackage("_contexts", "context_for").release();
  const auto* context = nb::cast<const Context*>(find(ordinalOrNone(gpu), isAmd));
  if (static_cast<std::size_t>(gpu) + 1 < knownContexts.size()) knownContexts.at(gpu + 1) = context;
  return *context;
}

}  // namespace

nb::object ordinalOrNone(int gpu) { return gpu == kCpu ? nb::none() : nb::object(nb::int_(gpu)); }

const Context& contextFor(int gpu) {
  // The host's Context depends on XORLANE_HOST_TARGET, which may change, so we ask for it each time.
  const Context* context = gpu != kCpu ? known(gpu) : nullptr;
  return context != nullptr ? *context : askPackage(gpu, std::nullopt);
}

const Context& contextWithoutGil(int gpu, bool isAmd) {
  if (const Context* context = known(gpu)) return *context;
  const nb::gil_scoped_acquire gil;
  const ExitGate gate;
  try {
    return askPackage(gpu, isAmd);
  } catch (const nb::python_error& error) {
    throw UnavailableError(nb::str(error.value()).c_str());
  }
}

void forgetContexts() {
  for (auto& context : knownContexts) context = nullptr;
}

}  // namespace xorlane::python
