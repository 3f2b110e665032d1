#include "codegen/definition.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <set>

#include "codegen/print/print.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kMostStages = 256;
constexpr int kMostStateSize = 64;
constexpr int kMostCost = 1 << 20;

template <class Specs>
int indexOf(const Specs& specs, std::string_view name) {
  const auto found = std::ranges::find(specs, name, &Specs::value_type::name);
  return found == specs.end() ? -1 : static_cast<int>(found - specs.begin());
}

/// Each name becomes a member of the body's `Row`, so it must be an identifier that `Row` does not use.
void checkNames(const OperationSpec& spec) {
  constexpr std::array<std::string_view, 9> kReserved{"col", "cols",   "readUpTo", "engine_", "Real",
                                                      "Row", "Engine", "Spec",     "Basics"};
  std::set<std::string_view> names;
  const auto check = [&](const auto& specs, std::string_view kind) {
    if (specs.size() > kMaxOperands)
      fail("{}: the spec has {} {}; the most is {}", spec.name, specs.size(), kind, kMaxOperands);
    for (const auto& member : specs) {
      requireIdentifier(member.name, spec.name);
      if (std::ranges::count(kReserved, member.name) > 0)
        fail("{}: the name `{}` is one of the Row's own", spec.name, member.name);
      if (!names.insert(member.name).second) fail("{}: the name `{}` is given twice", spec.name, member.name);
    }
  };
  check(spec.operands, "operands");
  check(spec.numbers, "numbers");
  check(spec.constants, "constants");
}

void checkBody(const OperationSpec& spec) {
  requireIdentifier(spec.function, spec.name);
  requireFileName(spec.fileName, spec.name);
  if (spec.code.find(spec.function) == std::string::npos) {
    fail(
        "{0}: `code` must define `template <class Row> XL_FN void {1}(Row& row)` in UTF-8 text, unless "
        "`function` names another",
        spec.name, spec.function);
  }
  if (spec.stages < 0 || spec.stages > kMostStages)
    fail("{}: `stages` is {}, but must be from 0 to {}", spec.name, spec.stages, kMostStages);
  if (spec.stateSize < 1 || spec.stateSize > kMostStateSize)
    fail("{}: `stateSize` is {}, but must be from 1 to {}", spec.name, spec.stateSize, kMostStateSize);
  const auto [fewerScans, moreScans] = std::minmax(spec.scans.forward, spec.scans.reverse);
  if (fewerScans < 0 || moreScans > kMostStages)
    fail("{}: each count of `scans` must be from 0 to {}", spec.name, kMostStages);
  if (moreScans > 0 && (spec.ignoresColumnOrder || spec.sharesOrder))
    fail("{}: `scans` go with neither `ignoresColumnOrder` nor `sharesOrder`", spec.name);
  const auto [least, most] = std::minmax({spec.cost.perElement, spec.cost.perRow, spec.cost.liveBytes});
  if (least < 0 || most > kMostCost)
    fail("{}: each count of `cost` must be from 0 to {}", spec.name, kMostCost);
}

}  // namespace

