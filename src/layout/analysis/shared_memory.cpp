#include "xorlane/shared_memory.h"

#include <fmt/ranges.h>

#include "layout/analysis/banks.h"
#include "layout/encodings/tile_builder.h"
#include "xorlane/layout_text.h"

namespace xorlane {
namespace {

constexpr int kMatrixRowBits = 128;
constexpr int kLaneBits = 5;

/// ldmatrix and stmatrix move up to four matrices at once. Each matrix is 8 rows of 16 bytes, and 8 lanes
/// give the rows' addresses. This returns the plain access that uses the same banks. `rows` has the steps
/// between a matrix's rows, and `others` those between matrices.
SharedAccess asPlainAccess(Instruction instruction, Vectors rows, const Vectors& others, int elementBits,
                           const LinearLayout& toOffsets, const Target& target) {
  const Vectors matrices = extension(rows, others);
  const int elementsBits = ceilLog2(kMatrixRowBits / elementBits);
  const auto atOnce = std::min<std::ptrdiff_t>(std::ssize(matrices), 2);
  Vectors bases;
  for (int i = 0; i < elementsBits; ++i) bases.push_back(bit(i));
  bases.insert(bases.end(), matrices.begin() + atOnce, matrices.end());
  const int registerBits = static_cast<int>(bases.size());
  rows.insert(rows.end(), matrices.begin(), matrices.begin() + atOnce);
  const LinearLayout addresses =
      LinearLayout::fromFlatBases({{"register", registerBits}, {"lane", static_cast<int>(rows.size())}},
                                  toOffsets.outs(), joined(bases, rows));
  BankConflicts conflicts = bankConflicts(addresses, elementBits, target);
  conflicts.phases = 1 << atOnce;
  conflicts.wavefronts = shiftUp(conflicts.ways, static_cast<int>(matrices.size()));
  return {instruction, addresses, conflicts};
}

std::optional<SharedAccess> byMatrices(const LinearLayout& toOffsets, int elementBits, const Target& target) {
  const Vectors lanes = basesOf(toOffsets, "lane");
  if (elementBits < 8 || elementBits > 32 || lanes.size() != kLaneBits || !toOffsets.hasInDim("register"))
    return std::nullopt;
  const DimName offset = toOffsets.outs()[0].name;

  // In the plain form, four neighbouring lanes each hold one 32-bit word of a row.
  const LinearLayout row = identity1D(32 / elementBits, "register", offset) * identity1D(4, "lane", offset);
  if (const auto order = registerOrderForDivide(toOffsets, row)) {
    const LinearLayout ordered = toOffsets.permuteBases("register", *order);
    if (divideLeft(ordered, row)) {
      const Vectors others = toVectors(ordered.flatBases("register").subspan(row.ins()[0].bits));
      return asPlainAccess(Instruction::matrix, {lanes[2], lanes[3], lanes[4]}, others, elementBits,
                           toOffsets, target);
    }
  }
  // In the transposed form, eight lanes each hold one element of a row, and a lane's word spans two rows.
  const Vectors registers = extension({}, basesOf(toOffsets, "register"));
  if (elementBits != 16 || registers.empty() ||
      !divideLeft(toOffsets.permuteBases("lane", {2, 3, 4, 0, 1}), identity1D(8, "lane", offset)))
    return std::nullopt;
  return asPlainAccess(Instruction::transposedMatrix, {registers[0], lanes[0], lanes[1]}, registers,
                       elementBits, toOffsets, target);
}

void addSourceText(Suggestion& suggestion, const Shape& shape, int elementBits) {
  const auto& [vec, perPhase, maxPhase, order, cga] = suggestion.encoding;
  const LinearLayout memory = toLinearLayout(suggestion.encoding, shape);
  suggestion.triton =
      fmt::format("#ttg.swizzled_shared<{{vec = {}, perPhase = {}, maxPhase = {}, order = {}}}>", vec,
                  perPhase, maxPhase, order);
  suggestion.cute = toCute(memory.squeezeIn("block").invert());
  const auto mode = tmaSwizzle(memory, elementBits);
  if (mode && mode->swizzleBytes > 0 && toLinearLayout(*mode, shape) == memory) {
    suggestion.nvmma =
        fmt::format("#ttg.nvmma_shared<{{swizzlingByteWidth = {}, transposed = {}, elementBitWidth = {}}}>",
                    mode->swizzleBytes, mode->transposed, elementBits);
  }
}

}  // namespace

SharedAccess cheapestAccess(const LinearLayout& toOffsets, int elementBits, const Target& target,
                            Direction direction) {
  const SharedAccess plain{Instruction::plain, toOffsets,
                           bankConflicts(toOffsets, elementBits, target, direction)};
  const bool hasMatrices = target.computeCapability() >= (direction == Direction::read ? 75 : 90);
  return hasMatrices ? byMatrices(toOffsets, elementBits, target).value_or(plain) : plain;
}

std::string nameOf(Instruction instruction, Direction direction) {
  if (instruction == Instruction::plain) return "plain";
  return fmt::format("{}matrix{}", direction == Direction::read ? "ld" : "st",
                     instruction == Instruction::matrix ? "" : ".trans");
}

std::optional<NvmmaShared> tmaSwizzle(const LinearLayout& memory, int elementBits) {
  const int rank = memory.getNumOutDims();
  if (rank < 2 || elementBits < 8 || elementBits > 64 || !memory.hasInDim("offset")) return std::nullopt;
  const DimName down = memory.outs()[rank - 2].name;
  const DimName across = memory.outs()[rank - 1].name;
  for (const int bytes : {128, 64, 32, 0}) {
    for (const bool isTransposed : {false, true}) {
      // With no swizzle, TMA needs only 16 contiguous bytes in a row.
      const Word cols = 8 * std::max(bytes, 16) / elementBits;
      const Word rows = bytes > 0 ? 8 : 1;
      NvmmaShared mode{bytes, elementBits, isTransposed};
      const LinearLayout pattern =
          toLinearLayout(NvmmaShared{bytes, elementBits}, {rows, cols}).squeezeIn("block");
      const LinearLayout placed =
          LinearLayout::fromFlatBases(pattern.ins(),
                                      {{isTransposed ? across : down, pattern.outs()[0].bits},
                                       {isTransposed ? down : across, pattern.outs()[1].bits}},
                                      pattern.flatBases());
      const auto rest = divideLeft(memory, placed);
      if (rest &&
          std::ranges::all_of(rest->flatBases(), [](Word basis) { return std::popcount(basis) <= 1; }))
        return mode;
    }
  }
  return std::nullopt;
}

Suggestion suggestSwizzle(const std::vector<SharedUse>& uses, const DimOrder& order, int elementBits,
                          const Target& target) {
  if (uses.empty() || order.size() < 2)
    fail("suggestSwizzle: it needs a use, and a tensor of two dims or more");
  byteBitsOf(elementBits, "suggestSwizzle");
  const Shape shape = shapeOf(uses[0].layout);
  std::optional<Suggestion> best;
  const auto consider = [&](const SwizzledShared& encoding) {
    const LinearLayout memory = toLinearLayout(encoding, shape);
    Suggestion own{encoding};
    for (const auto& [layout, direction] : uses) {
      own.accesses.push_back(cheapestAccess(layout.invertAndCompose(memory), elementBits, target, direction));
      own.wavefronts += own.accesses.back().conflicts.wavefronts;
    }
    if (!best || own.wavefronts < best->wavefronts) best = own;
  };
  consider({.order = order});
  // The order of the search breaks ties in favour of the widest vector, and then of the least maxPhase. A
  // pattern gains nothing from being wider than one pass over the banks.
  const Word cols = std::min<Word>(shape[order[0]], 8 * bit(bankBitsOf(target) + kWordBits) / elementBits);
  const Word rows = std::min<Word>(shape[order[1]], 256);
  for (Word vec = cols / 2; vec > 0; vec /= 2) {
    for (Word maxPhase = 2; vec * maxPhase <= cols; maxPhase *= 2) {
      for (Word perPhase = 1; perPhase * maxPhase <= rows; perPhase *= 2)
        consider({vec, perPhase, maxPhase, order});
    }
  }
  Suggestion chosen = best.value_or(Suggestion());
  addSourceText(chosen, shape, elementBits);
  return chosen;
}

}  // namespace xorlane
