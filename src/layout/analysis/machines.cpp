// docs/cost-model.md says which of these numbers were measured.
#include "layout/analysis/machines.h"

#include <algorithm>

namespace xorlane {

std::vector<Machine> machinesOf(std::string_view architecture) {
  const auto isAny = [&](std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes,
                               [&](std::string_view each) { return architecture.starts_with(each); });
  };
  if (isAny({"sm_90"})) return {Machine{}, {.name = "H200", .gigabytesPerSecond = 32.6}};
  if (isAny({"sm_80"})) return {{.name = "A100", .gigabytesPerSecond = 17, .gigahertz = 1.41}};
  if (isAny({"sm_10"})) return {{.name = "B200", .gigabytesPerSecond = 48.6, .gigahertz = 1.96}};
  if (isAny({"gfx9", "gfx125"})) {
    return {{.name = "MI300X", .gigabytesPerSecond = 15.7, .gigahertz = 2.1}};
  }
  return {{.name = "RTX 4090", .gigabytesPerSecond = 7.1, .gigahertz = 2.52, .threads = 1536}};
}

Machine machineOf(std::string_view architecture, std::string_view gpuName) {
  const std::vector<Machine> machines = machinesOf(architecture);
  const auto named = std::ranges::find_if(
      machines, [&](const Machine& machine) { return gpuName.find(machine.name) != std::string_view::npos; });
  return named != machines.end() ? *named : machines.front();
}

}  // namespace xorlane
