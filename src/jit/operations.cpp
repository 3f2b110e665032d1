// The public functions. Each puts its arguments in a Request.
#include "jit/call/request.h"
#include "xorlane/reduce.h"
#include "xorlane/rms_norm.h"
#include "xorlane/softmax.h"
#include "xorlane/top_k.h"

namespace xorlane {
namespace {

template <class Options>
Request requestFor(Operation operation, const ConstTensorView& input, const Options& options) {
  operation.batchInvariant = options.batchInvariant;
  Request request{.call = {operation},
                  .schedule = options.schedule,
                  .stream = options.stream,
                  .scratch = options.scratch};
  if constexpr (requires { options.axes; }) {
    request.call.axes = options.axes;
  } else {
    request.call.axes = Axes{options.axis};
  }
  if constexpr (requires { options.scales; }) {
    request.call.scale = options.scale;
    request.add(xl::kScales, options.scales);
  }
  if constexpr (requires { options.lengths; }) request.add(xl::kLengths, options.lengths);
  request.add(xl::kInput, input);
  return request;
}

Request softmaxRequest(bool log, const ConstTensorView& input, const TensorView& output,
                       const SoftmaxOptions& options) {
  Request request = requestFor(
      {.kind = Kind::softmax, .log = log, .zeroesMaskedRows = options.maskedRows == MaskedRows::zero}, input,
      options);
  request.call.causal = options.causal;
  request.add(xl::kOutput, output);
  request.add(xl::kMask, options.mask);
  return request;
}

Request backwardRequest(const ConstTensorView& result, const ConstTensorView& gradient,
                        const TensorView& output, const SoftmaxBackwardOptions& options) {
  Request request = requestFor({.kind = Kind::softmaxBackward, .log = options.log}, result, options);
  request.add(xl::kOutput, output);
  request.add(xl::kGradient, gradient);
  return request;
}

Request rmsNormRequest(const ConstTensorView& input, const TensorView& output,
                       const RmsNormOptions& options) {
  Request request = requestFor({.kind = Kind::rmsNorm}, input, options);
  request.call.addend = options.epsilon;
  request.add(xl::kOutput, output);
  request.add(xl::kWeights, options.weights);
  return request;
}

Request reduceRequest(Reduction reduction, const CustomReduction* custom, const ConstTensorView& input,
                      const TensorView& output, const ReduceOptions& options) {
  Request request =
      requestFor({.kind = Kind::reduce, .reduction = reduction, .custom = custom}, input, options);
  request.call.addend = -options.correction;
  request.call.operation.batchInvariant &= reduction < Reduction::max;  // The others are exact in any order.
  request.add(xl::kOutput, output);
  return request;
}

Request topKRequest(const ConstTensorView& input, const std::optional<TensorView>& values,
                    const TensorView& indices, const TopKOptions& options) {
  Request request = requestFor({.kind = Kind::topK,
                                .scores = options.scores,
                                .largest = options.largest,
                                .renormalizes = options.renormalize},
                               input, options);
  request.call.operation.batchInvariant &= options.scores != Scores::raw;
  request.add(xl::kOutput, values);
  request.add(xl::kIndices, indices);
  request.add(xl::kLogSumExp, options.logSumExp);
  request.add(xl::kBias, options.bias);
  request.add(xl::kPayload, options.payload);
  return request;
}

}  // namespace

void softmax(const Context& context, const ConstTensorView& input, const TensorView& output,
             const SoftmaxOptions& options) {
  softmaxRequest(false, input, output, options).run(context);
}

void logSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                const SoftmaxOptions& options) {
  softmaxRequest(true, input, output, options).run(context);
}

Plan planSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                 const SoftmaxOptions& options) {
  return softmaxRequest(false, input, output, options).plan(context);
}

Plan planLogSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                    const SoftmaxOptions& options) {
  return softmaxRequest(true, input, output, options).plan(context);
}

void softmaxBackward(const Context& context, const ConstTensorView& result, const ConstTensorView& gradient,
                     const TensorView& output, const SoftmaxBackwardOptions& options) {
  backwardRequest(result, gradient, output, options).run(context);
}

Plan planSoftmaxBackward(const Context& context, const ConstTensorView& result,
                         const ConstTensorView& gradient, const TensorView& output,
                         const SoftmaxBackwardOptions& options) {
  return backwardRequest(result, gradient, output, options).plan(context);
}

void rmsNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
             const RmsNormOptions& options) {
  rmsNormRequest(input, output, options).run(context);
}

Plan planRmsNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
                 const RmsNormOptions& options) {
  return rmsNormRequest(input, output, options).plan(context);
}

void reduce(const Context& context, Reduction reduction, const ConstTensorView& input,
            const TensorView& output, const ReduceOptions& options) {
  reduceRequest(reduction, nullptr, input, output, options).run(context);
}

void reduce(const Context& context, const CustomReduction& reduction, const ConstTensorView& input,
            const TensorView& output, const ReduceOptions& options) {
  reduceRequest({}, &reduction, input, output, options).run(context);
}

Plan planReduce(const Context& context, Reduction reduction, const ConstTensorView& input,
                const TensorView& output, const ReduceOptions& options) {
  return reduceRequest(reduction, nullptr, input, output, options).plan(context);
}

Plan planReduce(const Context& context, const CustomReduction& reduction, const ConstTensorView& input,
                const TensorView& output, const ReduceOptions& options) {
  return reduceRequest({}, &reduction, input, output, options).plan(context);
}

void topK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options) {
  topKRequest(input, values, indices, options).run(context);
}

Plan planTopK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const TopKOptions& options) {
  return topKRequest(input, values, indices, options).plan(context);
}

}  // namespace xorlane
