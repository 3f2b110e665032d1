// Each function takes a Context, a Schedule, `batch_invariant`, its own options, and then its tensors by
// name.

#include "bindings.h"
#include "xorlane/reduce.h"
#include "xorlane/rms_norm.h"
#include "xorlane/softmax.h"
#include "xorlane/top_k.h"

namespace xorlane::python {
namespace {

using Tensor = const TensorView&;
using MaybeAxes = const std::optional<std::vector<int>>&;

template <class Function, class... Names>
void definePlanner(nb::module_& module, const char* name, Function function, const Names&... names) {
  module.def(name, function, "context"_a, "schedule"_a, "batch_invariant"_a, names...,
             nb::call_guard<nb::gil_scoped_release>());
}

ReduceOptions reduceOptions(const Schedule& schedule, bool invariant, MaybeAxes axes, double correction) {
  return {.axes = axes ? std::optional(Axes(axes->begin(), axes->end())) : kAllAxes,
          .correction = correction,
          .batchInvariant = invariant,
          .schedule = schedule};
}

void bindMaps(nb::module_& module) {
  definePlanner(
      module, "plan_softmax",
      [](const Context& context, const Schedule& schedule, bool invariant, int axis, bool log, double scale,
         bool causal, const std::string& maskedRows, Tensor input, Tensor output, Maybe scales, Maybe mask,
         Maybe lengths) {
        const SoftmaxOptions options{
            axis, scale, scales, mask, lengths, causal, maskedRowsNamed(maskedRows), invariant, schedule};
        return log ? planLogSoftmax(context, input, output, options)
                   : planSoftmax(context, input, output, options);
      },
      "axis"_a, "log"_a, "scale"_a, "causal"_a, "masked_rows"_a, "input"_a, "output"_a, none("scales"),
      none("mask"), none("lengths"));
  definePlanner(
      module, "plan_softmax_backward",
      [](const Context& context, const Schedule& schedule, bool invariant, int axis, bool log, double scale,
         Tensor input, Tensor gradient, Tensor output, Maybe scales) {
        return planSoftmaxBackward(context, input, gradient, output,
                                   {axis, log, scale, scales, invariant, schedule});
      },
      "axis"_a, "log"_a, "scale"_a, "input"_a, "gradient"_a, "output"_a, none("scales"));
  definePlanner(
      module, "plan_rms_norm",
      [](const Context& context, const Schedule& schedule, bool invariant, int axis, double epsilon,
         Tensor input, Tensor output, Maybe weights) {
        return planRmsNorm(context, input, output, {axis, weights, epsilon, invariant, schedule});
      },
      "axis"_a, "epsilon"_a, "input"_a, "output"_a, none("weights"));
}

void bindReductions(nb::module_& module) {
  nb::enum_<Reduction>(module, "Reduction")
      .value("sum", Reduction::sum)
      .value("prod", Reduction::product)
      .value("sum_of_squares", Reduction::sumOfSquares)
      .value("mean", Reduction::mean)
      .value("var", Reduction::variance)
      .value("logsumexp", Reduction::logSumExp)
      .value("max", Reduction::max)
      .value("min", Reduction::min)
      .value("argmax", Reduction::argmax)
      .value("argmin", Reduction::argmin);
  definePlanner(
      module, "plan_reduce",
      [](const Context& context, const Schedule& schedule, bool invariant, MaybeAxes axes,
         Reduction reduction, double correction, Tensor input, Tensor output) {
        return planReduce(context, reduction, input, output,
                          reduceOptions(schedule, invariant, axes, correction));
      },
      "axes"_a.none(), "reduction"_a, "correction"_a, "input"_a, "output"_a);
  definePlanner(
      module, "plan_custom_reduce",
      [](const Context& context, const Schedule& schedule, bool invariant, MaybeAxes axes,
         const std::string& map, const std::string& combine, const std::string& identity,
         const std::string& finish, Tensor input, Tensor output) {
        const DType type = output.dtype();
        const DType accumulator = sizeOf(type) >= 4 ? type : isFloat(type) ? DType::f32 : DType::i32;
        return planReduce(context, {accumulator, map, combine, identity, finish}, input, output,
                          reduceOptions(schedule, invariant, axes, 0));
      },
      "axes"_a.none(), "map"_a, "combine"_a, "identity"_a, "finish"_a, "input"_a, "output"_a);
}

void bindTopK(nb::module_& module) {
  nb::enum_<Scores>(module, "Scores")
      .value("raw", Scores::raw)
      .value("log_probability", Scores::logProbability)
      .value("softmax", Scores::softmax)
      .value("sigmoid", Scores::sigmoid);
  definePlanner(
      module, "plan_topk",
      [](const Context& context, const Schedule& schedule, bool invariant, int axis, bool largest,
         bool sorted, Scores scores, double scale, bool renormalize, Tensor input, Tensor indices,
         Maybe output, Maybe lengths, Maybe payload, Maybe scales, Maybe logSumExp, Maybe bias) {
        return planTopK(context, input, output, indices,
                        {axis, largest, sorted, lengths, payload, scores, scale, scales, logSumExp,
                         renormalize, bias, invariant, schedule});
      },
      "axis"_a, "largest"_a, "sorted"_a, "scores"_a, "scale"_a, "renormalize"_a, "input"_a, "indices"_a,
      none("output"), none("lengths"), none("payload"), none("scales"), none("logsumexp"), none("bias"));
}

}  // namespace

void bindOperations(nb::module_& module) {
  bindMaps(module);
  bindReductions(module);
  bindTopK(module);
}

}  // namespace xorlane::python
