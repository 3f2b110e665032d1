#include <nanobind/ndarray.h>

#include "bindings.h"
#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane::python {
namespace {

DType dtypeOf(nb::dlpack::dtype given) {
  using Code = nb::dlpack::dtype_code;
  for (int i = 0; i <= static_cast<int>(DType::boolean); ++i) {
    const auto type = static_cast<DType>(i);
    const Code code = type == DType::boolean ? Code::Bool
                      : type == DType::bf16  ? Code::Bfloat
                      : isFloat(type)        ? Code::Float
                      : isUnsigned(type)     ? Code::UInt
                                             : Code::Int;
    if (given.code == static_cast<std::uint8_t>(code) && given.bits == 8 * sizeOf(type) && given.lanes == 1)
      return type;
  }
  throw ArgumentError("only real floats of 16 to 64 bits, integers and booleans are supported");
}

TensorView viewOf(void* data, DType dtype, const Dims& shape, Dims strides) {
  // Frameworks give a dim of extent 1 any stride. The packed one lets it merge, and keeps the kernel the
  // same.
  for (auto dim = std::ssize(strides) - 2; dim >= 0; --dim) {
    if (shape[dim] == 1) strides[dim] = strides[dim + 1] * shape[dim + 1];
  }
  return {data, dtype, shape, strides};
}

Dims dimsOf(const nb::tuple& numbers) {
  Dims dims;
  for (const nb::handle number : numbers) dims.push_back(nb::cast<std::int64_t>(number));
  return dims;
}

/// A Plan and its tensors, to be launched again on others like them.
struct Replay {
  Plan plan;
  TensorView input;
  std::optional<TensorView> output;
  std::optional<TensorView> indices;
  std::optional<TensorView> logSumExp;

  /// The results' addresses are those of the outputs that there are, in order.
  void operator()(std::uintptr_t stream, std::uintptr_t scratch, std::uintptr_t from, std::uintptr_t first,
                  std::uintptr_t second, std::uintptr_t third) const {
    const auto at = [](const TensorView& like, std::uintptr_t address) {
      return TensorView(std::bit_cast<void*>(address), like.dtype(), like.shape(), like.strides());
    };
    if (output && !indices && scratch == 0) {  // Spares clearing Operands, which is large.
      plan(at(input, from), at(*output, first), std::bit_cast<Stream>(stream));
      return;
    }
    Operands operands{at(input, from)};
    if (output) operands.output = at(*output, first);
    if (indices) operands.indices = at(*indices, output ? second : first);
    if (logSumExp) operands.logSumExp = at(*logSumExp, third);
    plan(operands, std::bit_cast<Stream>(stream),
         {std::bit_cast<std::byte*>(scratch), scratch != 0 ? plan.scratchBytes(input) : 0});
  }
};

/// Each is a function of a Context and some tensors, and those tensors.
void planEach(const nb::list& calls, const Context& context) {
  const nb::gil_scoped_acquire whilePlanning;
  for (const nb::handle call : calls) call[0](nb::cast(context, nb::rv_policy::copy), **call[1]);
}

}  // namespace

void bindRuntime(nb::module_& module) {
  nb::class_<TensorView>(module, "View")
      .def(
          "__init__",
          [](TensorView* self, const nb::ndarray<nb::ro>& array, bool isBfloat16) {
            new (self) TensorView(viewOf(const_cast<void*>(array.data()),
                                         isBfloat16 ? DType::bf16 : dtypeOf(array.dtype()),
                                         {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                                         {array.stride_ptr(), array.stride_ptr() + array.ndim()}));
          },
          "dlpack"_a, "is_bfloat16"_a = false);
  module.def("view_at", [](std::uintptr_t address, int dtype, const nb::tuple& shape,
                           const nb::tuple& strides) {
    return viewOf(std::bit_cast<void*>(address), static_cast<DType>(dtype), dimsOf(shape), dimsOf(strides));
  });
  module.def("preview", [](const std::string& target, const nb::list& calls) {
    std::vector<std::pair<std::string, std::string>> kernels;
    for (const KernelText& kernel :
         Context::preview(Target::parse(target), [&](const Context& context) { planEach(calls, context); })) {
      kernels.emplace_back(kernel.explanation, kernel.source);
    }
    return kernels;
  });

  nb::class_<Context>(module, "Context")
      .def_static("gpu", [](int device) { return Context({.device = device}); })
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
           [](const Context& context, const nb::list& planners) {
             const nb::gil_scoped_release whileCompiling;
             context.warmUp([&](const Context& rehearsing) { planEach(planners, rehearsing); });
           })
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
  nb::class_<Schedule>(module, "Schedule",
                       "How a problem is laid on the GPU. What is left out is chosen for you.")
      .def(nb::init<Strategy, std::optional<LinearLayout>, int, int, int, int, Fit, bool>(), nb::kw_only(),
           "strategy"_a = Strategy::automatic, none("layout"), "repeats"_a = 0, "slices"_a = 0, "chunk"_a = 0,
           "registers"_a = 0, "fit"_a = Fit::adaptive, "dependent_launch"_a = false)
      .def_ro("strategy", &Schedule::strategy)
      .def_ro("layout", &Schedule::layout)
      .def_ro("repeats", &Schedule::repeats)
      .def_ro("slices", &Schedule::slices)
      .def_ro("chunk", &Schedule::chunk)
      .def_ro("registers", &Schedule::registers)
      .def_ro("fit", &Schedule::fit)
      .def_ro("dependent_launch", &Schedule::dependentLaunch)
      .def("__repr__", [](const Schedule& s) {
        return nb::str(
                   "Schedule(strategy={}, layout={!r}, repeats={}, slices={}, chunk={}, registers={}, "
                   "fit={}, dependent_launch={})")
            .format(s.strategy, s.layout, s.repeats, s.slices, s.chunk, s.registers, s.fit,
                    s.dependentLaunch);
      });

  nb::class_<Replay>(module, "Replay")
      .def(nb::init<Plan, TensorView, Maybe, Maybe, Maybe>(), "plan"_a, "input"_a, none("output"),
           none("indices"), none("logSumExp"))
      .def("__call__", &Replay::operator(), "stream"_a, "scratch"_a, "input"_a, "first"_a, "second"_a = 0,
           "third"_a = 0, nb::call_guard<nb::gil_scoped_release>());

  nb::class_<Plan>(module, "Plan", "A compiled operation.")
      .def("explain", &Plan::explain, "The schedule, the layout and what was derived from it.")
      .def("schedule", &Plan::schedule, "That schedule. Passed in again, it gives the same kernel.")
      .def("source", &Plan::source, "The kernel's source.")
      .def("_scratch_bytes",
           [](const Plan& plan, const TensorView& input) { return plan.scratchBytes(input); })
      .def(
          "_launch",
          [](const Plan& plan, std::uintptr_t stream, Maybe scratch, const nb::kwargs& tensors) {
            const std::vector<Argument> arguments = argumentsOf(tensors);
            const nb::gil_scoped_release whileLaunching;
            plan.run(
                arguments, std::bit_cast<Stream>(stream),
                scratch ? Scratch(static_cast<std::byte*>(scratch->data()), scratch->size()) : Scratch());
          },
          "stream"_a, "scratch"_a.none(), "tensors"_a);
}

}  // namespace xorlane::python
