// Estimates the cost of each layout conversion and memory access in a dump of Triton's GPU IR. docs/lint.md
// describes the cost model.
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
  /// The tensor's shape, such as "128x64".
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
  /// A swizzle with which the uses of this shared memory take fewer wavefronts in total.
  std::optional<Suggestion> suggestion;
  /// The tensor's layout over threads. A conversion has two: its source and then its destination. An op of
  /// TMA or of the tensor cores has the layout of its memory instead.
  std::vector<LinearLayout> layouts;
};

struct Lint {
  /// The target of the dump's first op. Each finding has its own target, because modules may differ.
  Target target;
  /// The costliest op comes first.
  std::vector<Finding> findings;
  /// Each different type that has an encoding, as it was written.
  std::vector<std::pair<std::string, LinearLayout>> layouts;
  /// One message for each op or type that could not be read or analysed, with its line and the cause.
  std::vector<std::string> unread;
};

/// Reads Triton's GPU IR. Each module is costed on its own target, unless `target` is given.
Lint lint(std::string_view dump, const std::optional<Target>& target = std::nullopt);

std::string reportAsText(const Lint& lint);
std::string reportAsJson(const Lint& lint);
/// Writes one self-contained page, with no script.
std::string reportAsHtml(const Lint& lint, std::string_view title);

}  // namespace xorlane
