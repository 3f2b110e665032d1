// Which instructions suit a layout of shared memory, and which swizzle would suit its uses better.
#pragma once

#include "xorlane/analysis.h"
#include "xorlane/encodings.h"

namespace xorlane {

/// The last two are ldmatrix for a read, and stmatrix for a write.
enum class Instruction : std::uint8_t { plain, matrix, transposedMatrix };

struct SharedAccess {
  Instruction instruction = Instruction::plain;
  /// Onto offsets: the plain accesses that use the banks as this instruction does.
  LinearLayout addresses;
  BankConflicts conflicts;
};
/// By matrices, if the target has the instruction and its tile divides `toOffsets`.
SharedAccess cheapestAccess(const LinearLayout& toOffsets, int elementBits, const Target& target,
                            Direction direction = Direction::read);

/// "ldmatrix.trans", "plain" and so on.
std::string nameOf(Instruction instruction, Direction direction);

/// The mode of the tensor memory accelerator whose pattern tiles `memory`, a layout from "offset" to a
/// tensor.
std::optional<NvmmaShared> tmaSwizzle(const LinearLayout& memory, int elementBits);

struct SharedUse {
  /// From threads onto dim0, dim1 and so on.
  LinearLayout layout;
  Direction direction = Direction::read;
};

struct Suggestion {
  SwizzledShared encoding;
  /// One for each use, and the sum of their wavefronts.
  std::vector<SharedAccess> accesses;
  std::uint64_t wavefronts = 0;
  /// Ready to paste. `nvmma` is empty unless such an encoding is the same map. CuTe's counts in elements.
  std::string triton;
  std::string nvmma;
  std::string cute;
};
/// Of the swizzles of a tensor with its dims in that order, the one whose uses take the fewest wavefronts.
Suggestion suggestSwizzle(const std::vector<SharedUse>& uses, const DimOrder& order, int elementBits,
                          const Target& target);

}  // namespace xorlane