Definition::Definition(OperationSpec given, std::optional<OwnKernels> own)
    : spec(std::move(given)), kernels(std::move(own)) {
  static std::atomic<std::uint64_t> count;
  id = count++;
  requireIdentifierPart(spec.name, "Operation");
  if (spec.function.empty()) spec.function = spec.name;
  if (spec.fileName.empty()) spec.fileName = spec.name + ".cuh";
  checkNames(spec);
  const auto list = [&](const auto& specs, SpecMember::Kind kind) {
    for (int i = 0; i < std::ssize(specs); ++i) members.push_back({specs[i].name, kind, i});
  };
  list(spec.operands, SpecMember::operand);
  list(spec.numbers, SpecMember::number);
  list(spec.constants, SpecMember::constant);
  for (const OperandSpec& each : spec.operands) operands.push_back({each});
  if (kernels) {
    for (const auto& [named, shape] : kernels->specialShapes)
      operands.at(operandNamed(named)).special = shape;
    for (const std::string& named : kernels->lackLastStep)
      operands.at(operandNamed(named)).lacksLastStep = true;
    for (const auto& [named, most] : kernels->lists) {
      operands.at(operandNamed(named)).special = SpecialShape::list;
      operands.at(operandNamed(named)).mostItems = most;
    }
    for (const std::string& named : kernels->bySlot) bySlot |= only(operandNamed(named));
    for (const std::string& named : kernels->ragged) ragged |= only(operandNamed(named));
    settingCount = kernels->settingCount;
    vectorLength = kernels->vectorLength;
    slots = operandNamed(kernels->slots);
    segments = operandNamed(kernels->segments);
    lengths = operandNamed(kernels->lengths);
    starts = operandNamed(kernels->starts);
    settings = operandNamed(kernels->settings);
    seeds = operandNamed(kernels->seeds);
    positions = operandNamed(kernels->positions);
  } else {
    checkBody(spec);
  }
  if (productDepth = constantNamed("productDepth"); productDepth >= 0) {
    productKeys = operandNamed("productKeys");
    productBias = operandNamed("productBias");
    if (productKeys < 0 || productBias < 0 || productDepth + 3 > std::ssize(spec.constants) ||
        !spec.gather.empty())
      fail("{}: the name `productDepth` is that of `ofProducts`, which does not go with `gather`", name());
    if (spec.scans.forward + spec.scans.reverse > 0)
      fail("{}: rows that are products cannot be scanned", name());
    operands[productKeys].special = operands[productBias].special = SpecialShape::byKey;
  }
  if (constantNamed("hasSegmentOffsets") >= 0) {
    segmentOffsets = operandNamed("segmentOffsets");
    if (segmentOffsets < 0) fail("{}: the name `hasSegmentOffsets` is that of `ofSegments`", name());
    operands[segmentOffsets].special = SpecialShape::offsets;
  }

  for (const ConstantSpec& constant : spec.constants) {
    if (constant.fallback < constant.least || constant.fallback > constant.most) {
      fail("{}: the constant `{}` falls back on {}, but its `least` is {} and its `most` {}", name(),
           constant.name, constant.fallback, constant.least, constant.most);
    }
  }
  const auto constantFor = [&](std::string_view field, const std::string& named) {
    if (constantNamed(named) < 0 && !named.empty())
      fail("{}: `{}` must name a constant, and there is no `{}`", name(), field, named);
    return constantNamed(named);
  };
  groupSize = constantFor("groupSize", spec.groupSize);
  partnerGroupSize = constantFor("partnerGroupSize", spec.partnerGroupSize);
  scansReversedIf = constantFor("reversedIf", spec.scans.reversedIf);
  for (const std::string& named : spec.keepsIf) {
    if (operandNamed(named) < 0) constantFor("keepsIf", named);
  }
  for (const auto& [named, instructions] : spec.costsIf) {
    if (operandNamed(named) < 0) constantFor("costsIf", named);
    if (instructions < 0 || instructions > kMostCost)
      fail("{}: each count of `costsIf` must be from 0 to {}", spec.name, kMostCost);
  }
  for (int i = 0; i < std::ssize(spec.numbers); ++i) {
    if (const int flag = constantFor("flag", spec.numbers[i].flag); flag >= 0) flags.emplace_back(i, flag);
  }

  for (int i = 0; i < operandCount(); ++i) resolveOperand(i);
  gather = operandNamed(spec.gather);
  const bool canGather = gather >= 0 && operand(gather).lacksLastDim &&
                         operand(gather).types == Types::indices && operandsPer(Per::diagonal) == 0 &&
                         (written & ~operandsPer(Per::row)) == 0;
  if (gather >= 0 && (packed | operandsPer(Per::lookup)) != 0)
    fail("{}: `gather` does not go with a packed operand or a lookup", name());
  if (!spec.gather.empty() && !canGather)
    fail("{}: `gather` must name an input of indices that `lacksLastDim`, and all outputs must be by row",
         name());
  if ((operandsPer(Per::element) & required & ~written & ~broadcasting & only(kLead)) == 0)
    fail("{}: the first operand must be an input by element that is not optional and does not broadcast",
         name());
  if (written == 0) fail("{}: no operand is written", name());
  if (std::popcount(operandsPer(Per::diagonal)) > 1) fail("{}: only one operand may be the diagonal", name());
}

void Definition::resolveOperand(int index) {
  const Operand& own = operand(index);
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) fail("{}: `{}` {}", name(), own.name, what);
  };
  require(!own.lacksLastDim || (own.per == Per::column && !own.written),
          "lacks the last dim, which only an input by column can");
  require(own.per != Per::group || groupSize >= 0 || own.special != SpecialShape::none,
          "is by group, so the spec needs a `groupSize`");
  require(own.per != Per::diagonal || !own.written, "is the diagonal, which cannot be written");
  require((own.per != Per::table && own.per != Per::lookup) || !own.written,
          "is a table or a lookup, which cannot be written");
  require(!own.isPacked() || own.per == Per::element, "is packed, so it must be by element");
  require(own.per != Per::column || !own.written || own.types == Types::floats ||
              own.special == SpecialShape::vector,
          "is a sum over rows, so it must take floats");
  require(!own.written || !own.broadcasts, "is written, so it cannot broadcast");
  require(own.fallback == 0 || (!own.written && (own.optional || own.per == Per::diagonal)),
          "has a fallback, but is no optional input");
  for (const std::string& other : own.inPlaceOf) {
    const int input = operandNamed(other);
    require(own.written && own.per == Per::element && input >= 0 && !operand(input).written &&
                operand(input).per == Per::element,
            fmt::format("cannot be in place of `{}`: that takes an output by element and an input by element",
                        other));
    inPlaceOf.at(index) |= only(input);
  }
  if (own.special == SpecialShape::none) byPer_.at(static_cast<std::size_t>(own.per)) |= only(index);
  byShape_.at(static_cast<std::size_t>(own.special)) |= only(index);
  if (own.written) written |= only(index);
  if (own.isPacked()) packed |= only(index);
  if (!own.optional && own.per != Per::diagonal) required |= only(index);
  if (!own.written && (own.broadcasts || own.per != Per::element)) broadcasting |= only(index);
}

int Definition::operandNamed(std::string_view name) const { return indexOf(spec.operands, name); }
int Definition::numberNamed(std::string_view name) const { return indexOf(spec.numbers, name); }
int Definition::constantNamed(std::string_view name) const { return indexOf(spec.constants, name); }

}  // namespace xorlane
