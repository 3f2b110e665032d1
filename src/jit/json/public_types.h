// The fields and names of the public structs and enums, for fields.h.
#pragma once

#include "jit/json/fields.h"
#include "xorlane/operation_spec.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

constexpr auto namesOf(Per /*any*/) {
  return std::array{"element", "row", "column", "group", "diagonal", "place", "table", "lookup"};
}
constexpr auto namesOf(Types /*any*/) {
  return std::array{"floats",   "integers",    "indices", "masks",   "any",    "same",
                    "sameKind", "columnIndex", "f32",     "floats8", "e2m1x2", "bitmask"};
}
constexpr auto namesOf(Range /*any*/) {
  return std::array{"any", "finite", "notNegative", "positive", "whole", "fraction"};
}
constexpr auto namesOf(Strategy /*any*/) {
  return std::array{"automatic", "network", "threshold", "radix", "bitonic", "grid", "sieve"};
}
constexpr auto namesOf(Fit /*any*/) { return std::array{"adaptive", "exact", "anyLength"}; }
constexpr auto namesOf(Vendor /*any*/) { return std::array{"nvidia", "amd"}; }

XORLANE_JSON_FIELDS(OperandSpec, name, per, types, written, optional, fallback, broadcasts, inPlaceOf,
                    lacksLastDim)
XORLANE_JSON_FIELDS(NumberSpec, name, fallback, range, flag, mostUsual)
XORLANE_JSON_FIELDS(ConstantSpec, name, fallback, least, most)
XORLANE_JSON_FIELDS(BodyCost, perElement, perRow, liveBytes)
XORLANE_JSON_FIELDS(ExtraCost, name, perElement)
XORLANE_JSON_FIELDS(BodyScans, forward, reverse, reversedIf)
XORLANE_JSON_FIELDS(OperationSpec, name, operands, numbers, constants, code, function, fileName, stages,
                    stateSize, groupSize, ignoresColumnOrder, isExact, sharesOrder, gather, keepsIf,
                    partnerGroupSize, usesRowIndex, cost, scans, costsIf)
XORLANE_JSON_FIELDS(Schedule, strategy, layout, repeats, slices, chunk, registers, fit, dependentLaunch)
XORLANE_JSON_FIELDS(Machine, name, gigabytesPerSecond, gigahertz, instructionsPerCycle, threads,
                    launchMicroseconds, memoryMicroseconds, barrierCycles)
XORLANE_JSON_FIELDS(Target, name, vendor, warpSize, multiprocessors, sharedBytes, maxCluster, machine)

}  // namespace xorlane
