// Contexts, Schedules and Plans.
#include "bound_call.h"
#include "exit_gate.h"
#include "schedule_caster.h"

namespace xorlane::python {
namespace {

void planEach(const nb::list& calls, const Context& context) {
  const nb::gil_scoped_acquire whilePlanning;
  for (const nb::handle call : calls) nb::cast<const BoundCall&>(call).plan(context);
}

}  // namespace

void bindRuntime(nb::module_& module) {
  module.def("preview", [](const std::string& target, const nb::list& calls) {
    const ExitGate gate;
    std::vector<std::pair<std::string, std::string>> kernels;
    for (const KernelText& kernel :
         Context::preview(Target::parse(target), [&](const Context& context) { planEach(calls, context); })) {
      kernels.emplace_back(kernel.explanation, kernel.source);
    }
    return kernels;
  });

  nb::class_<Context>(module, "Context")
      .def_static(
          "gpu",
          [](int device, std::optional<bool> isAmd) {
            return Context(
                {.device = device,
                 .vendor = isAmd ? std::optional(*isAmd ? Vendor::amd : Vendor::nvidia) : std::nullopt});
          },
          "ordinal"_a, "is_amd"_a.none())
      .def_static(
          "host",
          [](const std::string& target) {
            return Context::host(target.empty() ? std::nullopt : std::optional(Target::parse(target)));
          })
      .def_static(
          "offline",
          [](const std::string& name, std::optional<int> multiprocessors) {
            Target target = Target::parse(name);
            target.multiprocessors = multiprocessors.value_or(target.multiprocessors);
            return Context::offline(target);
          },
          "target"_a, none("multiprocessors"))
      .def("warm_up",
           [](const Context& context, const nb::list& calls) {
             const ExitGate gate;
             const nb::gil_scoped_release whileCompiling;
             context.warmUp([&](const Context& rehearsing) { planEach(calls, rehearsing); });
           })
      .def(
          "synchronize", [](const Context& context) { context.synchronize(); },
          nb::call_guard<ExitGate, nb::gil_scoped_release>())
      .def("freeze", &Context::freeze)
      .def("name", &Context::name)
      .def("compiler", &Context::compiler)
      .def("cache_stats", [](const Context& context) {
        const CacheStats stats = context.cacheStats();
        return nb::make_tuple(stats.compiles, stats.diskHits, stats.memoryHits);
      });

  nb::enum_<Strategy>(module, "Strategy")
      .value("automatic", Strategy::automatic)
      .value("network", Strategy::network)
      .value("threshold", Strategy::threshold)
      .value("radix", Strategy::radix);
  nb::enum_<Fit>(module, "Fit")
      .value("adaptive", Fit::adaptive)
      .value("exact", Fit::exact)
      .value("any_length", Fit::anyLength);

  nb::class_<Plan>(module, "Plan", "A compiled operation.")
      .def("explain", &Plan::explain, "The schedule, the layout and what was derived from it.")
      .def("schedule", &Plan::schedule, "That schedule. Passed in again, it gives the same kernel.")
      .def("source", &Plan::source, "The kernel's source.");
}

}  // namespace xorlane::python
