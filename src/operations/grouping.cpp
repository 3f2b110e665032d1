// The spec and typed functions of `groupByExpert`. Its kernels are in
// codegen/device/select/group_by_expert.cuh.
#include "codegen/program.h"
#include "operations/family.h"
#include "xorlane/group_by_expert.h"

namespace xorlane {
namespace {

enum class GroupingOperand : std::uint8_t { experts, slots, blockExperts, total };

/// Each warp keeps a counter for every expert in shared memory.
constexpr int kMostExperts = 4096;
constexpr int kMostBlockSlots = 1 << 16;

std::int64_t groupingLength(int operand, std::int64_t choices, const ByOperand<int>& constants) {
  const GroupingOptions sizes{.count = constants[0], .block = constants[1]};
  switch (static_cast<GroupingOperand>(operand)) {
    case GroupingOperand::slots: return sizes.slotsFor(choices);
    case GroupingOperand::blockExperts: return sizes.blocksFor(choices);
    default: return 1;
  }
}

Operation groupingOperation() {
  OperationSpec spec{.name = "groupByExpert",
                     .operands = {{.name = "experts", .types = Types::indices}},
                     .constants = {{"count", 1, 1, kMostExperts}, {"block", 1, 1, kMostBlockSlots}},
                     .isExact = true,
                     .usesRowIndex = true};
  OwnKernels kernels{.generate = generateGrouping,
                     .check = [](const Problem& /*problem*/, const ByOperand<double>& /*numbers*/) {},
                     .vectorLength = groupingLength};
  for (const char* name : {"slots", "blockExperts", "total"}) {
    spec.operands.push_back({.name = name, .per = Per::column, .types = Types::indices, .written = true});
    kernels.specialShapes.emplace_back(name, SpecialShape::vector);
  }
  return Operation(std::make_shared<const Definition>(std::move(spec), std::move(kernels)));
}

auto callGrouping(auto call, const ConstTensorView& experts, const ExpertGroups& groups,
                  const GroupingOptions& options) {
  return call(families::grouping()[0],
              {{"experts", experts},
               {"slots", groups.slots},
               {"blockExperts", groups.blockExperts},
               {"total", groups.total},
               {"count", options.count},
               {"block", options.block}},
              {.schedule = options.schedule, .stream = options.stream, .scratch = options.scratch});
}

}  // namespace

const std::vector<Operation>& families::grouping() {
  static const auto& operations = *new std::vector{groupingOperation()};
  return operations;
}

void groupByExpert(const Context& context, const ConstTensorView& experts, const ExpertGroups& groups,
                   const GroupingOptions& options) {
  callGrouping(runOn(context), experts, groups, options);
}

Plan planGroupByExpert(const Context& context, const ConstTensorView& experts, const ExpertGroups& groups,
                       const GroupingOptions& options) {
  return callGrouping(planOn(context), experts, groups, options);
}

}  // namespace xorlane
