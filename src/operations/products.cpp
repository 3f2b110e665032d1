// `nearest`, and the forms of other operations whose rows are products. Their kernels are in
// codegen/device/product.
#include "xorlane/products.h"

#include "codegen/product_operands.h"
#include "codegen/program.h"
#include "jit/call/call.h"
#include "layout/fail.h"
#include "operations/family.h"
#include "xorlane/nearest.h"

namespace xorlane {
namespace {

constexpr std::string_view kOfProducts = "OfProducts";

/// Top-k of products has none of the scores of logits, and no windows.
void checkTopKOfProducts(const Problem& problem, const ByOperand<double>& numbers) {
  if (problem.constant("scores") != 0)
    fail("{}: top-k of products cannot apply a softmax or a sigmoid", problem.name());
  for (const char* name : {"starts", "padding"}) {
    if (problem.has(name)) fail("{}: `{}` does not go with products", problem.name(), name);
  }
  if (const auto& plain = builtInOperation("topK").definition().kernels) plain->check(problem, numbers);
}

Operation deriveOfProducts(const Definition& base) {
  OperationSpec spec = withProductOperands(base.spec);
  spec.name += kOfProducts;
  std::optional<OwnKernels> kernels = base.kernels;
  if (kernels) {
    kernels->generate = generateProductTopK;
    kernels->check = checkTopKOfProducts;
  } else if (base.name() == "tokenLogprobs" && isBuiltIn(base)) {
    spec.function += kOfProducts;
    spec.stages = 2;
  }
  return Operation(std::make_shared<const Definition>(std::move(spec), std::move(kernels)));
}

void checkNearest(const Problem& problem, const ByOperand<double>& numbers) {
  if (problem.has("productBias") || numbers[0] != 1 || problem.constant("productTf32") != 0)
    fail("nearest: a distance has no bias and no scale, and is never computed in TF32");
  if (problem.k > kMostK) fail("nearest: k is {}; the most is {}", problem.k, kMostK);
}

Operation nearestOperation() {
  OperationSpec spec{
      .name = "nearest",
      .operands = {{.name = "input"},
                   {.name = "output", .per = Per::place, .types = Types::f32, .written = true},
                   {.name = "indices", .per = Per::place, .types = Types::indices, .written = true},
                   {.name = "allowed", .per = Per::group, .types = Types::bitmask, .optional = true},
                   lengthsOperand()},
      .constants = {{"metric", 0, 0, static_cast<int>(Metric::cosine)}},
      .isExact = true};
  return Operation(
      std::make_shared<const Definition>(withProductOperands(std::move(spec)),
                                         OwnKernels{.generate = generateProductTopK,
                                                    .check = checkNearest,
                                                    .lengths = "lengths",
                                                    .padsShortRows = true,
                                                    .specialShapes = {{"allowed", SpecialShape::bitmask}}}));
}

auto callNearest(auto call, const ConstTensorView& queries, const ConstTensorView& keys,
                 const TensorView& distances, const TensorView& indices, const NearestOptions& options) {
  return call(families::products()[0],
              {{"input", queries},
               {"output", distances},
               {"indices", indices},
               {"allowed", options.allowed},
               {"lengths", options.lengths},
               {"productKeys", keys},
               {"metric", static_cast<int>(options.metric)}},
              {.schedule = options.schedule, .stream = options.stream, .scratch = options.scratch});
}

}  // namespace

const std::vector<Operation>& families::products() {
  static const auto& operations = *new std::vector{nearestOperation()};
  return operations;
}

const std::vector<Operation>& builtInsOfProducts() {
  static const auto& operations = *[] {
    auto* all = new std::vector<Operation>;
    for (const Operation& reduction : families::reductions())
      all->push_back(deriveOfProducts(reduction.definition()));
    for (const char* name : {"crossEntropy", "tokenLogprobs", "topK"})
      all->push_back(deriveOfProducts(builtInOperation(name).definition()));
    return all;
  }();
  return operations;
}

Operation ofProducts(const Operation& operation) {
  const Definition& base = operation.definition();
  if (base.productKeys >= 0) return operation;
  if (base.segmentOffsets >= 0) fail("segments do not go with products");
  if (!isBuiltIn(base)) return deriveOfProducts(base);
  if (const Operation* derived = findDerived(builtInsOfProducts(), base, kOfProducts)) return *derived;
  fail(
      "{} does not take products; top-k, the reductions, tokenLogprobs, crossEntropy and your own operations "
      "do",
      base.name());
}

void runOnProducts(const Context& context, const Products& products, const Operation& operation,
                   Arguments arguments, const CallOptions& options) {
  std::vector<Argument> all(arguments.begin(), arguments.end());
  all.insert(all.end(), {{"productKeys", products.keys},
                         {"productBias", products.bias},
                         {"productScale", products.scale},
                         {"productTf32", products.tf32},
                         {"productInstruction", static_cast<int>(products.instruction)}});
  ofProducts(operation)(context, all, options);
}

void nearest(const Context& context, const ConstTensorView& queries, const ConstTensorView& keys,
             const TensorView& distances, const TensorView& indices, const NearestOptions& options) {
  callNearest(runOn(context), queries, keys, distances, indices, options);
}

Plan planNearest(const Context& context, const ConstTensorView& queries, const ConstTensorView& keys,
                 const TensorView& distances, const TensorView& indices, const NearestOptions& options) {
  return callNearest(planOn(context), queries, keys, distances, indices, options);
}

}  // namespace xorlane
