// Which instructions suit a layout of shared memory, and which swizzle would suit its uses better.
#pragma once

#include "xorlane/analysis.h"
#include "xorlane/encodings.h"

namespace xorlane {

/// `matrix` is ldmatrix for a read and stmatrix for a write. `transposedMatrix` is their `.trans` form.
enum class Instruction : std::uint8_t { plain, matrix, transposedMatrix };

struct SharedAccess {
  Instruction instruction = Instruction::plain;
  /// A layout onto offsets whose plain accesses use the banks just as this instruction does.
  LinearLayout addresses;
  BankConflicts conflicts;
};
/// Chooses ldmatrix or stmatrix if the target has the instruction and its tile divides `toOffsets`. Otherwise
/// it chooses plain accesses.
SharedAccess cheapestAccess(const LinearLayout& toOffsets, int elementBits, const Target& target,
                            Direction direction = Direction::read);

/// "ldmatrix.trans", "plain" and so on.
std::string nameOf(Instruction instruction, Direction direction);

/// Finds the swizzle mode of the tensor memory accelerator (TMA) whose pattern repeats to give `memory`,
/// which maps "offset" to a tensor.
std::optional<NvmmaShared> tmaSwizzle(const LinearLayout& memory, int elementBits);

struct SharedUse {
  /// Maps threads and their registers to dim0, dim1 and so on.
  LinearLayout layout;
  Direction direction = Direction::read;
};

struct Suggestion {
  SwizzledShared encoding;
  /// There is one access for each use, and `wavefronts` is their total.
  std::vector<SharedAccess> accesses;
  std::uint64_t wavefronts = 0;
  /// The swizzle as source text. `nvmma` is empty unless an `nvmma_shared` encoding gives the same map. The
  /// CuTe swizzle counts elements, not bytes.
  std::string triton;
  std::string nvmma;
  std::string cute;
};
/// Searches the SwizzledShared encodings with that order of dims for the one whose uses take the fewest
/// wavefronts in total.
Suggestion suggestSwizzle(const std::vector<SharedUse>& uses, const DimOrder& order, int elementBits,
                          const Target& target);

}  // namespace xorlane
