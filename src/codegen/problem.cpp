#include "codegen/problem.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "codegen/schedule/segment/design_segments.h"
#include "layout/bits.h"

namespace xorlane {
namespace {

std::int64_t countOf(const AxisList& axes) {
  std::int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

}  // namespace

std::int64_t Problem::rowCount() const { return countOf(rows); }
std::int64_t Problem::colCount() const { return countOf(cols); }

std::int64_t extentAlong(const Operand& operand, std::int64_t extent, std::int64_t k, int groupSize) {
  if (operand.special == SpecialShape::list) return k;
  switch (operand.per) {
    case Per::group: return ceilDiv(extent, operand.special == SpecialShape::bitmask ? 32 : groupSize);
    case Per::place: return k;
    default: return operand.spansRow() ? 1 : operand.isPacked() ? extent / 2 : extent;
  }
}

std::int64_t Problem::extentAlong(int operand, std::int64_t extent) const {
  return xorlane::extentAlong(definition->operand(operand), extent, k, groupSize());
}

std::int64_t Problem::setsOf(int output) const {
  if (isAnyLength)
    return 1;  // Its strides are placeholders, and no call with several sets gets such a kernel.
  std::int64_t count = 1;
  for (const Axis& axis : rows) count *= axis.strides[output] != 0 ? axis.extent : 1;
  return count;
}

std::int64_t Problem::sets() const {
  std::int64_t most = 1;
  for (const int output : Members(outputs(Per::column))) most = std::max(most, setsOf(output));
  return most;
}

bool Problem::isEmpty() const {
  if (with(SpecialShape::vector) != 0) return false;
  for (const int output : Members(colCount() > 0 ? outputs(Per::column) : 0)) {
    if (setsOf(output) > 0) return false;
  }
  if (outputs(Per::place) != 0 && k > 0) return rowCount() == 0;
  return rowCount() == 0 || (outputs(Per::row) == 0 && (colCount() == 0 || !storesElements()));
}

/// The row stride of `logits[:, -1]` changes with each prompt's length. Most such calls move to an any-length
/// kernel. Calls that are batch invariant or pin their columns never do, and would compile once for each
/// stride, so their stride comes with the launch when there are gaps between rows. The sampler never does
/// either, and one of its kernels serves dense rows too.
OperandSet Problem::launchStrides() const {
  if (hasSegments()) return stridesAroundSegments(*this);
  if (isAnyLength || hasProducts() || !(batchInvariant || pinsColumns() || samples())) return 0;
  OperandSet strided = 0;
  for (const int operand : Members(given & ~with(SpecialShape::table) & ~launchSettings())) {
    const std::int64_t stride = std::abs(rows[0].strides[operand]);
    std::int64_t span = 1;
    for (const Axis& axis : std::span(rows).subspan(1))
      span += (axis.extent - 1) * std::abs(axis.strides[operand]);
    for (const Axis& axis : cols) span += (axis.extent - 1) * std::abs(axis.strides[operand]);
    if (stride > (samples() ? 1 : span)) strided |= only(operand);
  }
  return strided;
}

DType Problem::usualSettingType(int index) const {
  if (definition->spec.numbers[index].range != Range::whole) return DType::f32;
  const int operand = definition->settings + index;
  return operand == definition->seeds || operand == definition->positions ? DType::i64 : DType::i32;
}

OperandSet Problem::launchSettings() const {
  if (!samples() || isAnyLength) return 0;
  OperandSet settings = 0;
  for (int i = 0; i < definition->settingCount; ++i) {
    const int operand = definition->settings + i;
    const auto varies = [&](const Axis& axis) { return axis.strides[operand] != 0; };
    if (!has(operand) ||
        (type(operand) == usualSettingType(i) && std::ranges::none_of(std::span(rows).subspan(1), varies)))
      settings |= only(operand);
  }
  return settings;
}

bool Problem::hasPositions() const {
  bool found = per(Per::diagonal) != 0;
  for (const int operand : Members(inputs(Per::row))) found |= !isFloat(type(operand));
  return found;
}

int Problem::bytesOf(OperandSet operands) const {
  int bytes = 0;
  for (const int operand : Members(operands)) bytes += sizeOf(type(operand));
  return bytes;
}

bool Problem::hasOrSets(const std::string& name) const {
  return definition->operandNamed(name) >= 0 ? has(name) : constant(name) != 0;
}

bool Problem::keeps() const {
  return storesElements() && std::ranges::any_of(definition->spec.keepsIf,
                                                 [&](const std::string& name) { return hasOrSets(name); });
}

BodyCost Problem::cost() const {
  BodyCost cost = definition->spec.cost.perElement > 0 ? definition->spec.cost : kSoftmaxCost;
  for (const auto& [name, instructions] : definition->spec.costsIf)
    cost.perElement += hasOrSets(name) ? instructions : 0;
  return cost;
}

std::int64_t Problem::rankedPlaces() const {
  for (const int operand : Members(outputs(Per::place))) {
    if (!isFloat(type(operand)) || hasProducts()) return k;
  }
  return 0;
}

DType Problem::realType() const {
  for (const int operand : Members(given & ~definition->broadcasting)) {
    if (type(operand) == DType::f64) return DType::f64;
  }
  return DType::f32;
}

std::string Problem::describe() const {
  return fmt::format("{} of {} x {} {}{}", name(), rowCount(), colCount(), nameOf(type(kLead)),
                     per(Per::place) != 0 ? fmt::format(", k = {}", k) : "");
}

}  // namespace xorlane
