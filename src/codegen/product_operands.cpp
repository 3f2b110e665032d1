#include "codegen/product_operands.h"

#include <limits>

#include "xorlane/products.h"

namespace xorlane {

OperationSpec withProductOperands(OperationSpec spec) {
  using Limits = std::numeric_limits<int>;
  spec.operands.insert(spec.operands.end(), {{.name = "productKeys", .per = Per::column, .types = Types::any},
                                             {.name = "productBias", .per = Per::column, .optional = true}});
  spec.numbers.push_back({"productScale", 1, Range::finite, "hasProductScale"});
  spec.constants.insert(spec.constants.end(),
                        {{"productDepth", 0, 0, Limits::max()},
                         {"productQueryStep", 1, Limits::min(), Limits::max()},
                         {"productKeyStep", 1, Limits::min(), Limits::max()},
                         {"hasProductScale"},
                         {"productTf32"},
                         {"productInstruction", 0, 0, static_cast<int>(ProductInstruction::fma)}});
  return spec;
}

std::int64_t rowsPerBatch(const Problem& problem) {
  const Definition& definition = *problem.definition;
  std::int64_t rows = 1;
  for (auto i = std::ssize(problem.rows) - 1; i >= 0; rows *= problem.rows[i--].extent) {
    const ByOperand<std::int64_t>& strides = problem.rows[i].strides;
    if (strides[definition.productKeys] != 0 || strides[definition.productBias] != 0) return rows;
  }
  return 0;
}

}  // namespace xorlane
