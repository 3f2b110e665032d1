#include "xorlane/target.h"

#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "layout/analysis/machines.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

struct Architecture {
  std::string_view name;
  int warpSize;
  int multiprocessors;
  int sharedKiB;
  int maxCluster;
};

// These are typical sizes, for code that is generated with no GPU present. A Context on a real GPU asks the
// driver instead. A cluster of 16 blocks exceeds CUDA's portable limit of 8. HIP counts each pair of RDNA's
// compute units as one multiprocessor.
constexpr auto kArchitectures = std::to_array<Architecture>({
    {"sm_75", 32, 40, 64, 1},     {"sm_80", 32, 108, 163, 1},   {"sm_86", 32, 84, 99, 1},
    {"sm_87", 32, 16, 163, 1},    {"sm_88", 32, 12, 99, 1},     {"sm_89", 32, 128, 99, 1},
    {"sm_90", 32, 132, 227, 16},  {"sm_100", 32, 148, 227, 16}, {"sm_103", 32, 148, 227, 16},
    {"sm_107", 32, 204, 227, 16}, {"sm_110", 32, 20, 227, 8},   {"sm_120", 32, 170, 99, 8},
    {"sm_121", 32, 48, 99, 8},    {"gfx908", 64, 120, 64, 1},   {"gfx90a", 64, 104, 64, 1},
    {"gfx942", 64, 304, 64, 1},   {"gfx950", 64, 256, 160, 1},  {"gfx1030", 32, 40, 64, 1},
    {"gfx1100", 32, 48, 64, 1},   {"gfx1101", 32, 30, 64, 1},   {"gfx1102", 32, 16, 64, 1},
    {"gfx1150", 32, 8, 64, 1},    {"gfx1151", 32, 20, 64, 1},   {"gfx1200", 32, 16, 64, 1},
    {"gfx1201", 32, 32, 64, 1},   {"gfx1250", 32, 256, 320, 1},
});

/// Whether `name` is this architecture's. From sm_90 on, the suffix "a" enables the architecture's own
/// instructions. From sm_100 on, "f" enables those of its family.
bool isNamed(const Architecture& known, std::string_view name) {
  if (!name.starts_with(known.name)) return false;
  const std::string_view suffix = name.substr(known.name.size());
  return suffix.empty() ||
         (known.maxCluster > 1 && (suffix == "a" || (suffix == "f" && known.name != "sm_90")));
}

}  // namespace

Target Target::parse(std::string_view name) {
  if (name.starts_with("gfx")) name = name.substr(0, name.find(':'));  // Drop features, as in gfx942:xnack-.
  std::vector<std::string_view> names;
  for (const Architecture& known : kArchitectures) {
    if (isNamed(known, name)) {
      return {.name = std::string(name),
              .vendor = name.starts_with("gfx") ? Vendor::amd : Vendor::nvidia,
              .warpSize = known.warpSize,
              .multiprocessors = known.multiprocessors,
              .sharedBytes = known.sharedKiB << 10,
              .maxCluster = known.maxCluster,
              .machine = machinesOf(name).front()};
    }
    names.push_back(known.name);
  }
  fail("unknown target \"{}\"; the known ones are {}", name, fmt::join(names, ", "));
}

bool haveSameArchitecture(const Target& a, const Target& b) {
  const auto plain = [](std::string_view name) {
    return name.substr(0, name.starts_with("sm_") ? name.find_first_of("af") : name.find(':'));
  };
  return plain(a.name) == plain(b.name);
}

}  // namespace xorlane
