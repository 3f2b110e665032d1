// Contexts, Schedules and Plans.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>

#include "bound_call.h"
#include "exit_gate.h"
#include "jit/cache/bundle.h"
#include "jit/runtime.h"
#include "jit/system.h"
#include "schedule_caster.h"
#include "xorlane/tune.h"

namespace xorlane::python {
namespace {

using Path = std::optional<std::filesystem::path>;

void planEach(const nb::list& calls, const Context& context) {
  const nb::gil_scoped_acquire whilePlanning;
  for (const nb::handle call : calls) nb::cast<const BoundCall&>(call).plan(context);
}

/// Plans each call, and the sampler's kernel for the other kind of seed, which is the same one unless it is
/// an any-length kernel. We skip that second kernel on a frozen Context, which may have been given only the
/// calls' own kernels.
void planForServing(const nb::list& calls, const Context& context) {
  planEach(calls, context);
  if (runtimeOf(context).cache().isFrozen()) return;
  const nb::gil_scoped_acquire whilePlanning;
  for (const nb::handle call : calls) nb::cast<const BoundCall&>(call).planForOtherSeed(context);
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

  module.def("replace_file", replaceGivenFile);
  module.def("forget_contexts", forgetContexts);
  module.def("is_host_bundle",
             [](const std::filesystem::path& file) { return Bundle::read(file).origin().isHost; });
  nb::class_<Tuning>(module, "Tuning", "The progress of tuning one call. Times are in microseconds.")
      .def_ro("call", &Tuning::call)
      .def_ro("calls", &Tuning::calls)
      .def_ro("problem", &Tuning::problem)
      .def_ro("is_done", &Tuning::isDone)
      .def_ro("left_alone", &Tuning::leftAlone)
      .def_ro("candidates", &Tuning::candidates)
      .def_ro("wrong", &Tuning::wrong)
      .def_ro("before", &Tuning::before)
      .def_ro("after", &Tuning::after);

  nb::class_<Context>(module, "Context")
      .def_static(
          "gpu",
          [](int device, std::optional<bool> isAmd, const Path& bundle, const Path& tuning) {
            return Context(
                {.device = device,
                 .vendor = isAmd ? std::optional(*isAmd ? Vendor::amd : Vendor::nvidia) : std::nullopt,
                 .bundle = bundle,
                 .tuning = tuning});
          },
          "ordinal"_a, "is_amd"_a.none(), none("bundle"), none("tuning"))
      .def_static(
          "host",
          [](const std::string& target, const Path& bundle, const Path& tuning) {
            return Context::host(target.empty() ? std::nullopt : std::optional(Target::parse(target)),
                                 {.bundle = bundle, .tuning = tuning});
          },
          "target"_a, none("bundle"), none("tuning"))
      .def_static(
          "offline",
          [](const std::string& name, std::optional<int> multiprocessors, const Path& tuning) {
            Target target = Target::parse(name);
            target.multiprocessors = multiprocessors.value_or(target.multiprocessors);
            return Context::offline(target, {.tuning = tuning});
          },
          "target"_a, none("multiprocessors"), none("tuning"))
      .def(
          "warm_up",
          [](const Context& context, const nb::list& calls, const Path& bundle) {
            const ExitGate gate;
            const nb::gil_scoped_release whileCompiling;
            const auto rehearseAll = [&](const Context& rehearsing) { planForServing(calls, rehearsing); };
            bundle ? context.writeBundle(*bundle, rehearseAll) : context.warmUp(rehearseAll);
          },
          "calls"_a, none("bundle"))
      .def("tune",
           [](const Context& context, const nb::list& calls, const std::filesystem::path& table,
              const std::function<void(Tuning)>& progress) {
             const ExitGate gate;
             const nb::gil_scoped_release whileTiming;
             return tune(
                 context, table, [&](const Context& rehearsing) { planEach(calls, rehearsing); }, progress);
           })
      .def(
          "synchronize", [](const Context& context) { context.synchronize(); },
          nb::call_guard<ExitGate, nb::gil_scoped_release>())
      .def("freeze", &Context::freeze)
      .def_prop_ro("is_frozen", [](const Context& context) { return runtimeOf(context).cache().isFrozen(); })
      .def("name", &Context::name)
      .def("target_name", [](const Context& context) { return context.target().name; })
      .def("compiler", &Context::compiler)
      .def("cache_stats", [](const Context& context) {
        const CacheStats stats = context.cacheStats();
        return nb::make_tuple(stats.compiles, stats.diskHits, stats.memoryHits);
      });

  nb::enum_<Strategy>(module, "Strategy",
                      "How top-k works. All give the same results, but for the order of unsorted ones.")
      .value("automatic", Strategy::automatic)
      .value("network", Strategy::network)
      .value("threshold", Strategy::threshold)
      .value("radix", Strategy::radix)
      .value("bitonic", Strategy::bitonic)
      .value("grid", Strategy::grid)
      .value("sieve", Strategy::sieve);
  nb::enum_<Fit>(module, "Fit")
      .value("adaptive", Fit::adaptive)
      .value("exact", Fit::exact)
      .value("any_length", Fit::anyLength);

  nb::class_<Plan>(module, "Plan", "A compiled operation.")
      .def("explain", &Plan::explain, "The schedule, the layout and what was derived from it.")
      .def("schedule", &Plan::schedule, "The Plan's schedule. Passing it to a call gives the same kernel.")
      .def("source", &Plan::source, "The kernel's source.");
}

}  // namespace xorlane::python
