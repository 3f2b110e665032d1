// What each conversion and access to memory in a Triton dump costs. docs/lint.md has the model.
#pragma once

#include "xorlane/conversion.h"
#include "xorlane/layout_text.h"
#include "xorlane/shared_memory.h"

namespace xorlane {

inline constexpr std::size_t kMaxDumpBytes = 16 << 20;

/// One op. Only what applies to it is set.
struct Finding {
  int line = 0;
  std::string op;
  /// The file and line of the kernel's source.
  std::string source;
  /// "128x64", and the bits of an element.
  std::string shape;
  int elementBits = 0;
  /// A warp's cycles, each time that the op runs.
  double cost = 0;

  std::optional<Conversion> conversion;
  std::optional<Coalescing> global;
  std::optional<SharedAccess> shared;
  Direction direction = Direction::read;
  /// Of the shared memory.
  std::optional<NvmmaShared> tma;
  bool isPadded = false;
  /// A swizzle under which all uses of that memory take fewer wavefronts.
  std::optional<Suggestion> suggestion;
  /// Those over threads: one, or for a conversion its source and its destination.
  std::vector<LinearLayout> layouts;
};

struct Lint {
  Target target;
  /// The costliest first.
  std::vector<Finding> findings;
  /// Each different type that has an encoding, as it was written.
  std::vector<std::pair<std::string, LinearLayout>> layouts;
  /// Why each thing that could not be read or analysed was left out, with its line.
  std::vector<std::string> unread;
};

/// Reads Triton's GPU IR. The target is the dump's own, unless one is given, or else sm_90.
Lint lint(std::string_view dump, const std::optional<Target>& target = std::nullopt);

std::string reportAsText(const Lint& lint);
std::string reportAsJson(const Lint& lint);
/// One page, with no script and nothing to fetch.
std::string reportAsHtml(const Lint& lint, std::string_view title);

}  // namespace xorlane
