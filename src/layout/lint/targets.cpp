#include "layout/lint/targets.h"

#include <fmt/format.h>

namespace xorlane {

std::optional<Target> targetOf(const DumpModule& module, int lanes) {
  if (module.target.empty())
    return Target::parse(lanes == 64 ? "gfx942" : module.usesAmd ? "gfx1100" : "sm_90");
  // Costs depend only on the vendor, the warp size and the generation. The name gives all three, so a GPU
  // need not be one for which xorlane generates kernels.
  Scanner name(module.target);
  if (name.accept("cuda:") && name.seesNumber() && name.rest().size() <= 4)
    return Target{.name = fmt::format("sm_{}", name.rest()), .vendor = Vendor::nvidia, .warpSize = 32};
  if (name.accept("hip:gfx") && name.seesNumber()) {
    // CDNA, as in gfx942, has waves of 64. From gfx1010 on, a kernel has waves of 32 unless it asks for 64.
    const std::string_view number = name.rest().substr(0, name.rest().find(':'));
    return Target{.name = fmt::format("gfx{}", number),
                  .vendor = Vendor::amd,
                  .warpSize = number.size() < 4 ? 64 : module.warpSize};
  }
  return std::nullopt;
}

}  // namespace xorlane
