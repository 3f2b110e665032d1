// What each conversion and access to memory in a Triton dump costs. docs/lint.md has the model.
#pragma once

#include "xorlane/conversion.h"
#include "xorlane/layout_text.h"
#include "xorlane/shared_memory.h"

namespace xorlane {

inline constexpr std::size_t kMaxDumpBytes = 16 << 20;

/// The hardware that moves an op's data.
enum class Unit : std::uint8_t {
  threads,       ///< Each thread computes its addresses in global or shared memory, or shuffles.
  tensorMemory,  ///< Threads load or store Blackwell's tensor memory.
  tma,           ///< NVIDIA's tensor memory accelerator, or AMD's tensor data mover.
  tensorCores,
};

/// "threads", "tensor memory", "TMA" or "tensor cores".
std::string nameOf(Unit unit);

/// One op that moves data. Only the fields that apply to it are set.
struct Finding {
  int line = 0;
  std::string op;
  /// The file and line of the kernel's source.
  std::string source;
  /// The GPU on which it was costed.
  Target target;
  /// "128x64", and the bits of an element.
  std::string shape;
  int elementBits = 0;
  /// A warp's cycles, each time that the op runs.
  double cost = 0;
  Unit unit = Unit::threads;

  std::optional<Conversion> conversion;
  std::optional<Coalescing> global;
  std::optional<SharedAccess> shared;
  Direction direction = Direction::read;
  /// The mode of TMA that fits the shared memory's layout, if one does.
  std::optional<NvmmaShared> tma;
  bool isPadded = false;
  /// A swizzle under which all uses of that memory take fewer wavefronts.
  std::optional<Suggestion> suggestion;
  /// The tensor's layout over threads. A conversion has its source's and then its destination's. An op of TMA
  /// or of the tensor cores has its memory's.
  std::vector<LinearLayout> layouts;
};

struct Lint {
  /// That of the dump's first op. Each finding has its own, as modules may differ.
  Target target;
  /// The costliest first.
  std::vector<Finding> findings;
  /// Each different type that has an encoding, as it was written.
  std::vector<std::pair<std::string, LinearLayout>> layouts;
  /// Why each thing that could not be read or analysed was left out, with its line.
  std::vector<std::string> unread;
};

/// Reads Triton's GPU IR. Each module is costed on its own target, unless `target` is given.
Lint lint(std::string_view dump, const std::optional<Target>& target = std::nullopt);

std::string reportAsText(const Lint& lint);
std::string reportAsJson(const Lint& lint);
/// One page, with no script and nothing to fetch.
std::string reportAsHtml(const Lint& lint, std::string_view title);

}  // namespace xorlane
